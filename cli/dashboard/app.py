"""The dashboard's screen and keys."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Literal, TypeVar, cast

from rich.filesize import decimal
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Footer, Input, Static, Tab, Tabs

from ...policy.errors import SbxError
from ...policy.text import printable
from ...store.approvals.queue import Answer
from ...store.log.reader import Filter
from ..attributing import attributed
from . import changes
from .changes import Change
from .details import describe
from .feed import ACTIVITY_MINUTES, Entry, Feed, Page, Picture, Query
from .widgets import EntryTable, Trend

T = TypeVar("T")

_REFRESH_SECONDS = 1.0
_EMPTY = {
    "decisions": 'Nothing is logged yet. Send a shell through the proxy with: eval "$(sbx env)"',
    "timeline": "Nothing is logged yet.",
    "approvals": "No requests are waiting for approval.",
}
_KEYS = """\
a d  allow or deny the host in its sandbox     A D  in all      u  undo
Approvals:  a always   o once   h for an hour   x dismiss
Filters:    s sandbox   t type   v blocked or allowed   / text   Esc none
1 2 3  pages    Enter  this sandbox's timeline    Tab  scroll this pane
?  back to the details    q  quit"""


class Dashboard(App[None]):
    """The Textual application. `wanted` is the query that the keys chose, and `picture` the last answer drawn."""

    TITLE = "sbx dashboard"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "EntryTable"
    crash: Exception | None = None
    CSS = """
    #status { height: 1; padding: 0 1; background: $panel; text-wrap: nowrap; text-overflow: ellipsis; }
    #trends { height: 3; }
    Trend { padding: 0 1; }
    Trend Static { text-wrap: nowrap; text-overflow: ellipsis; }
    Trend Sparkline { height: 2; }
    Trend .sparkline--min-color { color: $panel; }
    #allowed .sparkline--max-color { color: $success; }
    #blocked .sparkline--max-color { color: $error; }
    #bar { height: 2; }
    Tabs { width: 46; }
    #filters { width: 1fr; height: 1; padding-right: 1; text-align: right; color: $text-warning; }
    EntryTable { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; }
    EntryTable > .datatable--cursor { background: $primary 35%; text-style: bold; }
    #pane { height: 7; padding: 0 1; border: round $panel-lighten-2; scrollbar-size-vertical: 1; }
    #message { padding: 0 1; }
    #message, Input { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "rule('allow', False)", "allow", key_display="a/A"),
        Binding("A", "rule('allow', True)", "allow for all sandboxes", show=False),
        Binding("d", "rule('deny', False)", "deny", key_display="d/D"),
        Binding("D", "rule('deny', True)", "deny for all sandboxes", show=False),
        Binding("o", "answer('once')", "approve once", show=False),
        Binding("h", "answer('for')", "approve for an hour", show=False),
        Binding("x", "answer('dismiss')", "dismiss a request", show=False),
        Binding("u", "undo", "undo"),
        # With priority these act before the next key is read, so quickly typed text is not taken for commands.
        Binding("slash", "search", "find", priority=True),
        Binding("1", "page('decisions')", "decisions", show=False, priority=True),
        Binding("2", "page('timeline')", "timeline", show=False, priority=True),
        Binding("3", "page('approvals')", "approvals", show=False, priority=True),
        Binding("s", "next_sandbox", "sandbox"),
        Binding("t", "next_type", "type"),
        Binding("v", "next_verdict", "blocked, allowed or both", show=False),
        Binding("escape", "clear_filters", "clear the filters", show=False),
        Binding("question_mark", "keys", "keys"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", "quit", show=False, priority=True),
    ]

    def __init__(self, sandbox: str | None = None) -> None:
        super().__init__()
        self.wanted = Query("decisions", Filter(sandbox))
        self.picture: Picture | None = None
        self._table = EntryTable()
        self._stale = asyncio.Event()
        self._done: list[Change] = []
        self._changing = asyncio.Lock()
        self._showing_keys = False

    def _handle_exception(self, error: Exception) -> None:
        """Keep the error for `main` to report. Textual would print its message and every local value."""
        self.crash = self.crash or error
        super()._handle_exception(error)
        self._exit_renderables.clear()

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield Horizontal(Trend(id="allowed"), Trend(id="blocked"), Trend(id="bytes"), id="trends")
        tabs = Tabs(*(Tab(f"{number} {page.capitalize()}", id=page) for number, page in enumerate(_EMPTY, 1)))
        tabs.can_focus = False
        yield Horizontal(tabs, Static(id="filters", markup=False), id="bar")
        yield self._table
        yield VerticalScroll(Static(id="details", markup=False), id="pane")
        yield Static(id="message")
        yield Input(placeholder="Text in the host, command, rule or reason", compact=True)
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._keep_reading())

    async def _keep_reading(self) -> None:
        feed = Feed()
        while True:
            self._stale.clear()
            try:
                picture = await asyncio.to_thread(feed.read, self.wanted)
            except (SbxError, OSError) as error:
                self._say(f"error: {error}", "red")
            else:
                if picture.query == self.wanted and self.is_running:
                    self._show(picture)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _REFRESH_SECONDS)

    def _show(self, picture: Picture) -> None:
        self._table.show(picture.entries, same_list=bool(self.picture and self.picture.query == picture.query))
        self.picture = picture
        self.query_one("#status", Static).update(_status(picture))
        waiting = f" ({picture.waiting})" if picture.waiting else ""
        self.query_one("#approvals", Tab).label = f"3 Approvals{waiting}"
        for name in ("allowed", "blocked", "bytes"):
            values = [getattr(slot, name) for slot in picture.activity]
            total = decimal(sum(values)) if name == "bytes" else f"{sum(values):,} {name}"
            self.query_one(f"#{name}", Trend).show(f"{total}, {ACTIVITY_MINUTES} min", values)
        self._show_details()

    def _show_details(self) -> None:
        details, entry = self.query_one("#details", Static), self._table.selected
        if self._showing_keys or self.picture is None:
            details.update(_KEYS)
        elif entry:
            details.update(describe(entry, self.picture.snapshot))
        else:
            page, where = self.picture.query
            details.update(_EMPTY[page] if where == Filter() else "Nothing matches the filters. Esc clears them.")

    def _say(self, text: str, style: str = "") -> None:
        message = self.query_one("#message", Static)
        message.update(Text(printable(text, 300), style))
        message.display = bool(text)

    def _want(self, page: Page | None = None, **filters: Any) -> None:
        where = self.wanted.where._replace(**filters)
        self.wanted = Query(page or self.wanted.page, where)
        self.query_one(Tabs).active = self.wanted.page
        verdict = {True: "allowed", False: "blocked", None: ""}[where.allowed]
        shown = [where.sandbox, where.type, verdict, where.text and f'"{where.text}"']
        self.query_one("#filters", Static).update(printable(" · ".join(filter(None, shown))))
        self._stale.set()

    def on_resize(self) -> None:
        self.call_after_refresh(self._stale.set)

    def on_tabs_tab_activated(self) -> None:
        self._want(cast(Page, self.query_one(Tabs).active))

    def on_data_table_row_highlighted(self) -> None:
        self._show_details()

    def on_data_table_row_selected(self) -> None:
        if entry := self._table.selected:
            self._want("timeline", sandbox=entry.event.sandbox)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self._want(text=changed.value.strip() or None)

    def on_input_submitted(self) -> None:
        self.query_one(Input).display = False
        self._table.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("search", "page") or not isinstance(self.focused, Input)

    def action_page(self, page: Page) -> None:
        self._want(page)

    def action_search(self) -> None:
        self.query_one(Input).display = True
        self.set_focus(self.query_one(Input))

    def action_next_sandbox(self) -> None:
        self._want(sandbox=_after(self.wanted.where.sandbox, self.picture.sandboxes if self.picture else []))

    def action_next_type(self) -> None:
        self._want(type=_after(self.wanted.where.type, ("network", "command", "filesystem")))

    def action_next_verdict(self) -> None:
        self._want(allowed=_after(self.wanted.where.allowed, (False, True)))

    def action_clear_filters(self) -> None:
        self.query_one(Input).clear()
        self.on_input_submitted()
        self._say("")
        self._want(**Filter()._asdict())

    def action_keys(self) -> None:
        self._showing_keys = not self._showing_keys
        self._show_details()

    def action_rule(self, decision: Literal["allow", "deny"], everywhere: bool) -> None:
        if (entry := self._table.selected) is None:
            return
        self._showing_keys = False
        if entry.pending and decision == "allow" and not everywhere:
            self.action_answer("always")
        else:
            self._change(lambda: changes.rule_on_host(entry.event, decision, everywhere), entry)

    def action_answer(self, how: Answer) -> None:
        if (entry := self._table.selected) and (pending := entry.pending):
            self._change(lambda: changes.answer(pending, how), entry)
        else:
            self._say("That key answers a request on the Approvals page")

    def action_undo(self) -> None:
        def undo() -> Change:
            if not self._done:
                return Change("There is nothing to undo")
            last = self._done[-1]
            assert last.undo
            last.undo()
            return Change(f"Undone: {self._done.pop().summary}")

        self._change(undo)

    def _change(self, make: Callable[[], Change], about: Entry | None = None) -> None:
        """Changes wait for a file lock, so they run on a thread, in the order of their keys."""

        def make_and_log() -> Change:
            warnings: list[str] = []
            with attributed("dashboard", warnings.append):
                change = make()
            return change._replace(summary="; ".join([change.summary, *warnings]))

        async def run() -> None:
            async with self._changing:
                try:
                    change = await asyncio.to_thread(make_and_log)
                except (SbxError, OSError) as error:
                    remedy = getattr(error, "remedy", "")
                    self._say(f"{error}; try: {remedy}" if remedy else str(error), "red")
                    return
                self._table.answered = about and about.key
                if change.undo:
                    self._done.append(change)
                self._say(f"{change.summary}; u undoes it" if change.undo else change.summary, "bold")
                self._stale.set()

        self.run_worker(run())


def _after(current: T | None, choices: Sequence[T]) -> T | None:
    """The next choice of a filter, where None is all."""
    ring = [None, *choices, None]
    return ring[ring.index(current) + 1] if current in ring else None


def _status(picture: Picture) -> Text:
    snapshot, daemon = picture.snapshot, picture.daemon
    parts = [("sbx", "bold")]
    parts.append((f"proxy on {daemon.listeners['forward'][0]}", "") if daemon else ("the daemon is not running", "red"))
    governance = snapshot.engine.governance
    parts.append((f"managed by {governance.organization}" if governance else "local policy", ""))
    if trouble := snapshot.engine.refusal.reason if snapshot.engine.refusal else next(iter(snapshot.problems), None):
        parts.append((str(trouble), "red"))
    return Text(" · ").join(Text(printable(text), style) for text, style in parts)
