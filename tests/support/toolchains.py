"""A developer with real toolchains, and a mirror on loopback that serves tiny packages to them."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from .programs import BIN

# Where .ci/install-toolchains puts them.
INSTALLED = Path(__file__).resolve().parents[2] / ".venv-toolchains"
_FOLDERS = (INSTALLED / "npm/node_modules/.bin", INSTALLED / "conda/bin", INSTALLED / "conda/lib/dotnet")
PASSWORD = "hunter2"


def find(program):
    if path := shutil.which(program, path=os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]])):
        return Path(path)
    return pytest.skip(f"needs {program}")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarred(members, mode="w:gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class _Missing(dict):
    def get(self, path, _default):
        return super().get(path, lambda handler: handler.reply(b"", 404))


class Mirror:
    """An origin that answers 404 to all that was not published. `url` is its address, and `private` has a login."""

    def __init__(self, origin, host="origin.test"):
        self.origin, self.url = origin, origin.url("", host)
        self.private = self.url.replace("//", f"//me:{PASSWORD}@")
        origin.routes = _Missing()

    def publish(self, path, content, **headers):
        """`{base}` in a text stands for the address by which the client came, as real registries do it."""

        def answer(handler):
            base = f"{self.origin.scheme}://{handler.headers['Host']}"
            handler.reply(content.replace("{base}", base).encode() if isinstance(content, str) else content, **headers)

        self.origin.routes[path] = answer

    def publish_wheel(self):
        members = {
            "tiny.py": "print('tiny works')",
            "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
            "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "tiny-1.dist-info/RECORD": "",
        }
        self.publish("/tiny-1-py3-none-any.whl", zipped(members))
        self.publish("/simple/tiny/", '<a href="{base}/tiny-1-py3-none-any.whl">tiny</a>', Content_Type="text/html")

    def publish_for_node(self, name):
        manifest = {"name": name, "version": "1.0.0", "bin": {name: "index.js"}}
        program = f"#!/usr/bin/env node\nconsole.log('{name} works')"
        tarball = f"/{name}/-/{name}-1.0.0.tgz"
        package = tarred({"package/package.json": json.dumps(manifest), "package/index.js": program})
        self.publish(tarball, package)
        dist = {"tarball": f"{{base}}{tarball}", "shasum": hashlib.sha1(package).hexdigest()}
        page = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
            "versions": {"1.0.0": {**manifest, "dist": dist}},
        }
        self.publish(f"/{name}", json.dumps(page), Content_Type="application/json")

    def saw_a_login(self):
        return any("Authorization" in seen.headers for seen in self.origin.requests)


class Developer:
    """A user with a home folder of the test's own, and a PATH with only the programs that the test `uses`."""

    def __init__(self, box, home):
        self.box, self.home, self.project = box, home, box.workspace
        self.path = [str(BIN)]
        self.variables = {"HOME": str(home)}
        home.mkdir()

    def uses(self, *programs):
        self.path += [str(find(program).parent) for program in programs]

    def has(self, name, text):
        return write(self.home / name, text)

    @property
    def env(self):
        return {"PATH": os.pathsep.join([*self.path, "/usr/bin", "/bin"]), **self.variables}

    def outside(self, script):
        return self.box.sbx.run("bash", "-ec", script, env=self.env, cwd=self.project).stdout

    def inside(self, script, *options):
        """Run a script, which must succeed with no warning from sbx, where the password is nowhere to be found."""
        search = f'! env | grep {PASSWORD} && ! grep -rIs --exclude-dir=installs {PASSWORD} "$HOME"'
        done = self.box(f"({search}) >&2 || exit 99\nset -e\n{script}", *options, env=self.env)
        assert "your settings" not in done.stderr
        return done.stdout
