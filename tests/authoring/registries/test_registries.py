"""Registry discovery, with real package managers pointed at local indexes, and stubs for those that may be absent."""

import base64
import json
import os
import shutil
import socket
import sys
import threading

import pytest

from sbx.authoring.registries import discover as registries
from support.origins import HttpOrigin

pytestmark = pytest.mark.slow


@pytest.fixture
def mirror(closing):
    return closing(HttpOrigin())


@pytest.fixture
def downloads(closing):
    return closing(HttpOrigin())


@pytest.fixture
def machine(sbx, monkeypatch):
    """This process, with only a test user's environment, and `bin` for stubs first on PATH."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    (sbx.folder / "bin").mkdir()
    sbx.env |= {"PATH": f"{sbx.folder / 'bin'}:{sbx.env['PATH']}", "PIP_CONFIG_FILE": os.devnull}
    for name, value in sbx.env.items():
        monkeypatch.setenv(name, value)
    return Machine(sbx.folder, monkeypatch)


class Machine:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)
        return self.folder / path

    def stub(self, name, output="", script=""):
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\ncat <<'END'\n{output}\nEND\n").chmod(0o755)

    def pip_uses(self, url):
        self.stub("pip", f"global.index-url={url!r}")

    def ask(self, managers, seconds=60, **variables):
        for name, value in {"SBX_PACKAGE_MANAGERS": managers, **variables}.items():
            self._monkeypatch.setenv(name, str(value))
        return registries.discover(seconds)


def at(origin, path=""):
    return origin.url(path, "127.0.0.1")


def hosts(*origins):
    return tuple(f"127.0.0.1:{origin.port}" for origin in origins)


def serve(origin, path, page):
    origin.routes[path] = lambda handler: handler.reply(page.encode())


def redirect(origin, path, location):
    origin.routes[path] = lambda handler: handler.reply(b"", 302, Location=location)


def list_wheel(mirror, base):
    serve(mirror, "/simple/pip/", f'<a href="../">up</a><a href="{base}/pip-1.0-py3-none-any.whl#sha256=00">pip</a>')


def test_real_pip_gives_its_index_its_extra_index_and_the_download_host(machine, mirror, downloads, closing):
    extra = closing(HttpOrigin())
    list_wheel(mirror, at(downloads))
    list_wheel(extra, "../../files")
    config = machine.write("pip.conf", f"[global]\nextra-index-url =\n  {at(extra, '/simple')}\n  file:///wheels\n")
    found = machine.ask("pip", PIP_CONFIG_FILE=config, PIP_INDEX_URL=at(mirror, "/simple"))
    assert found == [("pip", hosts(mirror, downloads, extra), "")]


@pytest.mark.parametrize(
    ("manager", "help_text"),
    [
        ("pip", "  -i, --index-url <url>  Base URL of the index (default\n   {}). This should point to"),
        ("uv", "  --default-index <DEFAULT_INDEX>\n   The default package index (by default: <{}>) [env: UV_X]"),
    ],
)
def test_a_default_index_comes_from_the_tools_own_help(machine, mirror, downloads, manager, help_text):
    machine.stub(manager, help_text.format(at(mirror, "/simple")))
    serve(mirror, "/simple/pip/", json.dumps({"files": [{"url": at(downloads, "/pip.whl")}]}))
    assert machine.ask(manager) == [(manager, hosts(mirror, downloads), "")]


def test_uv_reads_its_file_and_its_named_indexes(machine, mirror, downloads):
    machine.stub("uv")
    machine.write("home/.config/uv/uv.toml", f'[[index]]\nurl = "{at(mirror, "/simple")}"\ndefault = true\n')
    list_wheel(mirror, "/files")
    list_wheel(downloads, "/files")
    assert machine.ask("uv", UV_INDEX=f"team={at(downloads, '/simple')}") == [("uv", hosts(mirror, downloads), "")]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_real_npm_follows_the_users_settings_and_not_a_cloned_repositorys(machine, mirror, downloads, monkeypatch):
    machine.write("home/.npmrc", f"registry={at(mirror)}\n@team:registry=http://127.0.0.1:4873/\n")
    machine.write("clone/package.json", "{}")
    monkeypatch.chdir(machine.write("clone/.npmrc", "registry=http://127.0.0.1:9\n@x:registry=http://[::1]:9").parent)
    serve(mirror, "/ms", json.dumps({"versions": {"2.1.3": {"dist": {"tarball": at(mirror, "/ms.tgz")}}}}))
    redirect(mirror, "/ms.tgz", at(downloads, "/blob"))
    assert machine.ask("npm") == [("npm", (*hosts(mirror, downloads), "127.0.0.1:4873"), "")]


def test_a_program_in_the_current_folder_is_not_run(machine, monkeypatch):
    machine.stub("go", script=f": > {machine.folder}/ran")
    monkeypatch.chdir(machine.folder)
    assert machine.ask("go", PATH="bin:.") == []
    assert not (machine.folder / "ran").exists()


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_real_apt_gives_its_sources_their_mirror_lists_and_redirects(machine, mirror, downloads, closing):
    listed = closing(HttpOrigin())
    mirrors = machine.write("mirrors.txt", f"# nearest first\n{at(listed, '/os')}\tpriority:1\n")
    machine.write("apt/sources.list", f"deb {at(mirror, '/os')} stable main\ndeb mirror+file:{mirrors} stable main\n")
    redirect(mirror, "/os/dists/stable/InRelease", at(downloads, "/InRelease"))
    config = machine.write("apt.conf", f'Dir::Etc "{machine.folder}/apt"; Dir::Cache "{machine.folder}";')
    (finding,) = machine.ask("apt", APT_CONFIG=config)
    assert (set(finding.hosts), finding.gap) == (set(hosts(mirror, downloads, listed)), "")


@pytest.mark.parametrize("manager", ["conda", "mamba", "micromamba"])
def test_a_conda_channel_is_followed_to_its_first_package(machine, mirror, downloads, manager):
    machine.stub(manager, json.dumps({"channels": [at(mirror, "/main/linux-64"), at(mirror, "/main/noarch")]}))
    serve(mirror, "/main/noarch/repodata.json", json.dumps({"packages": {"six-1.0-0.conda": {}}}))
    redirect(mirror, "/main/noarch/six-1.0-0.conda", at(downloads, "/six"))
    assert machine.ask(manager) == [(manager, hosts(mirror, downloads), "")]
    assert len(mirror.requests) == 2


@pytest.mark.parametrize(
    ("template", "fetched"), [("/c", "/c/itoa/1.0.1/download"), ("/{prefix}/{crate}.crate", "/it/oa/itoa.crate")]
)
def test_cargo_follows_a_replaced_source_to_its_download_host(machine, mirror, downloads, template, fetched):
    machine.stub("cargo")
    config = f'[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+{at(mirror, "/index/")}"'
    machine.write("home/.cargo/config.toml", config)
    serve(mirror, "/index/config.json", json.dumps({"dl": at(downloads, template), "api": "http://127.0.0.1:9"}))
    assert machine.ask("cargo") == [("cargo", hosts(mirror, downloads), "")]
    assert [seen.target for seen in downloads.requests] == [fetched]


def test_go_gives_its_proxies_and_its_checksum_database(machine, mirror, downloads):
    machine.stub("go", json.dumps({"GOPROXY": f"{at(mirror)}|direct", "GOSUMDB": f"sums+key {at(downloads)}"}))
    assert machine.ask("go") == [("go", hosts(mirror, downloads), "")]


def test_a_mirror_with_a_private_ca_is_trusted_as_pip_trusts_it(machine, tls_origin, downloads, authority):
    list_wheel(tls_origin, at(downloads))
    machine.pip_uses(at(tls_origin, "/simple"))
    (untrusted,) = machine.ask("pip")
    assert untrusted.hosts == hosts(tls_origin)
    assert "certificate" in untrusted.gap
    machine.stub("pip", f"global.index-url={at(tls_origin, '/simple')!r}\nglobal.cert={authority.file!r}")
    assert machine.ask("pip") == [("pip", hosts(tls_origin, downloads), "")]


def test_a_password_goes_to_its_index_only_and_is_neither_printed_nor_stored(machine, sbx, mirror, downloads):
    machine.pip_uses(at(mirror, "/simple").replace("//", "//me:hunter%402@"))
    list_wheel(mirror, at(downloads))
    done = sbx("policy", "init", "balanced", env={"SBX_PACKAGE_MANAGERS": "pip"})
    assert f"Allowed for pip: {', '.join(hosts(mirror, downloads))}\n" in done.stdout
    assert mirror.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter@2").decode()
    assert "Authorization" not in downloads.requests[0].headers
    assert "hunter" not in done.stdout + done.stderr + (sbx.home / "policies" / "local-policy.toml").read_text()
    assert sbx.json("policy", "check", "network", at(downloads))["rule_id"] == "default-package-managers"


@pytest.mark.parametrize("password", ["hunter/2", "hunter#2", "1234/hunter"])
def test_a_password_that_breaks_its_url_is_not_quoted(machine, password):
    machine.pip_uses(f"http://me:{password}@127.0.0.1:9/simple")
    assert machine.ask("pip") == [("pip", (), "one of its indexes: a URL has no valid host and port")]


def test_a_name_on_loopback_gets_the_address_rule_that_it_needs(machine, mirror, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _host, *rest: real("127.0.0.1", *rest))
    machine.pip_uses(mirror.url("/simple", "Mirror.Test."))
    list_wheel(mirror, "/files")
    assert machine.ask("pip") == [("pip", (f"mirror.test:{mirror.port}", f"localhost:{mirror.port}"), "")]


@pytest.mark.parametrize(
    ("named", "why"),
    [
        ("http://169.254.169.254/latest", "it is a metadata address"),
        ("http://127.0.0.1:2375/containers", "it is a loopback address"),
        ("https://storage.googleapis.com/bucket", "it holds everyone's buckets"),
        ("https://s3.eu-west-1.amazonaws.com/bucket", "it holds everyone's buckets"),
        ("https://**/", "no valid host"),
    ],
)
def test_an_index_cannot_talk_its_way_into_more(machine, monkeypatch, named, why):
    # Neither a lookup nor a request is made: the index and its answer are both made up.
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("203.0.113.5", 443))])
    monkeypatch.setattr(registries, "walk", lambda *_: [named])
    machine.pip_uses("https://mirror.test/simple")
    (finding,) = machine.ask("pip")
    assert finding.hosts == ("mirror.test:443",)
    assert why in finding.gap


@pytest.mark.parametrize(
    ("answer", "gap"),
    [
        ({"status": 401}, "the index asks for a login"),
        ({"status": 404}, "the index answered 404"),
        ({"status": 200}, "the index lists no file"),
        ({"status": 302, "Location": "/simple/pip/"}, "too many redirects"),
        ({"status": 302, "Location": "file:///etc/hosts"}, "the index points at something other than a web address"),
    ],
)
def test_an_index_that_does_not_tell_is_allowed_and_the_gap_named(machine, mirror, answer, gap):
    machine.pip_uses(at(mirror, "/simple"))
    mirror.routes["/simple/pip/"] = lambda handler: handler.reply(b"", **answer)
    assert machine.ask("pip") == [("pip", hosts(mirror), f"where {hosts(mirror)[0]} keeps its files: {gap}")]


def test_silence_and_failure_cost_one_deadline_and_spoil_nothing_else(machine, mirror):
    released = threading.Event()
    mirror.routes["/simple/pip/"] = lambda _: released.wait(120)
    machine.stub("uv")
    machine.stub("npm", script=f"exec {sys.executable} -c 'import time; time.sleep(120)'")
    found = machine.ask("uv,npm", seconds=2, UV_INDEX_URL=at(mirror, "/simple"))
    released.set()
    assert [(one.manager, one.hosts) for one in found] == [("uv", hosts(mirror)), ("npm", ())]
    assert all("no answer" in one.gap for one in found)


def test_a_company_proxy_is_used_but_the_daemon_which_has_no_rules_yet_is_not(machine, sbx, mirror, downloads, origin):
    machine.pip_uses(at(mirror, "/simple"))
    list_wheel(mirror, at(downloads))
    machine.ask("pip", http_proxy=at(origin))
    assert [seen.target for seen in origin.requests] == [at(mirror, "/simple/pip/")]
    assert machine.ask("pip", http_proxy=sbx.start().proxy) == [("pip", hosts(mirror, downloads), "")]


def test_a_broken_manager_is_reported(machine):
    machine.stub("go", "not JSON")
    machine.stub("conda", script="exit 3")
    assert [one.gap for one in machine.ask("go conda")] == [
        "its indexes: the answer was not understood (JSONDecodeError)",
        "its indexes: conda ended with status 3",
    ]


def test_an_unknown_manager_is_an_error(sbx):
    done = sbx("policy", "init", "balanced", env={"SBX_PACKAGE_MANAGERS": "pipp"}, check=False)
    assert (done.returncode, done.stderr.splitlines()[1]) == (1, '  try: did you mean "pip"?')
