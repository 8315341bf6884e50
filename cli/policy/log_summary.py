"""`sbx policy log --summary`."""

from __future__ import annotations

import shutil
import sys
import time
from typing import NamedTuple

from ...authoring.log_summary import MAX_ENTRIES, Summary, summarise
from ...policy.text import printable
from ...store.log.event_json import event_json, host_json
from ...store.log.totals import Stretch, Total, Totals
from ..output import heading, note, print_json, report, say, short_time, timestamp

DEFAULT_SECONDS = 24 * 3600
_PIPE_COLUMNS = 200
_FEWEST_LINES = 24
_WIDEST_CELL = 26


class _Part(NamedTuple):
    """A heading and its rows, of which there are `total` in all. The last cell of a row is the one that may be long."""

    title: str
    colour: str
    rows: list[list[str]]
    total: int


def print_summary(sandbox: str | None, since: float | None, as_json: bool) -> None:
    stretch = Stretch(time.time() - DEFAULT_SECONDS if since is None else since, sandbox)
    summary = summarise(stretch)
    for problem in summary.problems[:1]:
        report(problem, "warning")
    if as_json:
        print_json(_json(stretch, summary))
        return
    # The options allow an age that reaches back before the calendar's start.
    start = f"Since {short_time(max(stretch.since, 0))}, in {sandbox or 'all sandboxes'}"
    say(f"{start}: {summary.allowed:,} allowed, {summary.refused.times:,} refused")
    size, parts = shutil.get_terminal_size(), _parts(summary)
    # The first line, a note and the prompt need room too.
    room = max(size.lines, _FEWEST_LINES) - 3 - len(parts)
    for part, shown in zip(parts, _share(room, [len(part.rows) for part in parts]), strict=True):
        _print_part(part, shown, size.columns if sys.stdout.isatty() else _PIPE_COLUMNS)
    if summary.unjudged:
        note(f"{summary.unjudged:,} older commands were not read for changes; narrow --since")


def _parts(summary: Summary) -> list[_Part]:
    refused = [[_times(one.times), one.sandbox, one.rule, one.what] for one in summary.refused.first]
    waiting = [[_times(one.times), one.sandbox, one.id, one.resource] for one in summary.waiting]
    hosts = [[_times(one.times), "reached" if one.reached else "not reached", one.host] for one in summary.new_hosts]
    outside = [[_times(one.times), one.sandbox, one.what] for one in summary.outside.first]
    changes = [
        [short_time(one.event.time), one.user, one.event.sandbox or "all", one.event.host] for one in summary.changes
    ]
    return [
        _Part("Refused", "red", refused, summary.refused.kinds),
        _Part("Waiting for approval", "yellow", waiting, len(waiting)),
        _Part("New hosts", "cyan", hosts, len(hosts)),
        _Part("Changed outside", "magenta", outside, summary.outside.kinds),
        _Part("Policy, settings, secrets and answers", "blue", changes, summary.change_count),
    ]


def _times(count: int) -> str:
    return f"{count:,}x"


def _share(room: int, wanted: list[int]) -> list[int]:
    """Deal out lines evenly. What a short part does not need goes to the others."""
    given = [0] * len(wanted)
    for done, place in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        given[place] = min(wanted[place], (room - sum(given)) // (len(wanted) - done))
    return given


def _print_part(part: _Part, shown: int, columns: int) -> None:
    count = f"{shown} of {part.total:,}" if shown < part.total else str(part.total or "none")
    heading(f"{part.title}: {count}", part.colour)
    rows = [[*(printable(cell, _WIDEST_CELL) for cell in row[:-1]), row[-1]] for row in part.rows[:shown]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(printable("  " + "  ".join(map(str.ljust, row, widths)).rstrip(), columns))


def _json(stretch: Stretch, summary: Summary) -> dict[str, object]:
    waiting = [
        {"id": one.id, "sandbox_id": one.sandbox, "type": one.type, **host_json(one.resource), "count": one.times}
        for one in summary.waiting[:MAX_ENTRIES]
    ]
    hosts = [
        {"host": one.host, "reached": one.reached, "count": one.times, "first_seen": timestamp(one.first_seen)}
        for one in summary.new_hosts[:MAX_ENTRIES]
    ]
    return {
        "since": timestamp(max(stretch.since, 0)),
        "sandbox_id": stretch.sandbox,
        "decisions": {"allowed": summary.allowed, "refused": summary.refused.times},
        "refused": _totals_json(summary.refused),
        "waiting": {"total": len(summary.waiting), "entries": waiting},
        "new_hosts": {"total": len(summary.new_hosts), "entries": hosts},
        "changed_outside": {**_totals_json(summary.outside), "not_read": summary.unjudged},
        "changes": {"total": summary.change_count, "entries": list(map(event_json, summary.changes))},
    }


def _totals_json(totals: Totals) -> dict[str, object]:
    return {"total": totals.kinds, "entries": list(map(_total_json, totals.first))}


def _total_json(total: Total) -> dict[str, object]:
    return {
        "sandbox_id": total.sandbox,
        "type": total.type,
        **host_json(total.what),
        "rule": total.rule,
        "count": total.times,
        "last_seen": timestamp(total.last_seen),
    }
