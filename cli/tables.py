"""Laying out tables for a terminal: in colour, and never wider than it is. No text is ever cut."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_TIGHT_GAP = 2
_STYLES = {
    **dict.fromkeys(("allow", "ALLOW", "active", "ok"), "green"),
    **dict.fromkeys(("deny", "block", "BLOCK", "problem"), "red"),
    **dict.fromkeys(("ask", "ASK", "warning"), "yellow"),
    **dict.fromkeys(("inactive", "note"), "dim"),
}


@cache
def terminal() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    # Left to itself, rich answers NO_COLOR by keeping bold and dim.
    return Console(markup=False, highlight=False, emoji=False, color_system=None) if console.no_color else console


def styled(cell: str) -> Text:
    return Text(cell, _STYLES.get(cell.strip(), ""))


def print_fitted(headers: Sequence[str], rows: Sequence[Sequence[str]], gap: int, below: Sequence[str]) -> None:
    room = terminal().width
    widths = {place: max(map(cell_len, column)) for place, column in enumerate(zip(headers, *rows, strict=True))}
    if _span(widths, gap) > room:
        gap = _TIGHT_GAP
    moved = [place for place, header in enumerate(headers) if header in below and _span(widths, gap) > room]
    widths = {place: width for place, width in widths.items() if place not in moved}
    while _span(widths, gap) > room and max(widths.values()) > 1:
        widest = max(widths, key=widths.__getitem__)
        widths[widest] -= max(1, widths[widest] - room)
    lines = []
    for row in (headers, *rows):
        columns = [_folded(styled(row[place]), width) for place, width in widths.items()]
        block = [_joined(cells, list(widths.values()), gap) for cells in zip_longest(*columns, fillvalue=Text())]
        block += _second_line([row[place] for place in moved])
        lines += [Text.assemble(line, style="bold") for line in block] if row is headers else block
    terminal().print(*lines, sep="\n", soft_wrap=True)


def print_entry(cells: Sequence[str], rest: Sequence[str]) -> None:
    """One entry of a stream, whose widths are not known beforehand. `rest` goes below if it does not fit beside."""
    first = Text(" " * _TIGHT_GAP).join(map(styled, cells))
    whole = Text.assemble(first, " " * _TIGHT_GAP, (_dotted(rest), "dim"))
    room = terminal().width
    lines = [whole] if whole.cell_len <= room else [*_folded(first, room), *_second_line(rest)]
    terminal().print(*lines, sep="\n", soft_wrap=True)


def _span(widths: dict[int, int], gap: int) -> int:
    return sum(widths.values()) + gap * (len(widths) - 1)


def _folded(text: Text, width: int) -> list[Text]:
    if text.cell_len <= width:
        return [text]
    lines = list(text.wrap(terminal(), width, overflow="fold"))
    for line in lines:
        line.rstrip()
    return lines


def _joined(cells: Sequence[Text], widths: Sequence[int], gap: int) -> Text:
    line = Text()
    for cell, width in zip(cells, widths, strict=True):
        line.append(cell).append(" " * (width + gap - cell.cell_len))
    line.rstrip()
    return line


def _dotted(cells: Sequence[str]) -> str:
    return " · ".join(cell for cell in cells if cell not in ("", "-"))


def _second_line(cells: Sequence[str]) -> list[Text]:
    text, indent = _dotted(cells), "    "
    lines = _folded(Text(text, "dim"), max(terminal().width - len(indent), 1)) if text else []
    return [Text.assemble(indent, line) for line in lines]
