"""With `approvals.wait`, a request is held until it is answered."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from sbx.guard.admission import admit
from sbx.guard.integrations import hooks
from sbx.policy.errors import SbxError
from sbx.store import settings
from sbx.store.approvals import queue, seats
from sbx.store.snapshot import load_snapshot
from support.approvers import answer, ask_rule, held, meanwhile
from support.programs import BIN, Process
from support.runs import MOUNT_ALL, Box, need_sandboxes, recording_stub
from support.waiting import eventually

pytestmark = pytest.mark.daemon

HOOK = json.dumps({"tool_name": "Bash", "tool_input": {"command": "helm upgrade web"}})


@pytest.fixture
def user(shared, monkeypatch):
    for name in ("HOME", "SBX_HOME"):
        monkeypatch.setenv(name, shared.env[name])
    settings.change("approvals.wait", "60s")
    shared.write_policy("asks", text=ask_rule("helm_asks", "helm", "upgrade") + MOUNT_ALL)
    yield shared
    eventually(lambda: not seats.occupied())


def listed():
    return [one.resource for one in queue.waiting(load_snapshot())]


def connect(user, host):
    sock = user.connect()
    sock.sendall(f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode())
    return sock


def test_a_tunnel_goes_on_once_it_is_approved(user, tls_origin, authority):
    with meanwhile(user.curl, "--cacert", authority.file, tls_origin.url()) as fetch:
        eventually(held)
        (entry,) = (one for one in user.json("policy", "approval", "ls")["approvals"] if one.get("held"))
        assert (entry["title"], tls_origin.connections) == (f"origin.test:{tls_origin.port}", 0)
        user("policy", "approval", "respond", entry["id"], "--once")
    assert fetch.result().stdout == "hello"
    user.logged("allowed", host=entry["title"], rule="approved")
    assert user.rows("blocked", host=entry["title"]) == []


def test_one_use_lets_one_request_go_and_a_dismissal_ends_the_other(user, origin):
    with (
        meanwhile(user.curl, "-d", "a", origin.url()) as first,
        meanwhile(user.curl, "-d", "a", origin.url()) as second,
    ):
        eventually(lambda: len(held()) == 2)
        title = answer("once")
        eventually(lambda: (first.done() or second.done()) and len(held()) == 1)
        answer("dismiss")
    refused, passed = sorted(one.result().stdout for one in (first, second))
    assert (passed, "dismissed" in refused, [seen.body for seen in origin.requests]) == ("hello", True, [b"a"])
    user.logged("blocked", host=title, reason="the request was dismissed")
    assert title not in listed()


def test_no_answer_is_a_no_that_stays_queued(user, origin):
    settings.change("approvals.wait", "0.5s")
    assert "Blocked by network policy" in user.curl(origin.url()).stdout
    assert user.logged("blocked", host=f"origin.test:{origin.port}")["count"] == 1
    assert (f"origin.test:{origin.port}" in listed(), origin.connections) == (True, 0)


def test_the_number_waiting_is_bounded_and_a_client_that_leaves_frees_its_place(user):
    with ExitStack() as stack:
        for number in range(seats.MAX_PER_SANDBOX):
            stack.enter_context(connect(user, f"n{number}.test"))
        eventually(lambda: len(held()) == seats.MAX_PER_SANDBOX)
        assert b" 403 " in stack.enter_context(connect(user, "one-more.test")).recv(100)
    eventually(lambda: not held())


def test_what_no_approval_could_open_is_refused_at_once(user):
    user.write_policy("denies", deny=["denied.test"])
    with connect(user, "denied.test") as sock:
        assert b" 403 " in sock.recv(100)


def test_a_telemetry_host_neither_waits_nor_is_offered(user):
    def pending(host):
        return queue.Pending("default", "network", f"{host}:443", "", "forward", "", "", "", 1, 0, 0)

    assert queue.can_be_approved(load_snapshot(), pending("sentry.io"))
    assert not queue.can_be_approved(load_snapshot(), pending("o1.ingest.us.sentry.io"))
    with pytest.raises(SbxError, match="known telemetry host"):
        queue.respond(load_snapshot(), pending("statsig.anthropic.com"), "always")


def test_an_api_call_goes_on_once_it_is_approved(user, box, aws):
    box.rules(ask_rule("stop", "aws", "ec2", "stop-instances"))
    instance = aws.instance()
    with meanwhile(aws.client("ec2").stop_instances, InstanceIds=[instance]) as call:
        eventually(lambda: held(box.name), 40)
        assert aws.state_of(instance) == "running"
        assert "StopInstances" in answer("once", box.name)
    assert call.result()["StoppingInstances"]
    assert aws.state_of(instance) == "stopped"


def test_a_hook_lets_an_approved_command_run_and_refuses_after_silence(user):
    with meanwhile(user.run, "safebox", "hook", "claude", input=HOOK) as hook:
        assert answer("once") == "helm upgrade web"
    assert hook.result().stdout == ""
    settings.change("approvals.wait", "0.3s")
    reply = json.loads(user.run("safebox", "hook", "claude", input=HOOK).stdout)["hookSpecificOutput"]
    assert (reply["permissionDecision"], "nobody answered" in reply["permissionDecisionReason"]) == ("deny", True)
    assert "helm upgrade web" in listed()
    settings.change("approvals.wait", "off")
    assert '"ask"' in user.run("safebox", "hook", "claude", input=HOOK).stdout


def test_a_hook_stops_waiting_before_its_agent_would_give_up(user):
    assert hooks._PATIENCE_SECONDS < hooks._DEADLINE_SECONDS < hooks.TIMEOUT_SECONDS
    decision = admit("helm upgrade impatient", patience=0.3).decision
    assert (decision.verdict, decision.reason) == ("deny", "nobody answered within 0.3s")


def test_a_block_that_is_added_meanwhile_ends_the_wait(user):
    with meanwhile(admit, "helm upgrade late") as judged:
        eventually(held)
        user.write_policy("asks", text=ask_rule("never", "helm", "upgrade").replace('"ask"', '"block"'))
    assert (judged.result().decision.verdict, judged.result().decision.rule_id) == ("deny", "never")


def test_a_killed_guard_leaves_no_seat(user):
    command = [BIN / "safebox", "hook", "claude"]
    with Process(command, env=user.env, stdin=subprocess.PIPE, text=True) as hook:
        hook.stdin.write(HOOK.replace("web", "killed"))
        hook.stdin.close()
        eventually(held)
        hook.kill()
    assert held() == []


def test_in_a_sandbox_a_shim_and_a_client_that_knows_no_proxy_wait(user, origin, tmp_path):
    need_sandboxes()
    box, tools = Box(user, "run", tmp_path / "project"), recording_stub(tmp_path / "tools" / "helm").parent
    script = f"helm upgrade yes; helm upgrade no; timeout 2 helm upgrade gone; curl -sS --noproxy '*' {origin.url()}"
    with meanwhile(box, script, env={"PATH": f"{tools}:{user.env['PATH']}"}) as run:
        for title, word in (("helm upgrade yes", "once"), ("helm upgrade no", "dismiss")):
            eventually(lambda title=title: [one.resource for one in held("run")] == [title], 60)
            answer(word, "run")
        eventually(lambda: [one.type for one in held("run")] == ["network"])
        assert answer("once", "run") == f"origin.test:{origin.port}"
    done = run.result()
    assert (done.stdout, (box.workspace / "ran").read_text()) == ("hello", "helm upgrade yes\n")
    assert "waiting for approval" in done.stderr and "the request was dismissed" in done.stderr


@pytest.mark.parametrize("text", ["11m", "soon", "30", "-1s", ""])
def test_a_wait_must_be_a_bounded_time(state, text):
    with pytest.raises(SbxError, match="a wait cannot be"):
        settings.change("approvals.wait", text)
    assert settings.change("approvals.wait", " 1M 30s ") == "90s"
