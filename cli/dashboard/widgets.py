"""The dashboard's table and its sparklines. Text from the log is never read as markup."""

from __future__ import annotations

import re
import time
from collections.abc import Hashable, Sequence
from datetime import date

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import DataTable, Sparkline, Static

from ...policy.text import printable
from ..policy.log import VERDICT_WORDS, shown_hosts
from ..tables import styled
from .feed import Entry

# A column's header, its width, and the narrowest screen that shows it. WHAT takes the room that is left.
_COLUMNS = (
    ("TIME", 8, 0),
    ("", 5, 0),
    ("SANDBOX", 9, 0),
    ("TYPE", 10, 110),
    ("WHAT", 0, 0),
    ("PROXY", 14, 100),
    ("RULE", 18, 70),
    ("REASON", 24, 150),
    ("COUNT", 6, 0),
)


class Trend(Vertical):
    """A sparkline of recent activity, with its total as the caption."""

    def compose(self) -> ComposeResult:
        yield Static(markup=False)
        yield Sparkline()

    def show(self, caption: str, values: Sequence[int]) -> None:
        self.query_one(Static).update(caption)
        self.query_one(Sparkline).data = values


class EntryTable(DataTable[Text]):
    """The table of entries on every page.

    The cursor stays on its entry as rows come and move, so a key acts on what the person was looking at.
    """

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cell_padding=1, cursor_foreground_priority="renderable")
        self.entries: list[Entry] = []
        # The key of a waiting request that was just answered here, and so may leave from under the cursor.
        self.answered: Hashable = None
        self._drawn_width = 0

    @property
    def selected(self) -> Entry | None:
        return self.entries[self.cursor_row] if self.cursor_row < len(self.entries) else None

    def show(self, entries: list[Entry], *, same_list: bool) -> None:
        selected = self.selected if same_list else None
        if selected and selected.key not in (present := {entry.key for entry in entries}):
            if selected.pending and (selected.key == self.answered or not entries):
                nearest = [*self.entries[self.cursor_row :], *reversed(self.entries[: self.cursor_row])]
                selected, self.answered = next((entry for entry in nearest if entry.key in present), None), None
            else:
                entries = [*entries, selected]
        if entries != self.entries or self.size.width != self._drawn_width or not same_list:
            keys = [entry.key for entry in entries]
            row = keys.index(selected.key) if selected and selected.key in keys else 0
            offset = self.scroll_y
            self.entries = entries
            self._draw()
            self.move_cursor(row=row, scroll=False)
            self.call_after_refresh(self.scroll_to, y=offset if same_list else 0, animate=False, immediate=True)

    def _draw(self) -> None:
        self._drawn_width = room = self.size.width
        widths = {header: width for header, width, needs in _COLUMNS if room >= needs}
        if "PROXY" in widths:
            widths["RULE"] += (room - 100) // 4
        elif self.entries and self.entries[0].pending:
            # On a narrow screen the request needs the room, and the details pane shows the rule anyway.
            widths.pop("RULE", None)
        widths["WHAT"] = max(room - self.styles.scrollbar_size_vertical - sum(widths.values()) - 2 * len(widths), 8)
        self.clear(columns=True)
        for header, width in widths.items():
            self.add_column(header, width=width)
        hosts = shown_hosts(entry.event for entry in self.entries)
        for entry in self.entries:
            cells = _cells(entry, hosts[entry.event.type, entry.event.host])
            self.add_row(*(_cut(cells[header], width) for header, width in widths.items()))


def _cells(entry: Entry, shown_host: str) -> dict[str, Text]:
    event = entry.event
    host = event.host if event.path else shown_host
    what = f"$ {host}" if event.type == "command" else f"{event.method} {host}{event.path}".lstrip()
    today = date.fromtimestamp(event.time) == date.today()
    count = str(entry.times) if entry.times < 10**6 else f"{entry.times / 10**6:.1f}M"
    texts = {
        "TIME": time.strftime("%H:%M:%S" if today else "%d-%b", time.localtime(event.time)),
        "SANDBOX": event.sandbox,
        "TYPE": event.type,
        "WHAT": what,
        "PROXY": event.channel,
        "RULE": event.rule,
        "REASON": event.reason,
        "COUNT": count.rjust(6),
    }
    return {"": styled(VERDICT_WORDS[event.verdict]), **{name: Text(printable(text)) for name, text in texts.items()}}


def _cut(text: Text, width: int) -> Text:
    """A port at the end is kept, as it may be all that tells two rows apart."""
    if text.cell_len > width and (port := re.search(r":\d{1,5}$", text.plain)):
        text.truncate(max(width - len(port[0]), 1), overflow="ellipsis")
        return text.append(port[0])
    text.truncate(width, overflow="ellipsis")
    return text
