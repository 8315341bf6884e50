"""Telling a person of a new request, through the real Apprise and a receiver on loopback."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.policy.model import default_deny
from sbx.store import settings
from sbx.store.approvals import announcements, notifier, queue
from sbx.store.log import writer
from sbx.store.log.events import Event
from sbx.store.snapshot import load_snapshot
from support.approvers import ask_rule
from support.runs import write_program
from support.waiting import eventually

pytestmark = pytest.mark.usefixtures("state")

PATH = "/hook/T0-private-part?key=private-query"


def messages(receiver):
    return [json.loads(seen.body)["message"] for seen in receiver.requests]


def refuse(*hosts):
    writer.append([Event.of(default_deny("blocked"), "build", "network", host, "forward") for host in hosts])


def test_the_daemon_calls_the_webhook_and_its_url_is_shown_nowhere(sbx, origin):
    shown = sbx("settings", "set", "notify.webhook", "-", input=f"\ufeff{origin.url(PATH, '127.0.0.1')}\r\n").stdout
    origin.routes["/hook/T0-private-part"] = lambda handler: handler.reply(b"", 500)
    sbx.start("--verbose")
    sbx.curl("http://wanted.test/token-in-a-path")
    eventually(lambda: "a notification was not sent" in sbx.output(), 60)
    (request,) = queue.waiting(load_snapshot())
    assert messages(origin)[0].splitlines()[0] == f"default: wanted[.]test:80 ({request.id[8:16]})"
    assert origin.requests[0].target == PATH
    listing = sbx("settings", "ls")
    assert "the webhook did not take" in listing.stderr
    kept = [path for path in sbx.home.rglob("*") if path.is_file() and path.name != "settings.toml"]
    written = b"".join(path.read_bytes() for path in kept).decode(errors="replace")
    assert "private-" not in shown + listing.stdout + listing.stderr + sbx.output() + written


def test_a_guard_with_no_daemon_notifies_the_desktop(sbx, tmp_path):
    shown = tmp_path / "shown"
    stub = write_program(tmp_path / "bin" / "notify-send", f'printf "%s|" "$@" > {shown}.new; mv {shown}.new {shown}')
    sbx.env["PATH"] = f"{stub.parent}:{sbx.env['PATH']}"
    sbx.write_policy(text=ask_rule("release", "helm", "upgrade"))
    sbx("settings", "set", "notify.desktop", "on")
    request = {"tool_name": "Bash", "tool_input": {"command": "helm upgrade unrecognised-secret"}}
    assert '"ask"' in sbx.run("safebox", "hook", "claude", input=json.dumps(request)).stdout
    eventually(shown.exists, 60)
    assert "--|sbx: a request needs approval|default: helm, under the rule release (" in shown.read_text()
    assert "unrecognised" not in shown.read_text()


def test_a_request_is_announced_once_until_it_is_answered_and_telemetry_never(origin):
    settings.change("notify.webhook", origin.url(PATH, "127.0.0.1"))
    for _ in range(2):
        refuse("a.test:443", "statsig.anthropic.com:443")
        notifier.send_all()
    assert [len(text.splitlines()) for text in messages(origin)] == [2]
    queue.respond(load_snapshot(), queue.waiting(load_snapshot())[0], "dismiss")
    refuse("a.test:443")
    notifier.send_all()
    assert len(messages(origin)) == 2


def test_past_the_rate_limit_requests_share_one_later_message(origin, monkeypatch):
    settings.change("notify.webhook", origin.url(PATH, "127.0.0.1"))
    for number in range(announcements.BURST):
        assert announcements.load().delay() == 0
        refuse(f"n{number}.test:443")
        notifier.send_all()
    refuse(*(f"flood{number}.test:443" for number in range(30)))
    delays = []
    monkeypatch.setattr(notifier.time, "sleep", delays.append)
    notifier.send_all()
    assert 0 < delays[0] <= announcements.SECONDS_PER_MESSAGE
    assert (len(messages(origin)), "and 25 more" in messages(origin)[-1]) == (announcements.BURST + 1, True)


def test_a_url_that_cannot_be_used_is_refused_without_quoting_it(sbx):
    done = sbx("settings", "set", "notify.webhook", "nothing://private-part", check=False)
    assert (done.returncode, "Apprise" in done.stderr, "private" in done.stderr) == (1, True, False)


_TEXT = st.text("ab <>@!*`[]()&:/.\n\x1b\u202e")


@given(_TEXT, _TEXT)
def test_a_sandboxs_text_is_never_markup_a_mention_or_a_link(command, rule):
    request = queue.Pending("build", "command", command, f"<!channel> @all {rule} x.test", "guard", "", "", "", 1, 0, 0)
    line, _ = notifier.message([request])[1].split("\n")
    assert re.fullmatch(r"[\w ,:?-]* \(\w+\)", line.replace("[.]", ""), re.ASCII)
