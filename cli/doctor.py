"""`sbx doctor`."""

from __future__ import annotations

import sys

import click

from .options import example, json_option
from .output import print_json, print_table, say


@click.command(epilog=example("sbx doctor", "sbx doctor --json"))
@json_option
def doctor(as_json: bool) -> None:
    """Check what usually goes wrong, and name the remedy. Exits 1 on a problem, but not on a warning."""
    from .doctor_checks import run_all

    results = run_all()
    problems, warnings = (sum(result.status == status for result in results) for status in ("problem", "warning"))
    if as_json:
        print_json({"ok": not problems, "checks": [result._asdict() for result in results]})
    else:
        rows = []
        for result in results:
            rows.append([result.status, result.name, result.detail])
            if result.remedy:
                rows.append(["", "", f"try: {result.remedy}"])
        print_table(["STATUS", "CHECK", "DETAIL"], rows)
        say()
        say(f"{_count(problems, 'problem')}, {_count(warnings, 'warning')}")
    sys.exit(1 if problems else 0)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
