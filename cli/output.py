"""Printing: tables, labelled lines, JSON and messages. Text from outside is made printable here."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from ..policy.errors import SbxError
from ..policy.text import printable

GAP = 3


def say(text: str = "") -> None:
    click.echo(printable(text, sys.maxsize))


def note(text: str, label: str = "note") -> None:
    click.echo(f"{label}: {printable(text)}", err=True)


def report(error: SbxError, label: str = "error") -> None:
    note(str(error), label)
    if error.remedy:
        note(error.remedy, "  try")


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))


def heading(text: str, colour: str) -> None:
    if sys.stdout.isatty():
        from .tables import terminal

        terminal().print(printable(text), style=f"bold {colour}")
    else:
        say(text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], below: Sequence[str] = ()) -> None:
    """In a terminal, coloured and fitted to its width; in a pipe, plain, with one line for each row.

    The columns named in `below` move to a second line of each row if the terminal is too narrow for one.
    """
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        from .tables import print_fitted

        print_fitted(headers, cells, GAP, below)
        return
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    lines = ((" " * GAP).join(map(str.ljust, row, widths)).rstrip() for row in (headers, *cells))
    click.echo("\n".join(lines))


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Labelled lines with their values aligned. Empty values are left out."""
    shown = [(f"{label}:", str(value)) for label, value in fields if value not in ("", None)]
    width = max(len(label) for label, _ in shown)
    for label, value in shown:
        say(f"{label:<{width}} {value}")


def timestamp(moment: float) -> str:
    """RFC 3339 with the local offset, for JSON."""
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="microseconds")


def short_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).strftime("%H:%M:%S %d-%b")


def confirm(question: str, force: bool) -> None:
    if force:
        return
    if not sys.stdin.isatty():
        raise SbxError("this needs confirming, and there is no terminal to ask on", "add -f")
    click.confirm(printable(question), abort=True, err=True)
