"""Printing: tables, labelled lines, JSON and messages. Text from outside is made printable here."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from ..policy.errors import SbxError
from ..policy.text import printable
from ..system.tracebacks import frames

GAP = 3
# Keys of click's `meta`, which all the contexts of one command line share.
FORMAT_KEY = "sbx.format"
_NO_INPUT_KEY = "sbx.no_input"


def _chosen(key: str) -> object:
    context = click.get_current_context(silent=True)
    return context.meta.get(key) if context else None


def say(text: str = "") -> None:
    click.echo(printable(text, sys.maxsize))


def note(text: str, label: str = "note") -> None:
    click.echo(f"{label}: {printable(text)}", err=True)


def report(error: SbxError, label: str = "error") -> None:
    note(str(error), label)
    if error.remedy:
        note(error.remedy, "  try")


def report_internal_error(error: BaseException) -> None:
    """Show a fault of our own by its type and frames. Its message may quote a secret, and is left out."""
    note(f"internal error ({type(error).__name__}); please report it, with these lines", "error")
    for frame in frames(error):
        click.echo(f"  {printable(frame)}", err=True)


def print_json(value: object, *, one_line: bool = False) -> None:
    """Print a result for a program to read: as JSON, or with `--format yaml` as a YAML document."""
    text = json.dumps(value, indent=None if one_line else 2)
    if _chosen(FORMAT_KEY) != "yaml":
        click.echo(text)
        return
    from ruamel.yaml import YAML

    yaml = YAML()
    # The documents of a stream need a mark between them.
    yaml.explicit_start = one_line
    yaml.dump(json.loads(text), sys.stdout)
    sys.stdout.flush()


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


def forbid_input(context: click.Context) -> None:
    context.meta[_NO_INPUT_KEY] = True


def can_ask() -> bool:
    """Whether there is a terminal to ask a question on, and `--no-input` was not given."""
    return sys.stdin.isatty() and not _chosen(_NO_INPUT_KEY)


def confirm(question: str, force: bool) -> None:
    if force:
        return
    if not can_ask():
        cause = "--no-input was given" if _chosen(_NO_INPUT_KEY) else "there is no terminal to ask on"
        raise SbxError(f"this needs confirming, and {cause}", "add -f")
    click.confirm(printable(question), abort=True, err=True)
