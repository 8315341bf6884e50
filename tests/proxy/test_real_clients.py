"""The main job: curl, git, pip and npm at work through the daemon, with no CA of ours installed."""

import io
import json
import re
import shutil
import sys
import tarfile
import zipfile

import pytest


@pytest.fixture
def shell(proxy, authority):
    """The variables of the sandbox `build`, in which the only trusted root is the origins' own."""
    proxy("create", "build")
    variables = {name: value for name, value in proxy.json("env", "build").items() if not value.endswith(".pem")}
    return variables | dict.fromkeys(("GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile"), authority.file)


def serve(origin, path, body, kind="application/octet-stream"):
    origin.routes[path] = lambda handler: handler.reply(body, Content_Type=kind)


def assert_tunnelled_for_build(proxy, origin):
    proxy.stop()
    rows = proxy.rows("allowed", host=f"origin.test:{origin.port}")
    assert [(row["sandbox_id"], row["proxy_type"]) for row in rows] == [("build", "forward-bypass")]


def test_git_clones(proxy, shell, tls_origin, tmp_path):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.test", "-C", tmp_path / "source")
    proxy.run("git", "init", "source")
    (tmp_path / "source" / "file").write_text("content")
    for step in (("add", "."), ("commit", "-m", "first"), ("update-server-info",)):
        proxy.run(*git, *step)
    for file in filter(lambda path: path.is_file(), (tmp_path / "source" / ".git").rglob("*")):
        serve(tls_origin, f"/repo/{file.relative_to(tmp_path / 'source' / '.git')}", file.read_bytes())
    proxy.run("git", "clone", tls_origin.url("/repo"), "clone", env=shell)
    assert (tmp_path / "clone" / "file").read_text() == "content"
    assert (
        "403" in proxy.run("git", "clone", tls_origin.url("/repo", "other.test"), "no", env=shell, check=False).stderr
    )
    assert_tunnelled_for_build(proxy, tls_origin)


def test_pip_installs(proxy, shell, tls_origin, tmp_path):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("demo.py", "")
        archive.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        archive.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("demo-1.dist-info/RECORD", "")
    serve(tls_origin, "/simple/demo/", b'<a href="/demo-1-py3-none-any.whl">demo</a>', "text/html")
    serve(tls_origin, "/demo-1-py3-none-any.whl", wheel.getvalue())
    settings = {"PIP_CONFIG_FILE": "/dev/null", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    proxy.run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-i",
        tls_origin.url("/simple"),
        "-t",
        "site",
        "demo",
        env=shell | settings,
    )
    assert (tmp_path / "site" / "demo.py").exists()
    assert_tunnelled_for_build(proxy, tls_origin)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_installs_a_scoped_package(proxy, shell, tls_origin, tmp_path):
    about = {"name": "@scope/demo", "version": "1.0.0"}
    tarball, manifest = io.BytesIO(), json.dumps(about).encode()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    versions = {"1.0.0": {**about, "dist": {"tarball": tls_origin.url("/demo.tgz")}}}
    index = {"name": about["name"], "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    serve(tls_origin, "/@scope%2fdemo", json.dumps(index).encode(), "application/json")
    serve(tls_origin, "/demo.tgz", tarball.getvalue())
    (tmp_path / "package.json").write_text("{}")
    proxy.run(
        "npm", "install", "--registry", tls_origin.url(), "--no-audit", "--no-update-notifier", "@scope/demo", env=shell
    )
    assert (tmp_path / "node_modules" / "@scope" / "demo" / "package.json").exists()
    assert_tunnelled_for_build(proxy, tls_origin)


def test_a_blocked_host_and_a_blocked_command_share_one_log(proxy, shell, tmp_path):
    stub = tmp_path / "stubs" / "terraform"
    stub.parent.mkdir()
    stub.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    stub.chmod(0o755)
    assert proxy.run("curl", "-sS", "https://ads.example.test/", env=shell, check=False).returncode != 0
    proxy.logged("blocked", type="network")
    guarded = shell | {"PATH": f"{stub.parent}:{proxy.env['PATH']}"}
    assert proxy.run("safebox", "run", "terraform destroy", env=guarded, check=False).returncode == 1
    assert not (tmp_path / "ran").exists()
    lines = [re.split(r" {3,}", line) for line in proxy("policy", "log").stdout.splitlines()]
    assert [cells[:6] + cells[7:] for cells in lines] == [
        ["Blocked requests:"],
        ["SANDBOX", "TYPE", "HOST", "PROXY", "RULE", "REASON", "COUNT"],
        ["build", "command", "terraform destroy", "guard", "terraform_destroy", "critical", "1"],
        ["build", "network", "ads.example.test", "forward", "domain-blocked", "default-deny", "1"],
    ]


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_root_that_the_shell_trusted_survives_sbx_env(sbx, tls_origin, authority, variable):
    sbx.write_policy(allow=["origin.test", "localhost"])
    first = sbx.start().json("env", env={variable: str(authority.file)})
    assert sbx.json("env", env=first) == first
    other_shell = sbx.json("env")
    assert sbx.curl(tls_origin.url(), env=first).stdout == "hello"
    assert sbx.curl(tls_origin.url(), env=other_shell).returncode == 60
