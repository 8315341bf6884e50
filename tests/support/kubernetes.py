"""A real Kubernetes API server, with its etcd, on loopback. It has no nodes and no controllers."""

import base64
import json
import secrets
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from ruamel.yaml import YAML

from .namespaces import need
from .origins import NAMES
from .real_origins import free_port
from .waiting import eventually

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["testers"]}, {"level": "None"}],
}


def encoded(data):
    return base64.b64encode(data).decode()


class KubeApiServer:
    """Takes some seconds to start. `token` logs in an administrator, and `flags` go to kube-apiserver."""

    def __init__(self, folder, authority, *flags):
        need("kube-apiserver", "etcd", "kubectl")
        self.folder, self.port, self.token = folder, free_port(), secrets.token_hex(16)
        self.host = f"origin.test:{self.port}"
        self.authority = authority
        self._trust = authority.client_context()
        leaf = authority.issue(*NAMES)
        leaf.cert_chain_pems[0].write_to_path(folder / "server.crt")
        leaf.private_key_pem.write_to_path(folder / "server.key")
        (folder / "tokens.csv").write_text(f'{self.token},admin,1,"system:masters,testers"\n')
        (folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        etcd = f"http://127.0.0.1:{free_port()}"
        with ExitStack() as self._processes:
            self._start(
                "etcd",
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            )
            self._server = self._start(
                "kube-apiserver",
                f"--etcd-servers={etcd}",
                "--bind-address=127.0.0.1",
                f"--secure-port={self.port}",
                # It will not advertise loopback. With no reconciler, nothing uses this address.
                "--advertise-address=192.0.2.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--tls-cert-file=server.crt",
                "--tls-private-key-file=server.key",
                "--token-auth-file=tokens.csv",
                f"--client-ca-file={authority.file}",
                "--authorization-mode=RBAC",
                "--service-account-key-file=server.key",
                "--service-account-signing-key-file=server.key",
                "--service-account-issuer=https://origin.test",
                "--disable-admission-plugins=ServiceAccount",
                "--audit-policy-file=audit.json",
                "--audit-log-path=audit.log",
                *flags,
            )
            eventually(self._is_ready, 120)
            self._processes = self._processes.pop_all()

    def _start(self, program, *arguments):
        with (self.folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen([program, *arguments], cwd=self.folder, stdout=log, stderr=log)
        self._processes.callback(process.wait)
        self._processes.callback(process.kill)
        return process

    def _is_ready(self):
        assert self._server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-2000:]
        try:
            return self.get("/readyz") == "ok" and self.get("/api/v1/namespaces/default")
        except (urllib.error.URLError, ConnectionError):
            return False

    def get(self, path):
        """Ask the server directly, past any proxy."""
        return self.send("GET", path)

    def send(self, method, path, document=None):
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._trust)
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media_type}
        body = None if document is None else json.dumps(document).encode()
        request = urllib.request.Request(f"https://127.0.0.1:{self.port}{path}", body, headers, method=method)
        with urllib.request.build_opener(*handlers).open(request, timeout=30) as got:
            return got.read().decode()

    def create(self, resource, namespace, name, **fields):
        """Make an object of the core group, and give its path."""
        collection = f"/api/v1/namespaces/{namespace}/{resource}" if namespace else f"/api/v1/{resource}"
        self.send("POST", collection, {"metadata": {"name": name}, **fields})
        return f"{collection}/{name}"

    def pod(self, namespace, name, node=""):
        spec = {"containers": [{"name": "main", "image": "none"}], "terminationGracePeriodSeconds": 0, "nodeName": node}
        return self.create("pods", namespace, name, spec=spec)

    def has(self, path):
        """Whether an object is there. With no controllers, a deleted namespace only gets a mark."""
        try:
            return "deletionTimestamp" not in json.loads(self.get(path))["metadata"]
        except urllib.error.HTTPError as error:
            assert error.code == 404
            return False

    def kubeconfig(self, file, users, current=None, server=None, **cluster):
        """Write a kubeconfig with a context for each of `users`, which has each one's login by the context's name."""
        cluster = cluster or {"certificate-authority-data": encoded(Path(self.authority.file).read_bytes())}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": current or next(iter(users)),
            "clusters": [{"name": "c", "cluster": {"server": server or f"https://127.0.0.1:{self.port}", **cluster}}],
            "users": [{"name": name, "user": login} for name, login in users.items()],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in users],
        }
        file.parent.mkdir(exist_ok=True)
        YAML().dump(document, file)
        return file

    def certificate_login(self, user):
        """As kind writes it. The server takes a certificate's organisations for the user's groups."""
        leaf = self.authority.issue_for_client(user, "system:masters")
        chain, key = leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes()
        return {"client-certificate-data": encoded(chain), "client-key-data": encoded(key)}

    def service_account_token(self, name):
        """A further token that the server accepts, for an account with no rights but those of every user."""
        path = self.create("serviceaccounts", "default", name)
        return json.loads(self.send("POST", f"{path}/token", {"spec": {}}))["status"]["token"]

    def kubectl(self, box, token, *arguments, **options):
        """Run kubectl in a sandbox whose connections to this server are decrypted."""
        login = (
            "--server",
            f"https://{self.host}",
            "--certificate-authority",
            box.env["SSL_CERT_FILE"],
            "--token",
            token,
        )
        return box.run("kubectl", *login, *arguments, **options)

    def audited(self, verb):
        """The name of the object of each request with this verb that the administrator made."""
        entries = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        return [entry.get("objectRef", {}).get("name") for entry in entries if entry["verb"] == verb]

    def close(self):
        self._processes.close()
