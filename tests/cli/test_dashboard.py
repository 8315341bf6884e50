"""The dashboard, driven by Textual's pilot over a real log and real policy files."""

import asyncio
import functools
import html
import pty
import re
import subprocess
import time

import pytest

from sbx.cli.dashboard import changes
from sbx.cli.dashboard.app import Dashboard
from sbx.cli.dashboard.feed import Feed, Query
from sbx.egress.check import check_network
from sbx.policy.errors import SbxError
from sbx.policy.network.hosts import parse_target
from sbx.store import sandboxes
from sbx.store.log import reader as log_reader
from sbx.store.log.reader import Filter
from sbx.store.log.writer import LogWriter, Transfer, append
from sbx.store.snapshot import load_snapshot
from support.decisions import ALLOWED, command, connection
from support.programs import BIN

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def log(state):
    for name in ("build", "docs"):
        sandboxes.create(sandboxes.Sandbox(name))
    append([connection("api.example.com:443", ALLOWED), connection("cdn.example.org:443", ALLOWED, "docs")])
    append([command("terraform destroy"), *[connection("ads.example.net:443")] * 3])


def in_event_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


def screen(pilot):
    drawn = re.findall(r"<text[^>]*>([^<]*)</text>", pilot.app.export_screenshot(simplify=True))
    return html.unescape("".join(drawn)).replace("\xa0", " ")


async def shows(pilot, *texts, without=()):
    deadline = time.monotonic() + 30
    while not (all(text in screen(pilot) for text in texts) and not any(text in screen(pilot) for text in without)):
        assert time.monotonic() < deadline, screen(pilot)
        await pilot.pause(0.05)


def allowed(host):
    """The sandboxes that may reach a host."""
    snapshot = load_snapshot()
    return [name for name in ("build", "docs") if check_network(snapshot, name, parse_target(host)).allowed]


@in_event_loop
async def test_eighty_by_twenty_four_shows_rows_totals_the_reason_and_the_keys():
    async with Dashboard().run_test(size=(80, 24)) as pilot:
        await shows(pilot, "ads.example.net", "$ terraform destroy", "api.example.com", "4 blocked", "2 allowed")
        await shows(pilot, "No rule allowed it", "3 times since", "Approvals (1)", "the daemon is not running", "quit")
        await pilot.press("question_mark")
        await shows(pilot, "x dismiss", "back to the details")


@in_event_loop
async def test_one_key_allows_for_the_sandbox_or_for_all_and_undo_takes_each_back():
    async with Dashboard().run_test() as pilot:
        await shows(pilot, "ads.example.net")
        for key, message, reached in [
            ("a", "Allowed ads.example.net:443 for build", ["build"]),
            ("A", "Allowed ads.example.net:443 for all", ["build", "docs"]),
            ("d", "Denied ads.example.net for build", ["docs"]),
            ("u", "Undone: Denied", ["build", "docs"]),
            ("u", "Undone: Allowed ads.example.net:443 for all", ["build"]),
            ("u", "Undone: Allowed ads.example.net:443 for build", []),
            ("u", "nothing to undo", []),
        ]:
            await pilot.press(key)
            await shows(pilot, message)
            assert allowed("ads.example.net") == reached


@in_event_loop
async def test_a_long_host_on_two_ports_shows_both_and_a_key_is_logged_as_a_change():
    append([connection(f"{'x' * 60}.example.net:{port}") for port in (80, 443)])
    async with Dashboard().run_test(size=(80, 24)) as pilot:
        await shows(pilot, "x…:80", "x…:443")
        await pilot.press("d")
        await shows(pilot, "Denied")
    (change,) = log_reader.events_after(0, Filter(type="change"))
    assert change.event.reason == "sbx dashboard" and "added deny network xxx" in change.event.host


@in_event_loop
async def test_a_new_row_appears_and_does_not_take_the_selection():
    async with Dashboard().run_test() as pilot:
        await shows(pilot, "ads.example.net")
        append([connection("sneaky.example:443"), command("echo [b]:smile:[/oops] \x1b[2J")])
        await shows(pilot, "sneaky.example", "$ echo [b]:smile:")
        await pilot.press("a")
        await shows(pilot, "u undoes it")
        assert (allowed("ads.example.net"), allowed("sneaky.example")) == (["build"], [])


@in_event_loop
async def test_filters_by_sandbox_type_verdict_and_text():
    async with Dashboard().run_test() as pilot:
        await shows(pilot, "cdn.example.org")
        await pilot.press("s")
        await shows(pilot, "api.example.com", without=["cdn.example.org"])
        await pilot.press("t", "v")
        await shows(pilot, "build · network · blocked", "ads.example.net", without=["terraform", "api.example.com"])
        await pilot.press("escape", "slash", *"cdn", "enter")
        await shows(pilot, "cdn.example.org", without=["ads.example.net", "api.example.com"])
        assert not load_snapshot().engine.policies


@in_event_loop
async def test_enter_opens_the_sandboxs_timeline_with_commands_among_connections():
    async with Dashboard().run_test() as pilot:
        await shows(pilot, "cdn.example.org")
        await pilot.press("enter")
        await shows(pilot, "terraform", without=["cdn.example.org"])
        hosts = [entry.event.host for entry in pilot.app.picture.entries]
        assert hosts == [*["ads.example.net:443"] * 3, "terraform destroy", "api.example.com:443"]


@pytest.mark.parametrize(("key", "said"), [("a", "allowed always"), ("o", "allowed once"), ("h", "allowed for a")])
@in_event_loop
async def test_a_waiting_request_is_approved_and_the_approval_undone(key, said):
    async with Dashboard().run_test() as pilot:
        await pilot.press("3")
        await shows(pilot, "x dismiss")
        await pilot.press(key)
        await shows(pilot, said, "No requests are waiting")
        assert allowed("ads.example.net") == ["build"]
        await pilot.press("u")
        await shows(pilot, "Undone")
        assert allowed("ads.example.net") == []


@in_event_loop
async def test_a_request_that_the_sandbox_replaces_stays_under_the_key(sbx):
    sbx.write_policy(text='[[network]]\ndecision = "allow"\nresources = ["git.example"]\nmethods = ["GET"]')
    append([connection("git.example:443", method="POST", path="/comment")])
    async with Dashboard().run_test() as pilot:
        await pilot.press("3")
        await shows(pilot, "POST git.example:443/comment")
        append([connection("git.example:443", method="DELETE", path="/repo")])
        await shows(pilot, "DELETE git.example:443/repo")
        await pilot.press("a")
        await shows(pilot, "POST git.example:443/comment in build: allowed always")


@in_event_loop
async def test_after_an_answer_the_cursor_goes_to_a_neighbour_and_not_to_the_newest():
    append([connection("second.example:443")])
    async with Dashboard().run_test() as pilot:
        await pilot.press("3")
        await shows(pilot, "What second.example")
        append([connection("sneaky.example:443")])
        await shows(pilot, "sneaky.example")
        await pilot.press("x")
        await shows(pilot, "nothing was allowed", "What ads.example.net")
        await pilot.press("ctrl+c")
        assert pilot.app.return_code == 0


def test_an_allow_for_all_lifts_no_other_sandboxs_http_rules(sbx):
    bound = '[[network]]\ndecision = "allow"\nresources = ["ads.example.net"]\nmethods = ["GET"]'
    sbx.write_policy(text=f'applies_to = "sandbox:docs"\n{bound}')
    with pytest.raises(SbxError, match="in another sandbox"):
        changes.rule_on_host(connection("ads.example.net:443"), "allow", everywhere=True)
    assert changes.rule_on_host(connection("ads.example.net:443"), "allow", everywhere=False).undo


@in_event_loop
async def test_a_broken_policy_file_is_shown_and_nothing_is_changed(sbx):
    sbx.write_policy(text="[[network")
    async with Dashboard().run_test(size=(200, 30)) as pilot:
        await shows(pilot, "test.toml:2", "ads.example.net")
        await pilot.press("a")
        await shows(pilot, "not valid TOML", without=["u undoes it"])
    assert [path.name for path in (sbx.home / "policies").iterdir()] == ["test.toml"]


@pytest.mark.parametrize(
    ("event", "said"),
    [
        (connection("**:443"), "not a valid host"),
        (connection("169.254.169.254:80"), "cloud credentials"),
        (connection("denied.example:443"), "a deny always wins"),
        (connection("open.example:443"), "already allowed"),
        (connection("a.example:443", sandbox="gone"), "no sandbox"),
        (command("terraform destroy"), "hosts only"),
    ],
)
def test_one_key_never_adds_a_useless_or_sweeping_allow(sbx, event, said):
    sbx.write_policy(allow=["open.example"], deny=["denied.example"])
    with pytest.raises(SbxError, match=said):
        changes.rule_on_host(event, "allow", everywhere=False)


def test_the_timeline_is_bounded_and_follows_new_events_and_growing_byte_counts():
    feed, query, writer = Feed(), Query("timeline", Filter(text="bulk")), LogWriter()
    first = writer.write([connection(f"bulk{number}.example:443", ALLOWED) for number in range(1000)])
    assert len(feed.read(query).entries) == 150
    writer.write([connection("bulk.example:443"), command("ls")], [Transfer(first + 999, "build", 5, 7)])
    writer.close()
    newest = [(entry.event.host, entry.transferred) for entry in feed.read(query).entries[:2]]
    assert newest == [("bulk.example:443", (0, 0)), ("bulk999.example:443", (5, 7))]


def test_without_a_terminal_it_names_the_alternative(sbx):
    assert sbx("dashboard", check=False).stderr.endswith("  try: sbx policy log --follow\n")


def test_with_stderr_redirected_it_does_not_draw_a_blank_screen(sbx):
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "r+b", buffering=0) as terminal:
        streams = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.PIPE}
        assert (
            b"needs a terminal" in subprocess.run([BIN / "sbx", "dashboard"], env=sbx.env, timeout=60, **streams).stderr
        )
