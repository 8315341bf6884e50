"""What `sbx policy allow`, `deny` and `rm` make of lists, of Docker's spellings, and of rules that surprise."""

import json
import pty
import subprocess

import pytest
from ruamel.yaml import YAML

from support.programs import BIN

pytestmark = pytest.mark.slow


def rules(sbx):
    return [(rule["scope"], *rule["resources"]) for rule in sbx.json("policy", "ls")["rules"]]


def follow_remedy(sbx, *arguments, **options):
    refused = sbx(*arguments, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    sbx.run("sh", "-c", refused.stderr.partition("try: ")[2], **options)


@pytest.mark.parametrize("name", ["blocked.txt", "./blocked.txt", "blocked", "-"])
def test_the_name_of_a_list_is_refused_with_a_way_to_load_it(sbx, name):
    text = "# ads\r\na.test\r\n0.0.0.0 b.test\r\n"
    (sbx.folder / name).write_text(text)
    follow_remedy(sbx, "policy", "deny", "network", name, "--sandbox", "build", input=text)
    assert rules(sbx) == [("sandbox:build", "a.test"), ("sandbox:build", "b.test")]


def test_a_list_too_long_for_one_argument_has_a_way_too(sbx):
    (sbx.folder / "long.txt").write_text("a.test\n" + "#\n" * 70_000 + "\nb.test # last\n")
    follow_remedy(sbx, "policy", "deny", "network", "long.txt")
    assert rules(sbx) == [("global", "a.test"), ("global", "b.test")]


def test_a_list_of_commands_has_a_way_too(sbx):
    (sbx.folder / "commands.txt").write_text("npm publish\nhelm upgrade\n")
    follow_remedy(sbx, "policy", "deny", "command", "commands.txt")
    assert rules(sbx) == [("global", "npm publish"), ("global", "helm upgrade")]


def test_a_files_name_that_a_rule_holds_can_be_removed_and_a_folders_is_a_host(sbx):
    sbx.write_policy(deny=["blocked.txt"])
    (sbx.folder / "site.test").mkdir()
    sbx("policy", "rm", "network", "--resource", "blocked.txt", "-f")
    sbx("policy", "allow", "network", "site.test")
    assert rules(sbx) == [("global", "site.test")]


@pytest.mark.parametrize(("kind", "resource"), [("network", "a.test"), ("filesystem", "/srv/a")])
def test_a_sandbox_before_the_resources_makes_no_global_rule(sbx, kind, resource):
    sbx("create", "build")
    follow_remedy(sbx, "policy", "allow", kind, "build", resource)
    assert set(rules(sbx)) == {("sandbox:build", resource)}


def test_a_wildcard_of_one_label_gets_a_note(sbx):
    assert "need '**.bad.test'" in sbx("policy", "deny", "network", "*.bad.test").stderr
    assert sbx("policy", "deny", "network", "**.worse.test").stderr == ""


def test_a_host_allow_warns_of_the_limits_that_it_lifts(sbx):
    narrow = ("policy", "allow", "network", "git.a.test", "--method", "ANY", "--path", "/acme/**")
    assert sbx(*narrow).stderr == ""
    assert "lifts the limit of git.a.test to ANY /acme/**" in sbx("policy", "allow", "network", "**.a.test").stderr
    assert "an HTTP allow cannot narrow it" in sbx(*narrow).stderr


def test_a_confirmation_shows_all_that_limits_the_rule(sbx):
    added = sbx("policy", "deny", "network", "a.test", "--method", "delete,put", "--path", "/v1/**")
    assert added.stdout.endswith(": deny a.test (DELETE,PUT /v1/**)\n")
    assert "a.test (DELETE,PUT /v1/**)" in sbx("policy", "rm", "network", "--resource", "a.test", "-f").stdout
    assert sbx("policy", "deny", "filesystem", "/srv", "--write").stdout.endswith(": deny /srv (write)\n")


def test_an_empty_list_does_not_remove_the_whole_rule(sbx):
    sbx.write_policy(deny=["a.test"])
    assert sbx("policy", "rm", "network", "--id", "test-deny", "--resource", "# x", "-f", check=False).returncode == 1
    assert rules(sbx) == [("global", "a.test")]


def test_no_input_asks_nothing_on_a_terminal(sbx):
    sbx.write_policy(deny=["a.test"])
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(b"y\n")
        command = [BIN / "sbx", "policy", "rm", "network", "--resource", "a.test", "--no-input"]
        done = subprocess.run(command, env=sbx.env, stdin=terminal, capture_output=True, text=True, check=False)
    assert (done.returncode, "add -f" in done.stderr, rules(sbx)) == (1, True, [("global", "a.test")])


def test_dockers_flags(sbx):
    sbx("policy", "init", "allow-all", "--no-input")
    sbx("create", "build", "--deny-network", "a.test", "--deny-network", "b.test")
    sbx("policy", "deny", "network", "-g", "--protocol", "tcp,udp", "c.test")
    sbx("policy", "deny", "network", "--protocol", "udp", "d.test")
    added = ("policy", "ls", "--created-via", "added", "--protocol", "tcp")
    listed = json.loads(sbx(*added, "--format", "json").stdout)
    assert [(rule["scope"], *rule["resources"]) for rule in listed["rules"]] == [
        ("global", "c.test"),
        ("sandbox:build", "a.test"),
        ("sandbox:build", "b.test"),
    ]
    assert YAML(typ="safe").load(sbx(*added, "--format", "yaml").stdout) == listed
    assert sbx(*added, "-q").stdout.split() == [rule["id"] for rule in listed["rules"]]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("policy allow network a.test --protocol udp", "UDP cannot be allowed"),
        ("policy allow network a.test --method GET --query a=b", "cannot match a query"),
        ("policy allow network a.test -g --sandbox build", "not both"),
        ("policy deny network a.test --method GET --path /a,/b", "several paths"),
        ("policy ls --json --format yaml", "not both"),
        ("create build --deny-network missing.txt", "names a file"),
    ],
)
def test_a_flag_that_cannot_work_says_why_and_stores_nothing(sbx, words, cause):
    assert cause in sbx(*words.split(), check=False).stderr
    assert not list(sbx.home.rglob("*.*"))


def test_a_quiet_log_has_rows_and_no_headings(sbx):
    assert sbx("policy", "log", "-q").stdout == ""
    sbx.run(BIN / "safebox", "run", "true")
    sbx.write_policy(text='[[rules]]\nid = "no"\naction = "block"\ncommand = ["true"]')
    sbx.run(BIN / "safebox", "run", "true", check=False)
    lines = sbx("policy", "log", "-q").stdout.splitlines()
    assert sorted(line.split()[:4] for line in lines) == [
        [word, "default", "command", "true"] for word in ("ALLOW", "BLOCK")
    ]


@pytest.mark.parametrize("place", range(4))
def test_no_input_is_taken_after_any_word(sbx, place):
    sbx("policy", "deny", "network", "a.test")
    words = ["policy", "rm", "network", "--resource", "a.test"]
    words.insert(place, "--no-input")
    assert "--no-input was given" in sbx(*words, check=False).stderr
