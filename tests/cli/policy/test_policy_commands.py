import re

import pytest

from support.terminal import on_terminal, plain

pytestmark = pytest.mark.slow


def columns(text):
    return [re.split(r" {3,}", line) for line in text.splitlines()]


def test_ls_counts_resources_by_type(sbx):
    sbx("policy", "init", "deny-all")
    sbx("policy", "allow", "network", "a.example, *.b.example:443")
    sbx("policy", "deny", "network", "ads.example", "--sandbox", "build")
    assert sbx("policy", "ls", "--source", "local").stdout.splitlines() == [
        "POLICY         SOURCE   APPLIES TO      SUMMARY",
        "local-policy   local    all             network: 2 allow; filesystem read: 1 allow; filesystem write: 1 allow",
        "local-build    local    sandbox:build   network: 1 deny",
    ]


def test_ls_narrows_by_sandbox_decision_and_type(sbx):
    sbx.write_policy("everyone", allow=["a.example", "b.example"], deny=["ads.example"])
    sbx.write_policy("theirs", allow=["c.example"], text='applies_to = "sandbox:other"')
    assert columns(sbx("policy", "ls", "default", "--wide", "--type", "network", "--decision", "allow").stdout) == [
        ["POLICY", "SOURCE", "APPLIES TO", "RULE_ID", "TYPE", "DECISION", "RESOURCES"],
        ["everyone", "local", "all", "everyone-allow", "network", "allow", "a.example"],
        ["everyone", "local", "all", "everyone-allow", "network", "allow", "b.example"],
    ]
    assert sbx("policy", "ls", "--source", "org").stdout == "No policies match the selected filters\n"
    assert sbx.json("policy", "ls", "--source", "org")["rules"] == []
    assert sbx("policy", "ls", "nobody", check=False).stderr.startswith('error: no sandbox is named "nobody"\n')


def test_an_http_rule_in_ls_inspect_and_check(sbx):
    sbx("policy", "allow", "network", "api.example", "--method", "get", "--path", "/v1/**")
    (rule,) = sbx.json("policy", "ls", "--type", "http")["rules"]
    assert (rule["methods"], rule["http_targets"]) == (["GET"], [{"host": "api.example", "path": "/v1/**"}])
    assert (rule["scope"], rule["status"], rule["editable"]) == ("global", "active", True)
    (shown,) = sbx.json("policy", "inspect", rule["id"])["rules"]
    assert shown == {**rule, "remove_command": f"sbx policy rm network --id {rule['id']}"}
    assert sbx("policy", "check", "http", "https://api.example/v1/items?page=2").returncode == 0
    assert sbx("policy", "check", "http", "https://api.example/v1", "--method", "POST", check=False).returncode == 1


def test_inspect_takes_a_presets_name(sbx):
    shown = sbx("policy", "inspect", "Balanced").stdout
    assert re.search(r"(?m)^Rule ID: +default-code-hosts$", shown)
    assert "\n  github.com:443\n" in shown


def test_check_says_why_and_its_remedy_works(sbx):
    denied = sbx("policy", "check", "network", "https://API.example.com/x", check=False)
    assert denied.returncode == 1
    assert denied.stdout.splitlines() == [
        "Denied:     api.example.com:443",
        "Governance: Local policy only",
        "Context:    global",
        "Rule:       domain-blocked",
        "Reason:     default-deny",
        "Try:        sbx policy allow network api.example.com:443",
    ]
    sbx(*denied.stdout.splitlines()[-1].split()[2:])
    assert sbx.json("policy", "check", "network", "api.example.com")["allowed"] is True
    assert sbx.events() == []


def test_check_json_tells_an_explicit_deny_from_the_default(sbx):
    sbx.write_policy(deny=["ads.example"])
    explicit = sbx.json("policy", "check", "network", "ads.example:80", check=False)
    wanted = {"allowed": False, "deny_kind": "explicit", "rule": "local:test-deny", "target": "ads.example:80"}
    assert wanted.items() <= explicit.items()
    assert sbx.json("policy", "check", "network", "b.example", check=False)["deny_kind"] == "implicit"


def test_a_mount_is_judged_where_its_link_leads(sbx):
    (sbx.folder / "link").symlink_to(sbx.folder / "home" / ".ssh")
    sbx("policy", "init", "allow-all")
    sbx("policy", "deny", "filesystem", "~/.ssh", "--write")
    assert sbx("policy", "check", "filesystem", "link", check=False).returncode == 1
    assert sbx("policy", "check", "filesystem", "link", "--read").returncode == 0


def test_allow_says_when_it_is_needless_or_overruled(sbx):
    sbx.write_policy(deny=["**.example.com"])
    first = sbx("policy", "allow", "network", "https://docs.example.com/guide")
    assert re.fullmatch(
        r"Added rule \w+ to policy local-policy \(scope: global\): allow docs.example.com\n", first.stdout
    )
    assert "warning: docs.example.com is still denied by local:test-deny" in first.stderr
    assert sbx("policy", "allow", "network", "DOCS.example.com").stdout.startswith("Already covered")


def test_rm_needs_confirming_and_removes_a_preset_group(sbx):
    sbx("policy", "init", "balanced")
    remove = ("policy", "rm", "network", "--id", "default-code-hosts")
    assert sbx(*remove, check=False).stderr.endswith("  try: add -f\n")
    hint = sbx("policy", "rm", "network", "--resource", "github.com", check=False).stderr
    assert hint.endswith("--resource github.com:22,github.com:443\n")
    assert sbx(*remove, "-f").stdout.startswith(
        "Rule removed from policy local-policy: id=default-code-hosts (allow git"
    )
    assert sbx("policy", "check", "network", "github.com", check=False).returncode == 1


def test_init_runs_once_until_a_reset_which_keeps_a_backup(sbx):
    sbx("policy", "init", "allow-all")
    assert "try: sbx policy reset" in sbx("policy", "init", "deny-all", check=False).stderr
    sbx("policy", "reset", "-f")
    sbx("policy", "init", "deny-all")
    assert sbx("policy", "check", "network", "a.example", check=False).returncode == 1
    assert "default-allow-all" in next(sbx.home.glob("backups/*/local-policy.toml")).read_text()


def test_a_removed_sandbox_takes_its_rules_with_it(sbx):
    sbx("create", "build")
    sbx("policy", "allow", "network", "a.example", "--sandbox", "build")
    assert re.fullmatch(r"http://build:\w+@127.0.0.1:3128", sbx.json("env", "build")["HTTPS_PROXY"])
    assert "token" not in sbx.json("ls")["sandboxes"][0]
    sbx("rm", "build")
    assert sbx.json("policy", "ls", "--type", "network")["rules"] == []


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("policy allow network a.example,*", 1),
        ("policy allow network ,", 1),
        ("policy allow network a.example --sandbox ../x", 1),
        ("policy allow network a.example --path /v1", 2),
        ("policy check network \x1b[2J", 1),
        ("policy inspect nothing", 1),
        ("policy rm network", 2),
        ("policy log --since soon", 2),
        ("policy frobnicate", 2),
    ],
)
def test_bad_input_is_an_error_and_changes_nothing(sbx, words, status):
    done = sbx(*words.split(), check=False)
    assert (done.returncode, done.stdout, done.stderr[:7]) == (status, "", "error: ")
    assert "\x1b" not in done.stderr
    assert not list(sbx.home.glob("policies/*"))


def test_a_broken_file_is_named_and_not_overwritten(sbx):
    path = sbx.write_policy("local-policy", text="nmae = 'x'")
    for words in (("ls",), ("allow", "network", "a.example")):
        done = sbx("policy", *words, check=False)
        assert done.stderr == f'error: {path}:2: unknown key "nmae"\n  try: did you mean "name"?\n'
    assert path.read_text() == "version = 1\nnmae = 'x'"


@pytest.mark.parametrize("width", [60, 80])
def test_the_wide_listing_fits_a_terminal_with_every_resource_whole(sbx, width):
    sbx("policy", "init", "balanced")
    shown = plain(on_terminal(sbx, "policy", "ls", "--wide", "--type", "network", columns=width))
    assert max(map(len, shown.splitlines())) <= width
    assert "release-assets.githubusercontent.com:443" in shown


@pytest.mark.parametrize("allowed", [[], ["*.example.net"]], ids=["no-allow", "allow"])
def test_the_remedy_for_a_deny_opens_that_host_and_no_other(sbx, allowed):
    sbx.write_policy(allow=["other.example.net", *allowed], deny=["ads.example.net", "other.example.net"])
    remedy = sbx.json("policy", "check", "network", "ads.example.net", check=False)["remedy"]
    assert ("sbx policy allow" in remedy) == (not allowed)
    sbx.run("sh", "-c", remedy.replace(" --id", " -f --id"))
    assert sbx.json("policy", "check", "network", "ads.example.net")["allowed"]
    assert not sbx.json("policy", "check", "network", "other.example.net", check=False)["allowed"]


def test_a_files_name_does_not_make_it_a_sandboxs_policy(sbx):
    path = sbx.write_policy("sandbox-build", deny=["ads.example.net"])
    written = path.read_text()
    refused = sbx("policy", "allow", "network", "a.example", "--sandbox", "build", check=False)
    assert (refused.returncode, 'applies_to = "sandbox:build"' in refused.stderr) == (1, True)
    assert sbx("rm", "-f", "build").stdout == ""
    assert path.read_text() == written


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("policy", "deny", "network", "a.example:80,443"), "a.example:80,a.example:443"),
        (("policy", "allow", "network", "https://a.example/x?ids=1,b.example"), "give the hosts alone"),
        (("create", "build", "--source", "172.18.0.5/24"), "172.18.0.5 or 172.18.0.0/24"),
    ],
)
def test_what_could_mean_two_things_is_refused_and_stores_nothing(sbx, arguments, said):
    assert said in sbx(*arguments, check=False).stderr
    assert not list(sbx.home.rglob("*.*"))


def test_check_says_when_no_sandbox_has_the_name(sbx):
    sbx.write_policy(allow=["a.example"])
    assert 'no sandbox is named "biuld"' in sbx("policy", "check", "network", "a.example", "--sandbox", "biuld").stderr


def test_inspect_finds_a_shipped_command_rule(sbx):
    (rule,) = sbx.json("policy", "inspect", "terraform_destroy")["rules"]
    assert (rule["resource_type"], rule["decision"], rule["editable"]) == ("command", "deny", False)
