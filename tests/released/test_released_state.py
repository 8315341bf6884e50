"""All that the release stored opens whole, means what it meant, and can be built on."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from released.comparing import differences
from released.recording import private_key_file, read_json

from support.aws_origin import is_verified
from support.runs import need_sandboxes
from support.waiting import eventually

pytestmark = pytest.mark.slow

PARTS = ("local", "enrolled")


def free_keys(question):
    """The keys of an answer whose text may differ from the release's."""
    if question.startswith("sbx policy log"):
        # The time of asking. All else was stored, the messages too.
        return ["updated_at"]
    return ["remedy", "detail", "reason"]


def assert_same_answer(machine, recording, question, part="local"):
    released = recording.json(f"{part}.answers.json")[question]
    assert list(differences(released, machine.answer(question), free_keys(question))) == []


def released_json(recording, question):
    return recording.json("local.answers.json")[question]["json"]


@pytest.mark.parametrize(
    ("part", "question"), [(part, question) for part in PARTS for question in read_json(f"{part}.answers.json")]
)
def test_the_answer_is_the_releases(machine, recording, part, question):
    if part == "enrolled":
        recording.restore(part)
    assert_same_answer(machine, recording, question, part)


def test_every_kind_of_secret_is_injected_under_the_old_ca(machine, recording):
    old = recording.json("release.json")["variables"]
    certificate = (machine.home / "ca/ca.pem").read_bytes()
    machine.start_service()
    origin = machine.tls_origin

    def received(sandbox, host, header, value):
        assert machine.fetch(sandbox, origin.url(host=f"{host}.origin.test"), "-H", f"{header}: {value}") == 200
        return origin.requests[-1].headers[header]

    assert received("build", "github", "Authorization", f"token {old['GH_TOKEN']}") == "token example-in-keyring"
    assert received("build", "custom", "X-Key", old["CUSTOM_KEY"]) == "example-in-file"
    assert received("review", "custom", "X-Key", old["CUSTOM_KEY"]) == "example-for-review"
    assert received("build", "command", "Authorization", old["COMMAND_KEY"]) == "example-from-command"
    assert received("build", "notes", "X-Notes-Key", old["NOTES_KEY"]) == "example-for-kit"
    # A secret still goes to its own hosts and headers only.
    assert received("build", "custom", "X-Other", old["CUSTOM_KEY"]) == old["CUSTOM_KEY"]
    assert received("build", "github", "X-Key", old["CUSTOM_KEY"]) == old["CUSTOM_KEY"]

    assert machine.call_ec2("build", "DescribeInstances") == 200
    call = origin.requests[-1]
    assert is_verified(call.method, call.target, {k.lower(): v for k, v in call.headers.items()}, call.body)
    assert (machine.home / "ca/ca.pem").read_bytes() == certificate
    assert "example-" not in machine.output() + json.dumps(machine.events())


def test_old_tokens_and_sources_identify_their_sandboxes(machine, recording):
    machine.start_service()
    url = machine.origin.url(host="build.test")

    def login(name, token):
        return f"http://{name}:{token}@127.0.0.1:{machine.port}"

    assert machine.fetch("build", url, proxy=login("build", recording.token("build"))) == 200
    assert machine.fetch("review", url, proxy=login("review", recording.token("review"))) == 403
    assert machine.fetch("trial", url, proxy=login("trial", recording.token("trial"))) == 200
    assert machine.fetch("build", url, proxy=login("build", recording.token("trial"))) == 407
    assert machine.fetch("review", url, "--interface", "127.0.0.9", proxy=machine.proxy) == 403
    assert len(machine.origin.requests) == 2
    machine.stop()
    assert [(event["sandbox_id"], event["verdict"]) for event in machine.events()[-5:]] == [
        ("build", "allow"),
        ("review", "deny"),
        ("trial", "allow"),
        ("<unknown>", "deny"),
        ("review", "deny"),
    ]


def test_an_old_sandbox_runs_with_its_workspaces_and_rules(machine, recording):
    need_sandboxes()
    machine.start_service()
    app = machine.folder / "home/src/app"
    script = f"cat ../vendor/README; touch made ../vendor/made; curl -sS {machine.origin.url(host='build.test')}"
    done = machine("run", "--name", "build", "--", "sh", "-c", script, cwd=app)
    assert done.stdout == "A read-only workspace.\nhello"
    assert (app / "made").exists() and not (app / "../vendor/made").exists()


def test_old_approvals_of_hosts_and_requests_are_redeemed(machine, recording):
    machine.start_service()

    def twice(sandbox, host, path="/", *options):
        return [machine.fetch(sandbox, machine.origin.url(path, host), *options) for _ in range(2)]

    assert twice("review", "once.test") == twice("review", "timed.test") == [403, 403]
    assert twice("build", "once.test") == [200, 403]
    assert twice("build", "timed.test") == twice("build", "always.test") == [200, 200]
    assert twice("build", "bounded.test", "/files", "-X", "PROPFIND") == [200, 200]
    assert twice("build", "bounded.test", "/other", "-X", "PROPFIND") == [403, 403]
    assert len(machine.origin.requests) == 7


def test_old_approvals_of_commands_are_redeemed(machine, recording):
    ran, refused = (0, True), (1, False)
    assert machine.shim("helm upgrade once", "review") == refused
    assert [machine.shim("helm upgrade once") for _ in range(2)] == [ran, refused]
    assert [machine.shim(f"helm upgrade {name}") for name in ("timed", "standing") * 2] == [ran] * 4
    assert machine.shim("helm upgrade waiting") == refused


def test_the_pass_that_an_old_hook_left_is_for_one_run_of_the_shim(machine, recording):
    command = "aws ec2 stop-instances"
    assert machine.hook("codex", command)["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert [machine.shim(command) for _ in range(2)] == [(0, True), (1, False)]


def test_the_api_calls_of_an_approved_command_pass(machine, recording):
    machine.start_service()
    assert machine.call_ec2("review", "StopInstances") == 403
    assert machine.call_ec2("build", "TerminateInstances") == 403
    assert [machine.call_ec2("build", "StopInstances") for _ in range(2)] == [200, 200]
    assert len(machine.tls_origin.requests) == 2


def test_old_requests_are_answered_and_old_approvals_withdrawn_by_their_ids(machine, recording, api):
    for request in released_json(recording, "sbx policy approval ls")["approvals"]:
        machine("policy", "approval", "respond", request["id"], "--always")
    assert machine.json("policy", "approval", "ls")["approvals"] == []
    assert api.check_host("waiting.test", sandbox="build").allowed
    granted = released_json(recording, "sbx policy approval ls --granted")["approvals"]
    (timed,) = (one["id"] for one in granted if one["title"] == "helm upgrade timed")
    machine("policy", "approval", "rm", timed)
    left = {one["id"] for one in machine.json("policy", "approval", "ls", "--granted")["approvals"]}
    assert {one["id"] for one in granted} - left == {timed, f"{timed}-api"}
    assert machine.shim("helm upgrade waiting") == (0, True)
    assert machine.shim("helm upgrade timed") == (1, False)


def test_the_export_resumes_at_the_cursor(machine, recording):
    released = recording.json("release.json")
    stored = released_json(recording, "sbx policy log --events")
    machine.start_service()
    machine.fetch("build", machine.tls_origin.url(host="custom.origin.test"))
    machine.fetch("build", "https://denied.origin.test/")
    wanted = range(released["exported_events"] + 1, len(stored) + 3)
    records = machine.collector.records
    eventually(lambda: len(machine.collector.unique()) >= len(wanted), 60)
    uids = [record["log.record.uid"] for record in machine.collector.unique()]
    assert uids == [f"{released['log_id']}-{number}" for number in wanted]
    assert records[0]["sbx.resource"] == stored[released["exported_events"]]["host"]
    # The SDK's own attributes are not ours to promise.
    ours = {name for name in released["otlp_attributes"] if not name.startswith(("telemetry.", "service.instance."))}
    assert ours - {name for record in records for name in record} == set()


def test_the_old_enrolment_takes_a_newer_bundle_and_refuses_an_older(machine, recording, api):
    recording.restore("enrolled")
    served, newer = machine.folder / "site/acme.bundle", machine.folder / "site/newer.bundle"
    older = served.read_bytes()
    newer.replace(served)
    machine("policy", "refresh")
    served.write_bytes(older)
    assert machine("policy", "refresh", check=False).returncode == 1
    assert api.check_host("newer.example.test").allowed and not api.check_host("org.example.test").allowed
    machine("org", "leave")
    assert_same_answer(machine, recording, "sbx policy ls --include-inactive")


def test_a_signing_key_in_the_releases_form_still_publishes(machine, api):
    key = Ed25519PrivateKey.generate()
    (machine.folder / "acme.key").touch(0o600)
    (machine.folder / "acme.key").write_bytes(private_key_file(key))
    (machine.folder / "base.toml").write_text('version = 1\n[[network]]\ndecision = "allow"\nresources = ["a.test"]\n')
    machine("org", "publish", "base.toml", "--name", "acme", "--key", "acme.key", "--out", "acme.bundle")
    public = f"ed25519:{key.public_key().public_bytes_raw().hex()}"
    machine("org", "join", machine.folder / "acme.bundle", "--key", public)
    assert api.check_host("a.test").source == "org"


def test_new_writes_lose_nothing(machine, recording):
    machine("policy", "allow", "network", "new.test")
    machine("policy", "deny", "command", "helm uninstall", "--sandbox", "build")
    machine("secret", "set-custom", "--host", "new.test", "--env", "NEW_KEY", input="example-new")
    machine("create", "new")
    machine("policy", "audit", "review", "on")
    machine("policy", "audit", "review", "off")
    machine("settings", "set", "wire.decrypt", "never")
    machine("settings", "set", "wire.decrypt", "always")
    machine.shim("helm upgrade new")
    new_request = machine.json("policy", "approval", "ls")["approvals"][0]
    machine("policy", "approval", "respond", new_request["id"], "--once")
    machine.start_service()
    assert machine.fetch("build", "https://denied.origin.test/") == 403
    machine.stop()

    def assert_kept(question, key, added):
        old, new = released_json(recording, question)[key], machine.answer(question)["json"][key]
        lost = [row for row in old if all(any(differences(row, one, free_keys(question))) for one in new)]
        assert (lost, len(new)) == ([], len(old) + added), question

    assert_kept("sbx policy ls --include-inactive", "rules", 2)
    assert_kept("sbx secret ls", "secrets", 0)
    assert_kept("sbx secret ls", "custom_secrets", 1)
    assert_kept("sbx ls", "sandboxes", 1)
    assert_kept("sbx policy approval ls", "approvals", 0)
    assert_kept("sbx policy log", "allowed", 0)
    assert_same_answer(machine, recording, "sbx settings ls")
    assert recording.token("review") in machine.variables("review")["HTTPS_PROXY"]
    old_events, events = released_json(recording, "sbx policy log --events"), machine.events()
    assert list(differences(old_events, events[:-2])) == []
    # Changes are numbered along with decisions.
    changes = list(map(json.loads, machine("policy", "log", "--type", "change", "--json").stdout.splitlines()))
    new_ids = sorted(event["id"] for event in (*changes, *events[-2:]))
    assert new_ids == list(range(len(old_events) + 1, len(old_events) + len(changes) + 3))
    assert machine.logged("blocked", host="denied.origin.test:443")["count"] == 2
    assert [machine.shim(f"helm upgrade {name}") for name in ("once", "standing", "new")] == [(0, True)] * 3
