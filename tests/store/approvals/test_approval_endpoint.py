"""An organisation's `ask` rules, answered by its own endpoint."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.apis.rules import _not_answered_by
from sbx.apis.running import RunningCommand
from sbx.guard.admission import admit, check
from sbx.policy.commands import CommandLine
from sbx.policy.errors import SbxError
from sbx.store import settings
from sbx.store.approvals import endpoint as protocol
from sbx.store.approvals import grants, queue
from sbx.store.org import sync
from sbx.store.org.enrolment import Enrolment
from sbx.store.policies.parse import parse_policy
from sbx.store.snapshot import load_snapshot
from support.approvers import ALLOW, Endpoint, ask_rule
from support.runs import MOUNT_ALL, Box, need_sandboxes, recording_stub
from support.teams import Admin, policy_toml
from support.waiting import eventually

RELEASE = ask_rule("release", "helm", "upgrade")
RULES = RELEASE + '[[rules]]\nid = "changes"\naction = "ask"\nwrites = "kubernetes"\n'
PENDING = {"decision": "pending"}


@pytest.fixture
def endpoint(closing, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    return closing(Endpoint(authority))


@pytest.fixture
def govern(state, tmp_path):
    admin = Admin(tmp_path / "admin")

    def govern(table, rules=RELEASE):
        hosts = ["origin.test", "localhost"]
        admin.publish(policy_toml("rules", allow=hosts, text=rules + MOUNT_ALL), policy_toml("asking", text=table))
        sync.join(Enrolment(str(admin.bundle), (admin.key,)))

    return govern


def test_a_command_runs_when_the_endpoint_allows_it_and_the_log_names_the_approver(sbx, govern, endpoint):
    govern(endpoint.table())
    endpoint.replies = [PENDING, ALLOW]
    assert admit(("helm", "upgrade", "web", "--password", "hunter2-9f3")).decision.allowed
    first, second = endpoint.asked
    assert first == second
    assert (first["type"], first["rule_id"], first["sandbox"]) == ("command", "release", "default")
    assert first["request"].startswith("helm upgrade web --password ***")
    assert endpoint.requests[0].headers["Authorization"].startswith("Basic ")
    assert grants.granted() == []
    assert ALLOW["approver"] in sbx("policy", "log", "--type", "change", "--json").stdout


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"decision": "deny", "approver": "sam", "reason": "freeze\x1b[2J"}, "refused by sam: freeze"),
        ({"decision": "allow"}, "without naming the approver"),
        ({"decision": "ALLOW?"}, "not a decision"),
        (500, "answered 500"),
        (307, "answered 307"),
        (PENDING, "nobody answered within 2s"),
    ],
)
def test_all_else_is_a_no(govern, endpoint, reply, cause):
    govern(endpoint.table("2s" if reply is PENDING else "30s"))
    endpoint.replies = [reply]
    decision = admit("helm upgrade web").decision
    assert (decision.verdict, cause in decision.reason, "\x1b" in decision.reason) == ("deny", True, False)
    assert queue.queued(load_snapshot()) == []


def test_an_endpoint_that_is_not_trusted_is_a_no(govern, endpoint, monkeypatch):
    govern(endpoint.table())
    monkeypatch.delenv("SSL_CERT_FILE")
    decision = admit("helm upgrade web").decision
    assert (decision.verdict, "certificate" in decision.reason, endpoint.requests) == ("deny", True, [])
    assert "endpoint-password" not in decision.reason


def test_local_answers_are_inactive_and_say_so(sbx, govern, endpoint):
    govern("")
    for name in ("web", "db"):
        admit(f"helm upgrade {name}")
    unanswered, answered = queue.waiting(load_snapshot())
    queue.respond(load_snapshot(), answered, "for", 600)
    assert check("helm upgrade web").decision.allowed
    govern(endpoint.table())
    endpoint.replies = [{"decision": "deny"}]
    assert not check("helm upgrade web").decision.allowed
    assert admit("helm upgrade web").decision.verdict == "deny"
    with pytest.raises(SbxError, match="local answers are inactive"):
        queue.respond(load_snapshot(), unanswered, "once")
    assert "local answers are inactive" in sbx("policy", "approval", "ls", "--granted").stderr


def test_the_approver_is_shown_each_command_that_asks(govern, endpoint, tmp_path):
    govern(endpoint.table())
    endpoint.replies = [{"decision": "allow", "approver": "\u200b"}]
    (tmp_path / "up.sh").write_text("helm upgrade web; echo done; helm upgrade db")
    assert "without naming the approver" in admit(f"sh {tmp_path}/up.sh").decision.reason
    assert endpoint.asked[0]["detail"] == "helm upgrade web ;; helm upgrade db"


def test_a_local_ask_cannot_stand_in_for_the_organisations(sbx, govern, endpoint):
    govern(endpoint.table())
    endpoint.replies = [{"decision": "deny"}]
    sbx.write_policy(text=ask_rule("mine", "helm", severity="critical"))
    assert admit("helm upgrade web").decision[:2] == ("deny", "release")
    assert admit("helm list && helm upgrade web").decision[:2] == ("deny", "mixed-approvals")
    assert admit("helm list").decision[:2] == ("ask", "mine")
    by_rule = {one.commands[0].id: (one, one.commands[0]) for one in load_snapshot().engine.policies if one.commands}
    for approved_under, left in (("mine", [by_rule["release"]]), ("release", [])):
        running = RunningCommand(CommandLine(["helm"]), approved_under=by_rule[approved_under])
        assert _not_answered_by(running, list(by_rule.values())) == left


def test_the_daemon_asks_for_each_api_call_and_for_a_sandboxs_command(
    sbx, govern, endpoint, tls_origin, authority, tmp_path
):
    need_sandboxes()
    govern(endpoint.table(), RULES)
    settings.change("wire.kubernetes_servers", f"origin.test:{tls_origin.port}")
    sbx.start("--upstream-ca", authority.file)
    endpoint.replies = [ALLOW, {"decision": "deny", "approver": "sam"}, ALLOW, 503]
    create = f"curl -sS -d x {tls_origin.url('/api/v1/namespaces/a/configmaps')}"
    box, tools = Box(sbx, "run", tmp_path / "project"), recording_stub(tmp_path / "tools" / "helm").parent
    script = f"{create}; {create}; helm upgrade one; helm upgrade two"
    done = box(script, env={"PATH": f"{tools}:{sbx.env['PATH']}"}, check=False)
    assert done.stdout.startswith("hello") and "refused by sam" in done.stdout and "answered 503" in done.stderr
    assert (len(tls_origin.requests), (box.workspace / "ran").read_text()) == (1, "helm upgrade one\n")
    assert [one["type"] for one in endpoint.asked] == ["api_call", "api_call", "command", "command"]
    assert endpoint.asked[0]["id"] == endpoint.asked[1]["id"]
    assert endpoint.asked[0]["attempt"] != endpoint.asked[1]["attempt"]
    eventually(lambda: f"approved by {ALLOW['approver']}" in json.dumps(sbx.events()))
    assert "endpoint-password" not in sbx.output() + json.dumps(sbx.events())


@pytest.mark.parametrize(
    ("text", "source", "cause"),
    [
        ('endpoint = "http://a:secret@b.test"', "org", "not an https URL"),
        ('endpoint = "https://b.test"\nwait = "1h"', "org", "a wait cannot be"),
        ('endpoint = "https://b.test"', "local", "an organisation publishes"),
    ],
)
def test_a_mistake_in_the_table_is_named(text, source, cause):
    with pytest.raises(SbxError, match=cause) as caught:
        parse_policy(f"version = 1\n[approvals]\n{text}", "base.toml", source)
    assert "secret" not in str(caught.value)


_VALUES = st.sampled_from(["allow", "deny", "pending", " ", "sam", None, True, ["allow"]])


@given(st.dictionaries(st.sampled_from(["decision", "approver", "reason"]), _VALUES))
def test_only_an_allow_with_an_approver_allows(reply):
    try:
        allowed = protocol.read_reply(json.dumps(reply).encode()).decision == "allow"
    except SbxError:
        allowed = False
    assert allowed == (
        reply.get("decision") == "allow" and reply.get("approver") in ("allow", "deny", "pending", "sam")
    )
