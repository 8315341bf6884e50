"""`sbx policy log`."""

from __future__ import annotations

import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import click

from ...policy.api_targets import split_call
from ...store.log import reader as log_reader
from ...store.log.event_json import event_json, host_json
from ...store.log.events import CHANGE, Event
from ...store.log.reader import Filter, LoggedEvent, Row
from ..docker_flags import global_flags
from ..options import example, json_option, refuse_quiet_json, sandbox_argument, seconds
from ..output import heading, print_json, print_table, say, short_time, timestamp

FOLLOW_BACKLOG = 10
VERDICT_WORDS = {"allow": "ALLOW", "deny": "BLOCK", "ask": "ASK"}
_POLL_SECONDS = 0.15
_SECOND_LINE = ("PROXY", "RULE", "REASON", "RULE ID", "POLICY", "FIRST SEEN")


def shown_hosts(rows: Iterable[Row | Event]) -> dict[tuple[str, str], str]:
    """Each row's HOST, by its type and host. A usual web port is left out, unless the host is there on another too."""
    shown = {(row.type, row.host): row.host for row in rows}
    connections = [host for kind, host in shown if kind == "network"]
    forms = Counter(re.sub(r":\d+$", "", host) for host in connections)
    for host in connections:
        name, _, port = host.rpartition(":")
        if port in ("80", "443") and forms[name] == 1:
            shown["network", host] = name
    return shown


def shown_event(event: Event) -> str:
    """What an event is about. An API call's target says more than its method and path."""
    return event.host if split_call(event.host)[1] else f"{event.method} {event.host}{event.path}".lstrip()


@global_flags
@click.command(
    epilog=example("sbx policy log", "sbx policy log build --since 10m --events", "sbx policy log --summary")
)
@sandbox_argument
@click.option("--limit", type=click.IntRange(0, 2**31), default=0, metavar="N", help="Show only the newest N.")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["all", "network", "command", "filesystem", CHANGE], False),
    help="Only this type. `all` is every decision; `change` lists changes of policy and secrets, and answers.",
)
@click.option("--since", callback=seconds, metavar="AGE", help="Only what was seen within this time, such as 15m.")
@click.option("--wide", is_flag=True, help="Add ports, rule ids, policies and first times; for events, byte counts.")
@click.option("--events", is_flag=True, help="List single decisions in time order, not counters.")
@click.option("--with-changes", is_flag=True, help="List single decisions, and the changes among them.")
@click.option("--summary", is_flag=True, help="Tell the last 24 hours, or the time of --since, on one screen.")
@click.option("-f", "--follow", is_flag=True, help="Keep listing decisions as they are made.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the rows, with no headings.")
@json_option
def log(
    sandbox: str | None,
    limit: int,
    kind: str | None,
    since: float | None,
    wide: bool,
    events: bool,
    with_changes: bool,
    summary: bool,
    follow: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Show what was blocked and what was allowed."""
    refuse_quiet_json(quiet, as_json)
    where = Filter(sandbox, None if kind == "all" else kind, None if since is None else time.time() - since)
    where = where._replace(with_changes=with_changes)
    if summary:
        if any((limit, kind, wide, events, with_changes, follow, quiet)):
            raise click.UsageError("--summary goes only with a sandbox's name, --since and --json")
        from .log_summary import print_summary

        print_summary(sandbox, where.since, as_json)
    elif follow:
        with suppress(KeyboardInterrupt):
            for page in _follow(where, limit or (None if since else FOLLOW_BACKLOG)):
                _print_events(page, wide, as_json)
    elif events or with_changes or kind == CHANGE:
        for page in _history(where, limit or None):
            _print_events(page, wide, as_json)
    elif quiet:
        # With no heading to say which rows were blocked, each row begins with its verdict.
        rows = log_reader.counters(where, limit)
        hosts = shown_hosts(rows)
        for row in rows:
            say(
                "   ".join(str(cell) or "-" for cell in [VERDICT_WORDS[row.verdict], *_counter_cells(row, hosts, wide)])
            )
    else:
        _print_counters(log_reader.counters(where, limit), wide, as_json)


def _print_counters(rows: Sequence[Row], wide: bool, as_json: bool) -> None:
    blocked = [row for row in rows if row.verdict != "allow"]
    allowed = [row for row in rows if row.verdict == "allow"]
    if as_json:
        entries = {"allowed": list(map(_counter_json, allowed)), "blocked": list(map(_counter_json, blocked))}
        print_json({"updated_at": timestamp(time.time()), **entries})
        return
    if not rows:
        say("No requests are logged that match.")
    headers = ["SANDBOX", "TYPE", "HOST", "PROXY", "RULE", "REASON", "LAST SEEN", "COUNT"]
    if wide:
        headers += ["RULE ID", "POLICY", "FIRST SEEN"]
    hosts = shown_hosts(rows)
    for title, colour, section in (("Blocked", "red", blocked), ("Allowed", "green", allowed)):
        if section:
            if blocked and section is allowed:
                say()
            heading(f"{title} requests:", colour)
            print_table(headers, (_counter_cells(row, hosts, wide) for row in section), _SECOND_LINE)


def _counter_cells(row: Row, hosts: dict[tuple[str, str], str], wide: bool) -> list[object]:
    host = row.host if wide else hosts[row.type, row.host]
    cells = [row.sandbox, row.type, host, row.channel, row.rule, row.reason, short_time(row.last_seen), row.times]
    if wide:
        cells += [row.rule_id, row.policy, short_time(row.first_seen)]
    return cells


def _counter_json(row: Row) -> dict[str, object]:
    return {
        "sandbox_id": row.sandbox,
        "type": row.type,
        **host_json(row.host),
        "proxy_type": row.channel,
        "rule": row.rule,
        "rule_id": row.rule_id,
        "reason": row.reason,
        "count": row.times,
        "first_seen": timestamp(row.first_seen),
        "last_seen": timestamp(row.last_seen),
    }


def _history(where: Filter, limit: int | None, cursor: int = 0) -> Iterator[list[LoggedEvent]]:
    """The last `limit` events, or all after `cursor`, a page at a time."""
    if limit is not None:
        yield log_reader.latest_events(where, limit)
        return
    while page := log_reader.events_after(cursor, where):
        cursor = page[-1].id
        yield sorted(page, key=lambda logged: logged.event.time)


def _follow(where: Filter, backlog: int | None) -> Iterator[list[LoggedEvent]]:
    log_id, cursor = log_reader.log_id(), 0
    while True:
        newest = log_reader.last_event_id()
        for page in _history(where, backlog, cursor):
            newest = max([newest, *(logged.id for logged in page)])
            yield page
        time.sleep(_POLL_SECONDS)
        current = log_reader.log_id()
        # A log that was replaced numbers its events from the start again.
        cursor = newest if current == log_id else 0
        log_id, backlog = current, None


def _print_events(page: Sequence[LoggedEvent], wide: bool, as_json: bool) -> None:
    for logged in page:
        if as_json:
            print_json(event_json(logged), one_line=True)
            continue
        event = logged.event
        if event.type == CHANGE:
            who = f"by {logged.user}" + (f" ({event.reason})" if event.reason else "")
            cells = [short_time(event.time), "CHANGE", event.sandbox or "all", event.rule, event.host, who]
            say("   ".join([*cells, event.detail] if wide and event.detail else cells))
            continue
        what = shown_event(event)
        start = [short_time(event.time), f"{VERDICT_WORDS[event.verdict]:<5}", event.sandbox]
        why = [event.rule, event.reason]
        if wide:
            why += [event.rule_id, event.detail, f"sent={logged.sent} received={logged.received}"]
        if sys.stdout.isatty():
            from ..tables import print_entry

            print_entry([*start, what], [event.channel, *why])
        else:
            say("   ".join(filter(None, [*start, event.type, f"{event.channel:<14}", what, *why])))
