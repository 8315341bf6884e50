"""An organisation's rules on API calls hold whatever the machine's settings say, or it is told that they may not."""

import pytest

from sbx.apis import org_hosts
from sbx.policy.engine import Engine
from sbx.policy.errors import SbxError
from sbx.policy.model import Governance, error_refusal
from sbx.store.policies.parse import parse_policy
from sbx.store.settings import Settings
from support.teams import Admin, policy_toml

SERVERS, ENDPOINTS = "wire.kubernetes_servers", "wire.aws_endpoints"
RULE = '[[rules]]\nid = "keep"\naction = "block"\n'
BY_API = RULE + 'command = ["deploy"]\napi = ["kubernetes:DELETE"]\n'
NAMED = '[api_hosts]\nkubernetes = ["K8s.test:6443"]\n'
DELETE = ("policy", "check", "http", "https://k8s.test:6443/api/v1/namespaces/a", "--method", "DELETE")


def join(sbx, tmp_path, text, allow=("k8s.test",)):
    admin = Admin(tmp_path / "admin")
    admin.publish(policy_toml(allow=allow, text=text))
    sbx("org", "join", admin.bundle, "--key", admin.key)
    return admin


def change(text, before, after, setting=SERVERS):
    engine = Engine([parse_policy(text, "base.toml", "org")], governance=Governance("acme"))
    org_hosts.refuse_dropped_hosts(engine, *(Settings(api_hosts={setting: hosts}) for hosts in (before, after)))


def test_a_server_that_the_organisation_names_needs_no_setting(sbx, tmp_path):
    sbx("settings", "set", SERVERS, "k8s.test:6443")
    join(sbx, tmp_path, NAMED + BY_API)
    sbx("settings", "unset", SERVERS)
    done = sbx(*DELETE, check=False)
    assert done.returncode == 1 and "keep" in done.stdout
    assert sbx("settings", "ls").stderr == f"note: acme adds k8s.test:6443 to {SERVERS}\n"


def test_the_proxy_stops_a_call_to_a_server_that_the_organisation_names(sbx, tmp_path, tls_origin, authority):
    join(sbx, tmp_path, f'[api_hosts]\nkubernetes = ["localhost:{tls_origin.port}"]\n{BY_API}', ["localhost"])
    sbx.start("--upstream-ca", authority.file)
    request = ("--cacert", sbx.json("env")["SSL_CERT_FILE"], tls_origin.url(host="localhost"))
    assert "blocked by sbx rule keep" in sbx.curl("-X", "DELETE", *request).stdout
    assert sbx.curl(*request).stdout == "hello"
    assert [one.method for one in tls_origin.requests] == ["GET"]


def test_a_registered_server_stays_while_a_rule_depends_on_it(sbx, tmp_path):
    sbx("settings", "set", SERVERS, "k8s.test:6443")
    join(sbx, tmp_path, BY_API)
    for command in (("unset", SERVERS), ("set", SERVERS, "other.test")):
        done = sbx("settings", *command, check=False)
        assert done.returncode == 1 and "k8s.test:6443 must stay" in done.stderr
    assert sbx(*DELETE, check=False).returncode == 1


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        (BY_API, SERVERS),
        (BY_API.replace("block", "ask"), SERVERS),
        (RULE + 'command = ["kubectl", "delete"]', SERVERS),
        (RULE + 'command = ["aws", "ec2", "stop-instances"]', ENDPOINTS),
        (RULE + 'command = ["deploy"]\napi = ["aws:cloudfront:Update*"]', ENDPOINTS),
    ],
)
def test_any_rule_that_reaches_the_wire_keeps_its_own_family_s_hosts(text, setting):
    with pytest.raises(SbxError, match="the rule keep of acme"):
        change(text, ("a.test",), (), setting)
    change(text, ("a.test",), (), ENDPOINTS if setting == SERVERS else SERVERS)


def test_a_list_may_grow_but_not_narrow():
    for after in (("a.test",), ("*.test",), ("b.test", "a.test:1")):
        change(BY_API, ("a.test:1",), after)
    for before in ("a.test", "*.test:1", "10.0.0.0/8"):
        with pytest.raises(SbxError, match="must stay"):
            change(BY_API, (before,), ("a.test:1", "10.0.0.0"))
    change(BY_API.replace("block", "allow"), ("a.test",), ())


def test_no_host_is_dropped_while_the_organisation_s_rules_are_unknown():
    engine = Engine([], governance=Governance("acme"), refusal=error_refusal("governance-unresolved", "no bundle"))
    with pytest.raises(SbxError, match="must stay"):
        org_hosts.refuse_dropped_hosts(engine, Settings(api_hosts={SERVERS: ("a.test",)}), Settings())


@pytest.mark.parametrize("named", ["", NAMED])
def test_publishing_says_when_a_rule_depends_on_local_settings(sbx, tmp_path, named):
    admin, file = Admin(tmp_path / "admin"), tmp_path / "base.toml"
    file.write_text(named + BY_API)
    done = sbx("org", "publish", file, "--name", "acme", "--key", admin.key_file, "--out", admin.bundle)
    assert ("warning: the organisation's rule keep" in done.stderr) == (not named)


def test_a_host_that_only_the_machine_lists_is_a_gap():
    settings = Settings(api_hosts={SERVERS: ("k8s.test:6443", "own.test")})
    (gap,) = org_hosts.gaps([parse_policy(NAMED + BY_API, "base.toml", "org")], settings)
    assert gap.serious and "calls to own.test only while" in gap.sentence


@pytest.mark.parametrize(
    ("text", "source", "cause"),
    [
        (NAMED, "local", ":1: .* only in a policy that an organisation publishes"),
        ('applies_to = "profile:a"\n' + NAMED, "org", "every sandbox"),
        (NAMED.replace("kubernetes", "k8s"), "org", ':2: unknown key "k8s"'),
        (NAMED.replace("K8s.test:6443", "https://a.test/one"), "org", "only a whole host"),
        ('api_hosts = ["a.test"]', "org", "must be a table"),
    ],
)
def test_a_mistake_in_api_hosts_is_named(text, source, cause):
    with pytest.raises(SbxError, match=cause):
        parse_policy(text, "base.toml", source)
