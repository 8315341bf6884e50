"""Running a pod as a kubelet would, from what a real API server holds, with this checkout in place of the image."""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

from .namespaces import PATH, need
from .origins import TcpOrigin
from .programs import BIN

ROOT = Path(__file__).parents[2]
_IMAGE = ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/alternatives", sys.base_prefix, sys.prefix, ROOT)


def project(folder, contents):
    """Fill a volume as the kubelet does: each file is a link through `..data`, which is swapped in one step."""
    folder.mkdir(parents=True, exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    version.chmod(0o755)
    for name, content in contents.items():
        (version / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for name in contents:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    for link in folder.glob("[!.]*"):
        if link.name not in contents:
            link.unlink()


class Doorway(TcpOrigin):
    """A port on a machine's loopback that leads to a port on the tests' own."""

    def __init__(self, machine, port):
        self._machine, self._inner_port = machine, port
        super().__init__(self._carry)

    def server_bind(self):
        self.socket.close()
        with self._machine.network():
            self.socket = socket.socket()
        super().server_bind()

    def _carry(self, outer):
        with socket.create_connection(("127.0.0.1", self._inner_port)) as inner:
            threading.Thread(target=_copy, args=(outer, inner), daemon=True).start()
            _copy(inner, outer)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Pod:
    """The one container of a pod's `spec`, on a machine of its own. All that it can write is its `emptyDir`."""

    def __init__(self, cluster, namespace, spec, machine, folder, hosts=""):
        need("bwrap", "setpriv")
        self._cluster, self._namespace, self._spec, self._machine = cluster, namespace, spec, machine
        (self.container,) = spec["containers"]
        self.folder, self._hosts, self._process = folder, hosts, None
        self._api = Doorway(machine, cluster.port)
        folder.mkdir()

    def start(self, *arguments, scratch=()):
        """Every start has new volumes, as a new pod does. `scratch` names further folders that can be written."""
        self._volumes = Path(tempfile.mkdtemp(dir=self.folder))
        self.sync()
        (self._volumes / "hosts").write_text(self._hosts)
        trust = Path(self._cluster.authority.file).read_bytes()
        project(self._volumes / "account", {"token": self._token({}), "ca.crt": trust})
        mounts = [word for path in _IMAGE for word in ("--ro-bind-try", path, path)]
        mounts += ["--ro-bind", self._volumes / "hosts", "/etc/hosts"]
        mounts += ["--ro-bind", self._volumes / "account", "/var/run/secrets/kubernetes.io/serviceaccount"]
        mounts += [word for path in scratch for word in ("--perms", "1777", "--tmpfs", path)]
        for mount in self.container["volumeMounts"]:
            mounts += ["--ro-bind" if mount.get("readOnly") else "--bind", self._volumes / mount["name"]]
            mounts += [mount["mountPath"]]
        # The folders above a mount are made first, so that they are open to the pod's user.
        places = [Path(path) for path in mounts if str(path).startswith("/") and self.folder not in Path(path).parents]
        folders = [word for one in sorted({up for path in places for up in path.parents}) for word in ("--dir", one)]
        user = self._spec["securityContext"].get("runAsUser", 65534)
        command = [
            *self._machine.prefix(),
            *("bwrap", "--die-with-parent", "--unshare-pid", "--as-pid-1", "--dev", "/dev", "--proc", "/proc"),
            *(*folders, *mounts, "--remount-ro", "/", "--chdir", "/"),
            *("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"),
            *self.container.get("command", [BIN / "sbx"]),
            *(arguments or self.container["args"]),
        ]
        with (self.folder / "stdout").open("a") as stdout, (self.folder / "stderr").open("a") as stderr:
            self._process = subprocess.Popen(
                list(map(str, command)), env=self._variables(), stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )

    def sync(self):
        """Bring the volumes up to date with their ConfigMaps and Secrets."""
        for volume in self._spec["volumes"]:
            folder = self._volumes / volume["name"]
            if "emptyDir" in volume:
                folder.mkdir(exist_ok=True)
                folder.chmod(0o777)
            else:
                sources = volume["projected"]["sources"] if "projected" in volume else [volume]
                project(folder, {name: data for source in sources for name, data in self._files(source).items()})

    def _files(self, source):
        if request := source.get("serviceAccountToken"):
            wanted = {"audiences": [request["audience"]], "expirationSeconds": request["expirationSeconds"]}
            return {request["path"]: self._token(wanted)}
        if named := source.get("configMap"):
            found = self._data("configmaps", named["name"], named)
        else:
            found = self._data("secrets", (named := source["secret"])["secretName"], named)
        return {item["path"]: found[item["key"]] for item in named["items"]} if "items" in named else found

    def _data(self, resource, name, reference):
        path = f"/api/v1/namespaces/{self._namespace}/{resource}/{name}"
        if reference.get("optional") and not self._cluster.has(path):
            return {}
        found = json.loads(self._cluster.get(path))
        coded = found.get("data" if resource == "secrets" else "binaryData", {})
        return found.get("data", {}) | {key: base64.b64decode(value) for key, value in coded.items()}

    def _token(self, wanted):
        path = f"/api/v1/namespaces/{self._namespace}/serviceaccounts/{self._spec['serviceAccountName']}/token"
        return json.loads(self._cluster.send("POST", path, {"spec": wanted}))["status"]["token"]

    def _variables(self):
        found = {"PATH": PATH, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self._api.port)}
        for source in self.container.get("envFrom", ()):
            found |= self._data("secrets", source["secretRef"]["name"], source["secretRef"])
        return found | {variable["name"]: variable["value"] for variable in self.container.get("env", ())}

    def port(self, name):
        return next(port["containerPort"] for port in self.container["ports"] if port["name"] == name)

    def get(self, port_name, path):
        """The status and the body, or no status if nothing listens."""
        assert self._process.poll() is None, self.output("stderr")
        connection = HTTPConnection("127.0.0.1", self.port(port_name), timeout=30)
        try:
            with self._machine.network():
                connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return None, ""
        finally:
            connection.close()

    def passes(self, probe):
        asked = self.container[probe]["httpGet"]
        return self.get(asked["port"], asked["path"])[0] == 200

    def terminate(self):
        """Signal the container's first process, and no other."""
        pid = self._process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)

    def wait(self):
        return self._process.wait(self._spec["terminationGracePeriodSeconds"])

    def output(self, stream="stdout"):
        return (self.folder / stream).read_text()

    def close(self):
        self._api.close()
        if self._process:
            # The change of user has undone --die-with-parent, so the container is ended first.
            with suppress(FileNotFoundError, ProcessLookupError):
                pid = self._process.pid
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                    os.kill(int(child), signal.SIGKILL)
            self._process.kill()
            self._process.wait()
