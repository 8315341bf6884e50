"""`sbx policy test` and `sbx policy check --policy`, as an author of policy files uses them."""

import random

import pytest

from sbx.policy.model import NetworkRule
from sbx.policy.network.examples import matches, parse_example
from support.issuer import identity_toml

BASE = """
[[network]]
name = "code"
decision = "allow"
resources = ["**.example.com:443"]
match = ["Example.com", "https://api.example.com/v1?token=hunter2"]
not_match = ["example.com:22", "notexample.com"]

[[network]]
name = "no-deletes"
decision = "deny"
resources = ["api.example.com"]
methods = ["DELETE"]
paths = ["/v1/**"]
match = ["delete api.example.com/v1/a"]
not_match = ["api.example.com/v1/a"]

[[rules]]
id = "no_publish"
action = "block"
command = ["npm", "publish"]
match = ["npm publish --tag next"]
"""
CI = 'applies_to = "profile:ci"\n[[network]]\ndecision = "deny"\nresources = ["docs.example.com"]\n'


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "candidates"
    folder.mkdir()
    (folder / "base.toml").write_text("\ufeff" + BASE.replace("\n", "\r\n"))
    (folder / "ci.toml").write_text(CI)
    return folder


def test_every_failed_example_and_every_broken_file_is_listed(sbx, files):
    assert sbx("policy", "test", files).stdout == "Files: 2 of 2 load. Examples: 7 of 7 pass.\n"
    (files / "base.toml").write_text(BASE.replace("**.example", "*.example").replace("npm publish -", "npm pack -"))
    (files / "ci.toml").write_text(CI + 'match = ["*.example.com"]')
    done = sbx("policy", "test", files / "base.toml", files / "ci.toml", files / "gone.toml", check=False)
    assert (done.returncode, done.stdout.count("FAIL")) == (1, 4)
    assert (
        "ci.toml:5" in done.stdout and 'the rule code does not match its example "GET example.com:443/"' in done.stdout
    )
    result = sbx.json("policy", "test", files, check=False)
    assert [one["rule_id"] for one in result["examples"] if not one["passed"]] == ["code", "no_publish"]
    assert not result["ok"] and "hunter2" not in str(result)


def test_a_file_may_be_a_pipe_and_a_replay_of_nothing_says_so(sbx):
    wrong = BASE.replace("**.example", "*.example")
    assert "Examples: 6 of 7 pass" in sbx("policy", "test", "/dev/stdin", input=wrong, check=False).stdout
    assert "nothing was tried" in sbx("policy", "test", "/dev/stdin", "--replay", "1d", input=BASE).stderr


def test_a_failed_network_example_stops_a_bundle_and_shows_in_doctor(sbx, files, tmp_path):
    wrong = BASE.replace("**.example", "*.example")
    (files / "base.toml").write_text(wrong)
    sbx("org", "keygen", tmp_path / "key")
    options = ("--name", "acme", "--key", tmp_path / "key", "--out", tmp_path / "bundle")
    assert "the rule code does not match" in sbx("org", "publish", files / "base.toml", *options, check=False).stderr
    assert not (tmp_path / "bundle").exists()
    (files / "base.toml").write_text(BASE)
    assert "as it has match, not_match; upgrade" in sbx("org", "publish", files / "base.toml", *options).stderr
    sbx.write_policy("base", text=wrong)
    assert "the rule code does not match" in sbx("doctor", check=False).stdout


def test_a_check_takes_files_in_place_of_the_local_policies(sbx, files):
    def rule(*words):
        return sbx.json("policy", "check", *words, "--policy", files, check=False)["rule_name"]

    sbx.write_policy("mine", allow=["local.test"], deny=["example.com"])
    sbx.write_policy("broken", text="[[")
    assert [rule("network", host) for host in ("example.com", "local.test")] == ["code", "domain-blocked"]
    assert rule("http", "api.example.com/v1/a", "--method", "DELETE") == "no-deletes"
    assert [rule("command", text) for text in ("npm publish", "terraform destroy")] == [
        "no_publish",
        "terraform_destroy",
    ]
    assert [rule("network", "docs.example.com", *more) for more in ([], ["--profile", "ci"])] == [
        "code",
        "domain-blocked",
    ]
    misspelt = sbx("policy", "check", "network", "a.test", "--policy", files, "--profile", "cl", check=False)
    assert 'no profile is named "cl"' in misspelt.stderr


def test_an_organisation_s_files_leave_local_denies_in_force_and_local_allows_not(sbx, files):
    sbx.write_policy("mine", allow=["local.test"], deny=["www.example.com"])
    (files / "servers.toml").write_text('[api_hosts]\nkubernetes = ["k8s.example.com:443"]')

    def allowed(*words):
        return sbx.json("policy", "check", *words, "--policy", files, check=False)["allowed"]

    hosts = ("example.com", "www.example.com", "local.test")
    assert [allowed("network", host) for host in hosts] == [True, False, False]
    assert not allowed("http", "k8s.example.com/api/v1/namespaces/a", "--method", "DELETE")


def test_an_example_matches_a_deny_and_an_allow_of_the_same_hosts_alike():
    chance, hosts = random.Random(5), ["a.test", "x.a.test", "y.x.a.test", "b.test"]
    for _ in range(200):
        pattern = chance.choice(["", "*.", "**."]) + chance.choice(hosts) + chance.choice(["", ":443", ":80"])
        example = parse_example(chance.choice(["", "http://", "POST https://"]) + chance.choice(hosts))
        allow, deny = (NetworkRule("r", decision, (pattern,)) for decision in ("allow", "deny"))
        assert matches(allow, example) == matches(deny, example), (pattern, example)


def test_an_identity_is_listed_and_its_missing_profile_is_reported(sbx):
    path = sbx.write_policy("clients", text=identity_toml(keys="/keys.json", profile="nope"))
    assert "identity: 1 allow" in sbx("policy", "ls").stdout
    assert "repo:acme/*" in sbx("policy", "inspect", "clients").stdout
    for command in (["policy", "test", path], ["doctor"]):
        done = sbx(*command, check=False)
        assert done.returncode == 1 and "which no policy defines" in done.stdout
