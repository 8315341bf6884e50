"""Real tools do their usual work under `sbx run`, against origins on loopback."""

import io
import json
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from support.namespaces import need


@pytest.fixture
def publish(box, tls_origin):
    box.policy(allow=["origin.test", "localhost"])

    def publish(path, content, **headers):
        tls_origin.routes[path] = lambda handler: handler.reply(content, **headers)
        return tls_origin.url(path)

    return publish


@pytest.fixture
def home(tmp_path):
    """A home folder of the test's own, with settings that hold a login."""
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def test_git_clones_and_commits_as_the_user(box, publish, tls_origin, home, tmp_path):
    need("git")
    (home / ".gitconfig").write_text(
        "[user]\nname = Some Name\nemail = name@example.test\n[http]\nextraHeader = private\n"
    )
    source, variables = tmp_path / "source", {"HOME": str(home)}
    script = f"git init -q {source}; cd {source}; git commit -q --allow-empty -m first; git update-server-info"
    box.sbx.run("sh", "-ec", script, env=variables)
    for file in filter(Path.is_file, (source / ".git").rglob("*")):
        publish(f"/repo/{file.relative_to(source / '.git')}", file.read_bytes())
    for absent in ("http-alternates", "alternates"):
        publish(f"/repo/objects/info/{absent}", b"")
    script = f"""
        set -e; git clone -q {tls_origin.url("/repo")}; cd repo
        echo text > file; git add file; git commit -qm second; git log --format='%s by %an'; cat ~/.gitconfig >&2
    """
    done = box(script, env=variables)
    assert done.stdout == "second by Some Name\nfirst by Some Name\n"
    assert "private" not in done.stderr
    box.logged("allowed", host=f"origin.test:{tls_origin.port}", proxy_type="forward-bypass")


def test_pip_installs_from_the_users_index(box, publish, tls_origin, home):
    pytest.importorskip("pip")
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "print('tiny works')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    link = publish("/tiny-1-py3-none-any.whl", wheel.getvalue())
    publish("/simple/tiny/", f'<a href="{link}">tiny</a>'.encode(), Content_Type="text/html")
    (home / ".pip").mkdir()
    (home / ".pip" / "pip.conf").write_text(f"[global]\nindex-url = {tls_origin.url('/simple')}\n")
    script = f"""
        set -e; {sys.executable} -m venv --without-pip env
        {sys.executable} -m pip --python env/bin/python install -q --disable-pip-version-check tiny
        env/bin/python -m tiny
    """
    assert box(script, env={"HOME": str(home)}).stdout == "tiny works\n"


def test_npm_installs_from_the_users_registry(box, publish, tls_origin, home):
    need("npm", "node")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {
            "package.json": b'{"name":"tiny","version":"1.0.0"}',
            "index.js": b"console.log(42)",
        }.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": publish("/tiny.tgz", packed.getvalue())}}
    publish("/tiny", json.dumps({"name": "tiny", "versions": {"1.0.0": version}}).encode())
    (home / ".npmrc").write_text(f"registry={tls_origin.url()}\n//origin.test/:_authToken=private\n")
    script = "npm install --no-audit --no-update-notifier tiny >&2 && node -r tiny -e '' && ! grep private ~/.npmrc"
    assert box(script, env={"HOME": str(home)}).stdout == "42\n"


def test_terraform_applies_local_resources(box):
    if not (tool := next(filter(shutil.which, ("terraform", "tofu")), None)):
        pytest.skip("needs terraform or tofu")
    (box.workspace / "main.tf").write_text(
        'resource "terraform_data" "one" { input = "made" }\noutput "it" { value = terraform_data.one.output }\n'
    )
    script = f"set -e; {tool} plan -out plan >&2; {tool} apply plan >&2; {tool} output -raw it"
    assert box(script, "--env", "CHECKPOINT_DISABLE=1").stdout == "made"
    box.logged("allowed", host=f"{tool} apply plan", proxy_type="guard")


def test_ssh_starts_and_python_has_processes_and_terminals(box):
    need("ssh")
    python = "import multiprocessing, os, socket; multiprocessing.Pool(1).close(); os.openpty(); socket.getfqdn()"
    script = f"set -e; ssh -G git.test | grep ^port; {sys.executable} -c '{python}'; hostname; cat <(echo sub)"
    assert box(script).stdout == f"port 22\n{box.name}\nsub\n"


def test_git_ignores_and_filters_what_it_does_outside(box, home):
    need("git")
    (home / ".gitconfig").write_text('[core]\nexcludesFile = ~/ignored\n[filter "lfs"]\nclean = git-lfs clean -- %f\n')
    (home / "ignored").write_text("*.local\n")
    script = "git init -q; touch keys.local code; git status --short; git config filter.lfs.clean"
    assert box(script, env={"HOME": str(home)}).stdout == "?? code\ngit-lfs clean -- %f\n"


def test_mirrors_come_along_from_wherever_they_are_set(box, home):
    (home / "pip").mkdir()
    (home / "pip" / "pip.conf").write_text("[global]\nindex-url = https://me:private@one.test/\n")
    (home / "more.conf").write_text("[install]\nfind-links = https://two.test/\n")
    (home / "npmrc").write_text("registry=https://three.test/\n")
    files = {"XDG_CONFIG_HOME": home, "PIP_CONFIG_FILE": home / "more.conf", "NPM_CONFIG_USERCONFIG": home / "npmrc"}
    variables = {name: str(path) for name, path in files.items()} | {"GOPRIVATE": "four.test"}
    seen = box("cat ~/.config/pip/pip.conf ~/.npmrc; echo $GOPRIVATE", env=variables).stdout
    assert re.findall(r"\w+\.test|private", seen) == ["one.test", "two.test", "three.test", "four.test"]


def test_tar_unpacks_another_users_files(box):
    assert box("touch a; tar cf a.tar --owner 1234 a && tar xf a.tar && echo done").stdout == "done\n"
