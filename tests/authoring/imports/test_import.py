"""`sbx policy import`: each format keeps its own meaning of a wildcard, and an import is whole or not at all."""

from pathlib import Path

import pytest

import sbx as api

SAMPLES = Path(__file__).parent / "samples"
# For each sample: its format, the hosts that it allows, and near ones that it does not.
ALLOWS = {
    "plain.txt": (
        "plain",
        "api.example.com:80 a.cdn.example.com git.example.com:22",
        "a.b.cdn.example.com cdn.example.com git.example.com",
    ),
    "squid.conf": ("squid", "example.com a.b.example.com api.example.org", "a.api.example.org badexample.com"),
    "acl.yaml": ("smokescreen", "api.example.com a.cdn.example.com a.b.cdn.example.com", "cdn.example.com"),
    "srt.json": ("sandbox-runtime", "example.com a.b.example.com", "example.org"),
    "ci.yml": (
        "harden-runner",
        "api.example.com a.b.blob.example.net deb.example.org:80",
        "api.example.com:80 blob.example.net deb.example.org",
    ),
}


@pytest.fixture(autouse=True)
def same_state(sbx, monkeypatch):
    """The Python API reads what the commands wrote."""
    monkeypatch.setenv("SBX_HOME", str(sbx.home))


def allowed(hosts):
    return [host for host in hosts.split() if api.check_host(host).allowed]


@pytest.mark.parametrize("name", ALLOWS)
@pytest.mark.parametrize("windows", [False, True])
def test_each_format_is_recognised_and_keeps_its_wildcards(sbx, tmp_path, name, windows):
    kind, wanted, others = ALLOWS[name]
    text = (SAMPLES / name).read_text()
    (file := tmp_path / name).write_bytes(("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode())
    sbx("policy", "init", "deny-all")
    assert f"as {kind}: " in sbx("policy", "import", file, "--allow").stdout
    assert allowed(f"{wanted} {others}") == wanted.split()


def test_a_hosts_file_denies_only_what_it_blocks(sbx):
    sbx("policy", "init", "allow-all")
    said = sbx("policy", "import", "-", "--deny", input=(SAMPLES / "hosts.txt").read_text()).stdout
    assert "as hosts: 3 entries" in said and "such as localhost" in said and "a real address" in said
    assert allowed("ads.example.net b.example.net x.ads.example.net nas.example.org") == [
        "x.ads.example.net",
        "nas.example.org",
    ]


def test_both_sides_of_one_file_hold_together(sbx):
    sbx("policy", "init", "deny-all")
    assert "import with --deny too" in sbx("policy", "import", SAMPLES / "squid.conf", "--allow").stdout
    sbx("policy", "import", SAMPLES / "squid.conf", "--deny")
    assert allowed("a.example.com a.ads.example.com") == ["a.example.com"]


def test_importing_again_replaces_the_list_unless_it_has_a_mistake(sbx, tmp_path):
    sbx("policy", "init", "deny-all")
    (file := tmp_path / "list.txt").write_text("a.test\nb.test\n")
    sbx("policy", "import", file, "--allow")
    for text, cause in (("c.test\nd..test\n", "list.txt:2:"), ("# nothing\n", "has no host")):
        file.write_text(text)
        assert cause in sbx("policy", "import", file, "--allow", check=False).stderr
        assert allowed("a.test b.test c.test") == ["a.test", "b.test"]
    file.write_text("b.test\nc.test\n")
    assert "Replaced" in sbx("policy", "import", file, "--allow").stdout
    assert allowed("a.test b.test c.test") == ["b.test", "c.test"]


def test_another_file_of_the_same_name_does_not_replace_a_list_by_accident(sbx, tmp_path):
    sbx("policy", "init", "allow-all")
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "list.txt").write_text(f"{name}.test\n")
    sbx("policy", "import", tmp_path / "a/list.txt", "--deny")
    assert "--name list" in sbx("policy", "import", tmp_path / "b/list.txt", "--deny", check=False).stderr
    assert allowed("a.test b.test") == ["b.test"]


def test_one_part_can_be_given_to_one_sandbox(sbx):
    sbx("policy", "init", "deny-all")
    sbx("create", "shop")
    assert '"shop"' in sbx("policy", "import", SAMPLES / "acl.yaml", "--allow", "--only", "shp", check=False).stderr
    sbx("policy", "import", SAMPLES / "acl.yaml", "--allow", "--only", "shop", "--sandbox", "shop")
    assert api.check_host("api.example.com", sandbox="shop").allowed
    assert allowed("api.example.com") == []


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("10.0.0.5 good.test\n0.0.0.0 bad.test\n", ([], [])),
        ("acl good dstdomain good.test\nacl bad dstdomain bad.test\n", (["--only", "bad"], ["--only", "good"])),
    ],
    ids=["hosts", "squid"],
)
def test_importing_a_file_s_other_side_keeps_the_first(sbx, tmp_path, text, parts):
    sbx("policy", "init", "allow-all")
    (tmp_path / "list").write_text(text)
    for side, only in zip(("--deny", "--allow"), parts, strict=True):
        assert "Replaced" not in sbx("policy", "import", tmp_path / "list", side, *only).stdout
    assert allowed("good.test bad.test") == ["good.test"]


@pytest.mark.parametrize("lines", [("deny guests !own", "deny all"), ("deny all", "allow own")])
def test_what_squid_never_allows_is_not_imported_as_allowed(sbx, tmp_path, lines):
    sbx("policy", "init", "deny-all")
    (tmp_path / "squid.conf").write_text(
        "acl own dstdomain a.test\n" + "".join(f"http_access {one}\n" for one in lines)
    )
    assert sbx("policy", "import", tmp_path / "squid.conf", "--allow", check=False).returncode == 1
    assert allowed("a.test") == []
