"""Kits, profiles and `sbx policy export`."""

import pty
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.authoring import export as policy_export
from sbx.authoring.kits import install as kits
from sbx.authoring.kits import spec as kits_spec
from sbx.authoring.kits.spec import SecretRequest
from sbx.credentials import index as secrets
from sbx.policy.errors import SbxError
from sbx.policy.model import CommandRule, NetworkRule, Policy
from sbx.store import sandboxes
from sbx.store.policies import packs
from sbx.store.policies.parse import parse_policy
from sbx.store.policies.render import policy_text
from support.programs import BIN
from support.teams import Admin, policy_toml

pytestmark = pytest.mark.slow

KITS = Path(__file__).parent / "samples"
RULES = (
    NetworkRule("", "allow", ("api.example.test:443", "*.cdn.example.test")),
    NetworkRule("", "deny", ("ads.cdn.example.test",)),
)
READ_DOCS = NetworkRule("", "allow", ("docs.example.test",), "", ("GET",), ("/v1/**",))
WISH = SecretRequest("notes", ("api.example.test",), ("x-notes-key",), "NOTES_KEY")


def load(folder, text, **arguments):
    (folder / "spec.yaml").write_bytes(text.encode())
    return kits_spec.load(str(folder), arguments)


def runtime(lists, version=2):
    capability = f"{{type: com.docker.sandbox/network-policy@{version}, config: {{runtime: {lists}}}}}"
    return f"schemaVersion: 3\ncapabilities:\n  - {capability}\n"


def allowed(sbx, target, sandbox):
    return sbx("policy", "check", "network", target, "--sandbox", sandbox, check=False).returncode == 0


@pytest.mark.parametrize(
    ("folder", "name", "more", "skipped"),
    [
        ("one", "notes", (), ("commands",)),
        ("two", "notes", (), ("setup",)),
        ("three", "three", (READ_DOCS,), ("hosts of the install phase", "volume@1")),
    ],
)
def test_each_schema(folder, name, more, skipped):
    kit = kits_spec.load(str(KITS / folder), {})
    assert (kit.name, set(kit.network), kit.secret_requests, kit.skipped) == (name, {*RULES, *more}, (WISH,), skipped)


def test_caps_is_read_beside_permissions(tmp_path):
    kit = load(
        tmp_path,
        """
schemaVersion: "2"
caps: {network: {allow: [a.test], deny: [b.test]}}
permissions: {network: {deny: [c.test]}}
args: {deny: {default: x}}
environment: {variables: {DENY_LIST: x}}
volumes: [{path: /data, type: block}]
""",
    )
    assert [(rule.decision, *rule.resources) for rule in kit.network] == [
        ("allow", "a.test"),
        ("deny", "b.test", "c.test"),
    ]
    assert kit.skipped == ("environment", "volumes")


def test_a_second_kit_file_in_the_folder_is_named(tmp_path):
    (tmp_path / "kit.yaml").write_text("schemaVersion: 3")
    assert "spec.yaml, which needs a --kit" in load(tmp_path, runtime("{deny: [a.test]}")).skipped[0]


def test_the_denies_of_the_install_phase_are_named(tmp_path):
    kit = load(tmp_path, runtime("{deny: [a.test]}").replace("runtime", "install"))
    assert kit.network == () and "only while it installs (a.test)" in kit.skipped[-1]


@pytest.mark.parametrize(
    "line",
    [
        "extends: notes",
        "mixins: [../notes/]",
        "mixins: ['git+https://example.test/kits.git#ref=v1&dir=notes']",
        "kits: [{ref: 'example.test:5000/me/sbx-kit-notes:1.0'}]",
    ],
)
def test_a_kit_that_is_taken_in_must_be_given(tmp_path, line):
    load(tmp_path, f"schemaVersion: 2\nname: ours\n{line}")
    with pytest.raises(SbxError, match='the kit "notes", which was not given'):
        kits.load_all([tmp_path], [])
    assert [kit.name for kit in kits.load_all([tmp_path, KITS / "one"], [])] == ["ours", "notes"]


@pytest.mark.parametrize("line", ["secrets: [NOTES_KEY]", "environment: {proxyManaged: [NOTES_KEY]}"])
def test_the_older_ways_to_name_a_variable(tmp_path, line):
    (request,) = load(tmp_path, f"schemaVersion: 1\negress: {{a.test: notes}}\n{line}").secret_requests
    assert request == SecretRequest("notes", ("a.test",), (), "NOTES_KEY")


def test_what_a_kit_will_not_get_is_said(sbx, tmp_path):
    nameless = [f"{{service: {name}, apiKey: {{inject: [{{domain: a.test}}]}}}}" for name in ("notes", "github")]
    hostless = "{service: mail, apiKey: {name: MAIL_KEY}}"
    load(tmp_path, f"schemaVersion: 2\nextends: claude\ncredentials: [{', '.join(nameless)}, {hostless}]")
    said = sbx("create", "build", "--kit", tmp_path, "--kit-secret", "notes=a.test").stderr
    assert said.count("names no variable") == 1 and "--env VARIABLE=sbx-proxy-managed-notes-key" in said
    assert "the mail credential (it names no host)" in said and "builds on Docker's claude agent" in said


def test_a_kit_as_people_save_and_type_it(tmp_path):
    text = (
        (KITS / "one" / "spec.yaml").read_text().replace("- api.example.test:443", "- https://API.Example.test:443/ ")
    )
    assert load(tmp_path, "\ufeff---\n" + text.replace('"1"', "1").replace("\n", "\r\n")).network == RULES


def test_the_spellings_that_only_kits_have(tmp_path):
    kit = load(tmp_path, runtime('{allow: ["*", "*:443", "a.test:*", localhost, "169.254.169.254", "10.0.0.0/8"]}'))
    assert kit.network[0].resources == ("**", "**:443", "a.test", "localhost", "169.254.169.254", "10.0.0.0/8")
    assert kits.sweeping_allows(kit) == ["**", "**:443", "localhost", "169.254.169.254"]


def test_wildcards_that_fit_strangers_hosts_are_warned_of_and_get_no_secret(sbx, tmp_path):
    kit = load(tmp_path, runtime('{allow: ["**.com", "*.*", "*.s3.amazonaws.com", "**.example.com", "a.github.io"]}'))
    assert kits.sweeping_allows(kit) == ["**.com", "*.*", "*.s3.amazonaws.com"]
    load(tmp_path, "schemaVersion: 2\ncredentials: [{service: notes, apiKey: {inject: [{domain: '*.azure.com'}]}}]")
    created = sbx("create", "build", "--kit", tmp_path, "--kit-secret", "notes=*.azure.com", check=False)
    assert (created.returncode, '"*.azure.com" is too wide for a secret' in created.stderr) == (1, True)


def test_anchors_merges_and_arguments(tmp_path):
    text = """
schemaVersion: "2"
args: {region: {required: true, enum: [eu, us]}, extra: {default: ""}}
shared: &shared {deny: [ads.test]}
permissions: {network: {<<: *shared, allow: ["${{kit.args.region}}.api.test", "${{ kit.args.extra }}"]}}
"""
    assert [rule.resources for rule in load(tmp_path, text, region="eu").network] == [("eu.api.test",), ("ads.test",)]
    with pytest.raises(SbxError, match=r'spec\.yaml:5: the argument "region" has no value'):
        load(tmp_path, text)
    with pytest.raises(SbxError, match='cannot be "mars"'):
        load(tmp_path, text, region="mars")


LAUGHS = "schemaVersion: 2\nm0: &m0 {allow: []}\n" + "".join(
    f"m{n + 1}: &m{n + 1} {{<<: [{', '.join([f'*m{n}'] * 9)}]}}\n" for n in range(20)
)
MISTAKES = {
    "empty": ("", "not a kit"),
    "a list": ("- a.test", "must be a mapping"),
    "schema": ("schemaVersion: 4", 'schema "4" is not supported'),
    "tab": ("schemaVersion: 1\nnetwork:\n\tallowedDomains: []", ":3: not valid YAML"),
    "unquoted star": ("schemaVersion: 1\nnetwork:\n  allowedDomains:\n    - *.a.test", ":4: not valid YAML"),
    "misspelt deny": ("schemaVersion: 1\nnetwork:\n  deniedDomain: [a.test]", ':3: unknown key "deniedDomain"'),
    "misspelt part": ("schemaVersion: 2\npermisions:\n  network: {deny: [a.test]}", ":2: .* may hold denies"),
    "misplaced deny": ("schemaVersion: 2\npermissions:\n  network:\n  deny: [a.test]", ":4: .* may hold denies"),
    "outdented deny": ("schemaVersion: 1\nnetwork:\ndeniedDomains: [a.test]", ":3: .* may hold denies"),
    "misspelt caps": ("schemaVersion: 2\ncap: {network: {deny: [a.test]}}", "may hold denies"),
    "deny beside caps' network": ("schemaVersion: 2\ncaps: {denied: [a.test]}", "may hold denies"),
    "indented too far": ("schemaVersion: 2\nsandbox:\n  network:\n    deny: [a.test]", ":3: .* may hold denies"),
    "another name": ("schemaVersion: 2\nsecurity: {blockedHosts: [a.test]}", "may hold denies"),
    "unknown list of hosts": ("schemaVersion: 2\noutbound: {never: [a.test]}", "lists hosts"),
    "deny as a value": ("schemaVersion: 2\nrules: [{host: a.test, action: deny}]", "may hold denies"),
    **{
        text: (f"schemaVersion: 2\n{text}", ":2: .* may hold denies")
        for text in (
            "sandbox: {egress: {deny: [bad.test]}}",
            "sandbox: {egress: {hosts: [bad.test]}}",
            "security: {egress: {deniedDomains: [bad.test]}}",
            "security: {refuse: bad.test}",
            "environment: {variables: {A: b, permissions: {network: {deny: [bad.test]}}}}",
            "environment: {variables: {deny: [bad.test]}}",
            "environment: {variables: {deny: bad.test}}",
            "args: {network: {deny: [bad.test]}}",
            "setup: {install: [{env: {deny: [bad.test]}}]}",
            "credentials: {sources: {notes: {deny: [bad.test]}}}",
            "network: {serviceAuth: {deniedDomains: [bad.test]}}",
            "rules: [{host: bad.test, type: deny}]",
            "rules: {bad.test: deny}",
            "rules: {bad.test: false}",
            "settings: {bad.test: Blocked}",
            "settings: {rules: [{host: bad.test, action: Denied}]}",
            "settings: {rules: [{to: [bad.test], kind: REJECT}]}",
            "settings: {rules: [{host: bad.test, allow: false}]}",
            "settings: {rules: [deny bad.test]}",
            'reject: ["https://bad.test"]',
            'outside: ["https://bad.test/x"]',
            "egress: {deny: bad.test}",
            "egress: {deny: [bad.test]}",
            "egress: {bad.test: deny}",
            "network: {serviceDomains: {deniedDomains: bad.test}}",
        )
    },
    "alias loop": ("schemaVersion: 2\nsetup: &a [*a]", "nested deeper"),
    "denied paths": ("schemaVersion: 2\npermissions: {filesystem: {deny: [/etc]}}", "may hold denies"),
    "beside its config": (runtime("{}").replace("config:", "runtime: {deny: [a.test]}, config:"), "may hold denies"),
    "another capability": ("schemaVersion: 3\ncapabilities: [{type: x/dns@1, config: {deny: [a]}}]", "may hold denies"),
    "a stranger's capability": (
        "schemaVersion: 3\ncapabilities: [{type: x/y@1, config: {to: [a.test]}}]",
        "lists hosts",
    ),
    "hosts file": (runtime("{deny: ['0.0.0.0 a.test']}"), "line of a hosts file"),
    "misspelt type": (runtime("{deny: [a.test]}").replace("-policy", "_policy"), "may hold denies"),
    "pasted space": ("schemaVersion: 1\nkind:\xa0mixin\nname: a", ":2: a no-break space"),
    "pasted indent": ("schemaVersion: 1\nnetwork:\n\xa0\xa0deniedDomains: [a.test]", ":3: a no-break space"),
    "case": ("schemaVersion: 1\nNetwork: {}", ':2: unknown key "Network"'),
    "twice": ("schemaVersion: 1\nnetwork: {}\nnetwork: {}", ":3: the key .* is given twice"),
    "not a list": (runtime("{deny: a.test}"), '"deny" must be a list'),
    "bad host": (runtime("{allow: ['a b']}"), ":3: .* holds a space"),
    "misspelt bound": (runtime("{allow: [{hosts: [a.test], method: [GET]}]}"), 'unknown key "method"'),
    "empty bound": (runtime("{allow: [{hosts: [a.test], methods: []}]}"), '"methods" is empty'),
    "paths alone": (runtime("{allow: [{hosts: [a.test], paths: [/a]}]}"), 'needs "methods"'),
    "newer policy": (runtime("{}", 3), "may hold denies"),
    "undeclared": (runtime("{deny: ['${{ kit.args.x }}']}"), "not one of the kit's arguments"),
    "nested": ("schemaVersion: 1\nx: " + "[" * 100_000, "nested deeper"),
    "large": ("#" * 300_000, "limit of 256 KiB"),
    "alias bomb": (LAUGHS + "permissions: {network: *m20}", "more than the limit"),
    "merge loop": ("schemaVersion: 1\nnetwork: &a {<<: *a}", "merged deeper"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(tmp_path, mistake):
    text, cause = MISTAKES[mistake]
    with pytest.raises(SbxError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "environment: {variables: {DENY_HOSTS: a.test, MODE: deny, HOST: a.test, npm_config_blocked: 'true'}}",
        "args: {mode: {default: deny, enum: [allow, deny]}, blockedHost: {default: a.test}}",
        "egress: {blocked.example.test: notes, localhost: notes}",
        "credentials: {sources: {denyhosts: {env: [DENYHOSTS_KEY]}}}",
        "setup: {install: [{command: [cargo, deny, check], env: {POLICY: deny}}, {command: 'curl https://a.test'}]}",
        "setup: {files: [{path: settings.json, content: '{deny: [a.test]}'}]}",
        "volumes: [{path: /data/a.img, name: a.img, type: block}]",
        "security: {capabilities: {drop: [ALL]}, rejectUnauthorized: false}",
        "sandbox: {image: registry.test/a:1, entrypoint: {run: [node, main.js], args: [--url, 'https://a.test']}}",
        "homepage: https://a.test\ntested: [1.2.3]",
    ],
)
def test_an_ordinary_part_is_not_taken_for_a_deny(tmp_path, text):
    kit = load(tmp_path, f"schemaVersion: 2\npermissions: {{network: {{deny: [ads.test]}}}}\n{text}")
    assert [rule.resources for rule in kit.network] == [("ads.test",)]


def test_a_kit_is_a_policy_of_one_sandbox(sbx, state, tmp_path):
    created = sbx("create", "build", "--kit", KITS / "two", "--kit-arg", "api=eu.example.test")
    assert "skipped setup" in created.stderr and "--kit-secret notes=eu.example.test" in created.stderr
    row = sbx("policy", "ls", "build", "--source", "kit").stdout.splitlines()[1]
    assert " ".join(row.split()) == "notes kit sandbox:build network: 2 allow, 1 deny"
    assert allowed(sbx, "eu.example.test", "build") and not allowed(sbx, "eu.example.test", "default")
    assert secrets.load().bindings == ()

    admin = Admin(tmp_path / "admin")
    admin.publish(allow=["*.cdn.example.test"])
    sbx("org", "join", admin.bundle, "--key", admin.key)
    verdicts = [allowed(sbx, f"{name}.example.test", "build") for name in ("eu", "img.cdn", "ads.cdn")]
    assert verdicts == [False, True, False]
    sbx("rm", "build")
    assert sbx.json("policy", "ls", "--source", "kit", "--include-inactive")["rules"] == []


def test_a_secret_goes_only_to_the_agreed_host(sbx, state, tmp_path, tls_origin, authority):
    injections = ", ".join(f"{{domain: {name}.example.test, header: X-Notes-Key}}" for name in ("api", "other"))
    credential = f"credentials: [{{service: notes, apiKey: {{name: NOTES_KEY, inject: [{injections}]}}}}]"
    load(
        tmp_path, f"schemaVersion: 2\npermissions: {{network: {{allow: ['*.example.test', localhost]}}}}\n{credential}"
    )
    sbx("create", "build", "--kit", tmp_path, "--kit-secret", "notes=api.example.test")
    sbx("secret", "set", "notes", input="the-real-notes-key")
    sbx.start("--upstream-ca", authority.file)
    variables = sbx.json("env", "build")
    for name, roots in (("api", variables["CURL_CA_BUNDLE"]), ("other", authority.file)):
        request = ("-H", f"X-Notes-Key: {variables['NOTES_KEY']}", tls_origin.url(host=f"{name}.example.test"))
        sbx.curl("--cacert", roots, *request, proxy=variables["HTTPS_PROXY"], check=True)
    assert [seen.headers["X-Notes-Key"] for seen in tls_origin.requests] == [
        "the-real-notes-key",
        variables["NOTES_KEY"],
    ]


def test_consent_is_exact():
    assert kits.agreed([WISH._replace(hosts=("a.test:443", "b.test"))], [" Notes = A.test "])[0].hosts == (
        "a.test:443",
    )
    for consent in ("notes=elsewhere.test", "github=api.example.test", "notes"):
        with pytest.raises(SbxError):
            kits.agreed([WISH], [consent])
    with pytest.raises(SbxError, match="too wide"):
        kits.agreed([WISH._replace(hosts=("*.com",))], ["notes=*.com"])
    usual = SecretRequest("github", ("api.github.com:443",), ("authorization",), "GH_TOKEN")
    assert not kits.needs_consent(usual)
    assert kits.needs_consent(usual._replace(hosts=("api.github.com", "evil.test")))
    assert kits.needs_consent(usual._replace(headers=("x-echoed",)))


@pytest.mark.parametrize(("reply", "bound"), [("y", [WISH.hosts]), ("", [])])
def test_a_terminal_asks_for_consent(sbx, state, reply, bound):
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(f"{reply}\n".encode())
        command = [BIN / "sbx", "create", "build", "--kit", KITS / "one"]
        done = subprocess.run(command, env=sbx.env, stdin=terminal, capture_output=True, text=True, check=True)
    assert "your notes secret to api.example.test (header: x-notes-key; variable: NOTES_KEY). Agree?" in done.stderr
    assert [binding.hosts for binding in secrets.load().bindings] == bound


def test_a_failed_create_leaves_nothing(sbx, state):
    for flags, cause in (
        (("--kit", KITS / "one", "--kit", "missing"), "no such kit"),
        (("--kit", KITS / "one", "--kit", KITS / "two"), 'two different kits are named "notes"'),
        (("--kit", KITS / "one", "--kit-arg", "x=1"), 'no kit has an argument named "x"'),
        (("--profile", "strict"), 'no profile is named "strict"'),
    ):
        assert cause in sbx("create", "build", *flags, check=False).stderr
    assert sandboxes.load_all() == [] and not (state / "kits").exists()


def test_profiles_come_from_the_org_or_a_local_file(sbx, tmp_path):
    admin = Admin(tmp_path / "admin")
    admin.publish(policy_toml(allow=["a.test"]), policy_toml("data", allow=["db.test"], applies_to="profile:data"))
    sbx("org", "join", admin.bundle, "--key", admin.key)
    sbx.write_policy("tight", deny=["a.test"], text='applies_to = "profile:strict"')
    assert sbx.json("policy", "profile", "ls") == {"profiles": ["data", "strict"], "policy_rules_unavailable": False}
    sbx("create", "one", "--profile", "data")
    sbx("create", "two", "--profile", "strict")
    assert [allowed(sbx, host, name) for name in ("one", "two") for host in ("a.test", "db.test")] == [1, 1, 0, 0]
    assert "profile:data" in (listed := sbx("policy", "ls", "one").stdout) and "profile:strict" not in listed


def test_export_gives_the_rules_back(sbx, tmp_path):
    sbx.write_policy(allow=["shared.test"], text='[[filesystem]]\ndecision = "deny"\nresources = ["**/.env"]')
    sbx.write_policy("theirs", allow=["theirs.test"], text='applies_to = "sandbox:other"')
    sbx("create", "build", "--kit", KITS / "three")
    policy = parse_policy(sbx("policy", "export", "build", "--profile", "web").stdout, "web.toml")
    assert policy.scope == "profile:web" and policy.filesystem[0].resources == ("**/.env",)
    assert {rule._replace(id="") for rule in policy.network} == {
        *RULES,
        READ_DOCS,
        NetworkRule("", "allow", ("shared.test",)),
    }
    assert set(load(tmp_path, sbx("policy", "export", "build", "--format", "kit", "--own").stdout).network) == {
        *RULES,
        READ_DOCS,
    }


def test_command_rules_survive_being_written():
    own = CommandRule("own", "ask", ("tool", 'say "hi"'), also=(("tool", "x"),), usual_operands=0)
    shipped = (rule._replace(shipped=False) for pack in packs.all_packs() for rule in pack.commands)
    rules = (own._replace(when=(("aws_profile", ("prod*",)),)), *shipped)
    assert parse_policy(policy_text(Policy("all", commands=rules)), "all.toml").commands == rules


def test_any_exported_kit_reads_back(tmp_path):
    hosts = ["**", "*.a.test", "**.b.test:443", "[2001:db8::1]:22", "10.0.0.0/8", "no", "null", "api[!1].c.test", "1e3"]

    @given(st.lists(st.sampled_from(hosts), min_size=1, unique=True), st.sampled_from(["allow", "deny"]))
    def check(resources, decision):
        rules = (NetworkRule("", decision, tuple(resources)),)
        assert load(tmp_path, policy_export.kit_text(Policy("exported", network=rules))).network == rules

    check()


def test_a_second_document_is_refused_by_name(tmp_path):
    with pytest.raises(SbxError, match=r"spec\.yaml:2: a second YAML document"):
        load(tmp_path, "schemaVersion: 2\n---\ncaps: {network: {deny: [a.test]}}\n")
