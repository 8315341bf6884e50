"""Reading policy files, and following their changes."""

import errno

import pytest

from sbx.policy.errors import SbxError
from sbx.policy.model import FilesystemRule, NetworkRule, Subject
from sbx.policy.network.hosts import Target
from sbx.store import files
from sbx.store.policies import presets
from sbx.store.policies.parse import load_policy, parse_policy
from sbx.store.snapshot import PolicySource
from support.engines import reaches, view

SAMPLE = """\
version = 1
name = "default network"

[[network]]
id = "api"
decision = "allow"  # for the build
resources = ["api.example.com", "*.example.org:443"]

[[filesystem]]
id = "src"
decision = "allow"
actions = ["read"]
resources = ["~/src/**"]

[[rules]]
id = "terraform_destroy"
action = "block"
command = ["terraform", "destroy"]
"""


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE,
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.rstrip(),
        SAMPLE.replace('"allow"', '" Allow "').replace('"read"', '"READ"'),
        SAMPLE.replace("api.example.com", " HTTPS://API.example.com/ "),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "p.toml").write_bytes(saved.encode())
    policy = load_policy(str(tmp_path / "p.toml"))
    assert (policy.name, policy.scope) == ("default network", "all")
    assert policy.network == (NetworkRule("api", "allow", ("api.example.com", "*.example.org:443")),)
    assert policy.filesystem == (FilesystemRule("src", "allow", ("~/src/**",), actions=("read",)),)
    assert policy.commands[0].command == ("terraform", "destroy")


@pytest.mark.parametrize(
    ("right", "wrong", "line", "said"),
    [
        ("version = 1", "version = 2", 1, "upgrade"),
        ('name = "default network"', 'applies_to = "build"', 2, "sandbox:NAME"),
        ("[[network]]", "[[netwrok]]", 4, 'did you mean "network"?'),
        ("[[network]]", "[network]", 4, "[[network]]"),
        ('decision = "allow"  #', "#", 4, '"decision" is missing'),
        ('"allow"  #', '"alow"  #', 6, 'did you mean "allow"?'),
        ('"allow"  #', "allow  #", 6, "not valid TOML"),
        ('"allow"  #', "“allow”  #", 6, "left double quotation mark"),
        ("version = 1", "version =\xa01", 1, "no-break space"),
        ('resources = ["api', 'resource = ["api', 7, 'did you mean "resources"?'),
        ('["api.example.com", "*.example.org:443"]', '"api.example.com"', 7, "list of strings"),
        ('["api.example.com", "*.example.org:443"]', "[]", 7, "can never match"),
        (' "*.example.org:443"', '\n  "*"', 8, '"**"'),
        ('id = "api"', 'paths = ["/v1/**"]', 5, 'methods = ["ANY"]'),
        ("[[filesystem]]", '[[network]]\nid = "api"\ndecision = "deny"\nresources = ["a"]\n[[filesystem]]', 10, "id"),
        ('id = "api"', 'methods = ["FETCH"]', 5, "GET, HEAD"),
        ('["read"]', '["execute"]', 12, '"read" or "write"'),
        ("~/src/**", "$HOME/src", 13, "write ~"),
        ('"block"', '"blok"', 17, 'did you mean "block"?'),
    ],
)
def test_a_mistake_is_reported_with_file_line_and_suggestion(right, wrong, line, said):
    with pytest.raises(SbxError) as caught:
        parse_policy(SAMPLE.replace(right, wrong), "team.toml")
    assert str(caught.value).startswith(f"team.toml:{line}: ")
    assert said in f"{caught.value} {caught.value.remedy}"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (SAMPLE.encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 3000, "nested too deeply"),
        (b"#" * 5000, "larger than"),
    ],
    ids=["utf-16", "deep", "large"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, content, said):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 4096)
    (tmp_path / "p.toml").write_bytes(content)
    with pytest.raises(SbxError, match=said):
        load_policy(str(tmp_path / "p.toml"))


def test_a_rule_without_an_id_keeps_the_one_that_it_is_given():
    first = '[[network]]\ndecision = "allow"\nresources = ["a.example"]\n'
    second = first.replace("a.example", "b.example")
    ids = [rule.id for rule in parse_policy(second + first, "p.toml").network]
    assert ids[0] != ids[1] == parse_policy(first, "p.toml").network[0].id


def decision(source, host="api.example.com"):
    return source.current().engine.network(Subject()).connect(Target(host, 443))


def test_a_change_applies_to_the_next_decision_and_a_broken_file_keeps_its_last_good_form(sbx, state):
    source = PolicySource()
    assert not decision(source).allowed
    path = sbx.write_policy(allow=["api.example.com"])
    assert decision(source).allowed
    assert source.current() is source.current()
    path.write_text("[[network")
    assert decision(source).allowed
    assert str(source.current().problems[0]).startswith(f"{path}:1: ")
    path.unlink()
    assert (decision(source).reason, source.current().problems) == ("default-deny", ())


def test_a_deny_that_arrives_while_descriptors_are_short_is_not_lost(sbx, state, monkeypatch):
    def short(path, *arguments, **options):
        if path.endswith(".json"):
            raise OSError(errno.EMFILE, "Too many open files")
        return open(path, *arguments, **options)

    sbx.write_policy(allow=["api.example.com"])
    source = PolicySource()
    assert decision(source).allowed
    sbx.write_policy(deny=["api.example.com"])
    sbx("create", "build")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="open files"):
        patch.setattr(files, "open", short, raising=False)
        source.current()
    assert decision(source).rule_id == "test-deny"
    assert (list(source.current().sandboxes), source.current().problems) == (["build"], ())


@pytest.mark.parametrize("leads_to", ["moved.toml", "team.toml"], ids=["nowhere", "itself"])
def test_a_link_that_leads_nowhere_is_a_file_that_does_not_load(sbx, state, leads_to):
    link = sbx.write_policy(allow=["**"]).with_name("team.toml")
    link.symlink_to(leads_to)
    assert decision(PolicySource()).reason.startswith(f"{link}: cannot be read")


def test_an_emptied_file_loses_its_allows_and_keeps_its_denies_until_it_is_deleted(sbx, state):
    sbx.write_policy("wide", allow=["*.example.com"])
    path = sbx.write_policy(allow=["other.example"], deny=["api.example.com"])
    source = PolicySource()
    source.current()
    for text in ("", "[[network"):
        path.write_text(text)
        assert decision(source).rule_id == "test-deny"
        assert not source.current().engine.network(Subject()).connect(Target("other.example", 443)).allowed
        assert str(path) in str(source.current().problems[0])
    path.unlink()
    assert decision(source).allowed


def test_a_file_that_never_loaded_refuses_everything(sbx, state):
    sbx.write_policy(allow=["**"])
    sbx.write_policy("denies", text="[[network")
    assert decision(PolicySource()).rule == "policy-error"


def test_an_editors_leftovers_are_not_policies(sbx, state):
    path = sbx.write_policy(allow=["**"])
    for name in (".#test.toml", "test.toml~", "test.toml.swp"):
        path.with_name(name).write_text("[[broken")
    assert decision(PolicySource()).allowed


def test_balanced_reaches_code_hosts_and_nobodys_bucket_or_site():
    # test_balanced_downloads.py has the rules that are limited to a bucket's path.
    network = view(*(rule for rule in presets.load("balanced").network if not rule.paths))
    rentable = "s3.amazonaws.com storage.googleapis.com blob.core.windows.net github.io gitlab.io r2.dev pages.dev"
    assert reaches(network, "github.com:22")
    assert not [host for domain in rentable.split() for host in (domain, f"anyone.{domain}") if reaches(network, host)]
