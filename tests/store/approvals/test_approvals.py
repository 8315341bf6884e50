"""Answering what was refused."""

import time

import pytest

from sbx.guard.service import GuardService
from sbx.policy.approvals import api_grant
from sbx.policy.errors import SbxError
from sbx.policy.model import Decision, Subject, Verdict, default_deny
from sbx.policy.network.hosts import Target
from sbx.store import sandboxes
from sbx.store.approvals import grants as approvals
from sbx.store.approvals import queue as approval_queue
from sbx.store.approvals import runs as admitted
from sbx.store.log import writer as log_writer
from sbx.store.log.events import Event
from sbx.store.org import sync as org_sync
from sbx.store.org.enrolment import Enrolment
from sbx.store.snapshot import load_snapshot
from support.origins import TcpOrigin, echo
from support.teams import Admin, is_open, open_tunnel
from support.terminal import on_terminal, plain
from support.waiting import eventually

pytestmark = pytest.mark.usefixtures("state")

UNMATCHED = default_deny("domain-blocked")
ASK = Decision(Verdict.ASK, "ec2_stop", "high", "ec2_stop", "mine", "local")
COMMAND, API = "aws ec2 stop-instances --instance-ids i-1", "api:aws:ec2:StopInstances"


def refused(host, decision=UNMATCHED, sandbox="build", **request):
    kind = ("command", host, "guard") if decision.verdict == "ask" else ("network", host, "forward")
    log_writer.append([Event.of(decision, sandbox, *kind, **request)])


def waiting():
    return approval_queue.waiting(load_snapshot())


def answer(word, seconds=0):
    return approval_queue.respond(load_snapshot(), waiting()[0], word, seconds)


def view(sandbox="build"):
    return load_snapshot().engine.network(Subject(sandbox))


def runs(command, sandbox="build", decision=ASK, shim_command=""):
    """Whether the guard lets a command run or, for an operation, whether the proxy lets the call through."""
    snapshot, subject = load_snapshot(), Subject(sandbox)
    if command.startswith("api:"):
        grant = api_grant(snapshot.engine.grants_for(subject), decision, command)
        return bool(grant) and approvals.spend(grant)
    guard = GuardService(snapshot, subject, lambda event: None)
    return guard.apply_approval_and_log(decision, command, "", shim_command).allowed


def govern(folder, **rules):
    admin = Admin(folder / "admin")
    admin.publish(**rules)
    org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))


@pytest.fixture
def later(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_once_and_always_through_the_proxy(sbx, origin):
    sbx.write_policy(allow=["localhost"])
    sandbox = sandboxes.create(sandboxes.Sandbox("build"))
    sbx.start()
    proxy = f"http://build:{sandbox.token}@127.0.0.1:{sbx.port}"

    def passes(proxy=proxy):
        return sbx.curl(origin.url(), proxy=proxy).stdout == "hello"

    assert not passes() and not passes()
    eventually(lambda: [one.times for one in waiting()] == [2])
    (entry,) = sbx.json("policy", "approval", "ls")["approvals"]
    assert (entry["sandbox_name"], entry["title"]) == ("build", f"origin.test:{origin.port}")
    assert entry["title"] in sbx("policy", "approval", "inspect", entry["id"][:12]).stdout

    sbx("policy", "approval", "respond", entry["id"], "--once")
    assert [passes(), passes()] == [True, False]
    eventually(waiting)
    answered = sbx("policy", "approval", "respond", entry["id"], "--option", "allow").stdout
    assert answered.startswith("Recorded answer Allow\n")
    assert [passes(), passes(), passes(sbx.proxy)] == [True, True, False]
    assert len(origin.requests) == 3
    sbx.logged("allowed", sandbox_id="build", rule="approved")


def test_approvals_inside_tunnels(sbx, tls_origin, authority, closing):
    bound = '[[network]]\ndecision = "allow"\nresources = ["other.test"]\nmethods = ["GET"]'
    sbx.write_policy(allow=["localhost"], text=bound)
    sbx.start("--upstream-ca", authority.file)
    roots = {"origin.test": authority.file, "other.test": sbx.json("env")["CURL_CA_BUNDLE"]}
    for name, title in (("origin.test", "origin.test:{}"), ("other.test", "POST other.test:{}/notes")):
        request = ("--cacert", roots[name], "-d", "x", tls_origin.url("/notes", name))
        title = title.format(tls_origin.port)
        assert sbx.curl(*request).stdout != "hello"
        eventually(lambda title=title: [one.resource for one in waiting()][:1] == [title])
        answer("once")
        assert [sbx.curl(*request).stdout == "hello" for _ in range(2)] == [True, False]
    assert len(tls_origin.requests) == 2

    target = f"origin.test:{closing(TcpOrigin(echo)).port}"
    refused(target, sandbox="default")
    approval_queue.respond(load_snapshot(), next(one for one in waiting() if one.host == target), "for", 600)
    tunnel = closing(open_tunnel(sbx, target))
    approvals.revoke(approvals.granted()[0].grant.id)
    eventually(lambda: not is_open(tunnel))


def test_dismissing_and_usage(sbx):
    refused("a.test:443")
    identifier = sbx("policy", "approval", "ls", "-q").stdout.strip()
    for flags in ((), ("--once", "--always"), ("--option", "dismiss", "--once")):
        assert sbx("policy", "approval", "respond", identifier, *flags, check=False).returncode == 2
    sbx("policy", "approval", "respond", identifier, "--option", "dismiss")
    assert not waiting() and not approvals.granted() and not view().connect(Target("a.test", 443)).allowed
    assert "no waiting request" in sbx("policy", "approval", "respond", identifier, "--once", check=False).stderr


def test_for_a_time_covers_one_port_of_one_sandbox(later):
    refused("a.test")
    with pytest.raises(SbxError, match="at most 24h"):
        answer("for", 25 * 3600)
    answer("for", 600)
    assert view().lookup("a.test")[0].allowed and view().connect(Target("a.test", 443)).allowed
    assert not view().connect(Target("a.test", 22)).allowed and not view("other").connect(Target("a.test", 443)).allowed
    later(601)
    assert not view().connect(Target("a.test", 443)).allowed


@pytest.mark.parametrize("word", ["once", "for", "always"])
def test_an_http_approval_covers_that_request_alone(sbx, word):
    sbx.write_policy(text='[[network]]\ndecision = "allow"\nresources = ["a.test"]\nmethods = ["GET"]')
    refused("a.test:443", method="DELETE", path="/repos")
    (stale,) = waiting()
    refused("a.test:443", method="POST", path="/notes/*")
    with pytest.raises(SbxError, match="no waiting request"):
        approval_queue.find(load_snapshot(), stale.id)
    assert waiting()[0].resource == "POST a.test:443/notes/*"
    answer(word, 60)
    requests = [("POST", "/notes/*?draft=1"), ("POST", "/notes/1"), ("DELETE", "/notes/*")]
    assert [view().request(Target("a.test", 443), *request).allowed for request in requests] == [True, False, False]


@pytest.mark.parametrize(
    ("method", "path", "other"),
    [
        ("PUT", "/projects/group%2Fapp", "/projects/group/app"),
        ("PUT", "/a/../b", "/b"),
        ("PUT", "/a;v=1", "/a"),
        ("PUT", "/a%20", "/a"),
        ("PUT", "/%ff", "/%fe"),
        ("PROPFIND", "/a", "/b"),
        ("ANY", "/a", "/a"),
    ],
)
def test_always_covers_a_request_that_no_rule_can_spell_and_no_other(sbx, method, path, other):
    sbx.write_policy(text='[[network]]\ndecision = "allow"\nresources = ["a.test"]\nmethods = ["GET"]')
    refused("a.test:443", method=method, path=path)
    answer("always")
    requests = [(method, path), ("PUT", other)]
    assert [view().request(Target("a.test", 443), *request).allowed for request in requests] == [True, False]
    (stored,) = approvals.granted()
    assert stored.expires is None and approvals.revoke(stored.grant.id[9:13]) == [stored.grant]


def test_a_path_that_the_log_cut_short_is_not_offered(sbx):
    sbx.write_policy(text='[[network]]\ndecision = "allow"\nresources = ["a.test"]\nmethods = ["GET"]')
    refused("a.test:443", method="PUT", path="/" + "x" * 600)
    assert not waiting()


def test_eighty_columns_keep_an_id_and_a_host_whole(sbx):
    refused("objects.storage.example.com:443")
    shown = plain(on_terminal(sbx, "policy", "approval", "ls"))
    assert waiting()[0].id in shown and waiting()[0].resource in shown


def test_no_approval_beats_a_deny_an_address_class_or_an_org(sbx, tmp_path):
    for host in ("169.254.169.254:80", "denied.test:443", "granted.test:443"):
        refused(host)
    metadata, denied, _ = queued = approval_queue.queued(load_snapshot())[::-1]
    answer("for", 600)
    sbx.write_policy(deny=["denied.test", "granted.test"])
    assert len(queued) == 3 and not waiting() and not view().connect(Target("granted.test", 443)).allowed
    for pending, cause in ((metadata, "metadata address"), (denied, "denied by local:test-deny")):
        with pytest.raises(SbxError, match=cause):
            approval_queue.respond(load_snapshot(), pending, "always")

    sbx.write_policy()
    govern(tmp_path)
    assert not waiting() and not view().connect(Target("granted.test", 443)).allowed
    with pytest.raises(SbxError, match="acme manages this machine"):
        approval_queue.respond(load_snapshot(), denied, "once")


def test_a_command_approved_once_runs_once_and_opens_no_api_to_other_programs():
    refused(COMMAND, ASK)
    answer("once")
    assert not runs(API) and not runs(COMMAND + " i-2") and not runs(COMMAND, "other")
    assert not runs(COMMAND, decision=ASK._replace(verdict="deny"))
    assert [runs(COMMAND), runs(COMMAND), runs(API)] == [True, False, False]
    assert [run.text for run in admitted.current("build")] == [COMMAND]


def test_a_sandbox_cannot_swap_the_plain_command_that_was_approved_for_another():
    refused(COMMAND, ASK)
    answer("once")
    assert runs(COMMAND, shim_command="aws ec2 stop-instances --instance-ids i-2")
    assert [run.text for run in admitted.current("build")] == [COMMAND]


def test_once_covers_a_hook_and_then_its_shim():
    refused(COMMAND, ASK)
    answer("once")
    hook = {"shim_command": COMMAND}
    assert [runs(COMMAND, **hook), runs(COMMAND, **hook), runs(COMMAND), runs(COMMAND)] == [True, False, True, False]


def test_a_command_approved_for_a_time(later):
    refused(COMMAND, ASK)
    answer("for", 3600)
    later(3500)
    assert runs(COMMAND) and runs(COMMAND) and not runs(API)
    later(3601)
    assert not runs(COMMAND) and not runs(API)
    refused(COMMAND, ASK)
    answer("once")
    assert len(approvals.granted()) == len(list(approvals._readable())) == 1


def test_a_standing_approval_lasts_and_can_be_withdrawn(sbx, later):
    refused(COMMAND, ASK)
    answer("always")
    (entry,) = sbx.json("policy", "approval", "ls", "--granted")["approvals"]
    later(86400 * 365)
    assert [runs(API), runs(COMMAND), runs(COMMAND), runs(API)] == [False, True, True, False]
    sbx("policy", "approval", "rm", entry["id"])
    assert not runs(COMMAND) and not admitted.current("build")


def test_under_governance_an_ask_is_never_answered_for_good(tmp_path):
    refused(COMMAND, ASK)
    answer("always")
    govern(tmp_path)
    assert not runs(COMMAND)
    refused(COMMAND, ASK)
    assert "allowed once, not always" in answer("always")
    assert [runs(COMMAND), runs(COMMAND)] == [True, False]


def test_the_guard_asks_under_an_org_s_rule_and_runs_once_answered(sbx, tmp_path):
    stub = tmp_path / "deploy"
    stub.write_text('#!/bin/sh\necho "$@" >> "$0.calls"\n')
    stub.chmod(0o755)
    govern(tmp_path, text='[[rules]]\nid = "deploy"\naction = "ask"\ncommand = ["deploy"]')
    sbx.write_policy(text='[[rules]]\nid = "mine"\naction = "allow"\ncommand = ["deploy"]')

    def deploys(word):
        return sbx.run("safebox", "run", f"{stub} {word}", check=False).returncode == 0

    assert not deploys("staging")
    sbx("policy", "approval", "respond", waiting()[0].id, "--once")
    assert [deploys("production"), deploys("staging"), deploys("staging")] == [False, True, False]
    assert (tmp_path / "deploy.calls").read_text() == "staging\n"
    (sbx.home / "org" / "bundle").unlink()
    assert "has no policy bundle" in sbx.run("safebox", "check", "ls", check=False).stdout


def test_a_flood_pushes_out_neither_a_command_nor_another_sandbox():
    refused(COMMAND, ASK)
    refused("a.test:443", sandbox="other")
    log_writer.append([Event.of(UNMATCHED, "build", "network", f"h{n}.test:443", "forward") for n in range(500)])
    titles = [one.resource for one in waiting()]
    assert len(titles) == log_writer.MAX_PENDING + 1 and {COMMAND, "a.test:443"} <= set(titles)
