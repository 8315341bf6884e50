"""Options, argument types and help that several commands share."""

from __future__ import annotations

import re
from contextlib import suppress

import click

from ..policy.errors import SbxError
from ..store import sandboxes
from ..store.policies.parse import check_name

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def example(*lines: str) -> str:
    """The epilog of a command's help."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def complete_sandbox(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    with suppress(SbxError):
        return [sandbox.name for sandbox in sandboxes.load_all() if sandbox.name.startswith(start)]
    return []


def sandbox_name(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    return None if name is None else check_name(name)


def seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    """A callback that reads a length of time such as `90s`, `15m` or `1h30m`."""
    if text is None:
        return None
    compact = text.replace(" ", "").lower()
    if not re.fullmatch(r"(\d{1,9}(\.\d+)?[smhdw])+", compact):
        raise click.BadParameter("write a length of time such as 30s, 15m, 2h or 7d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(r"([\d.]+)(\w)", compact))


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option("-f", "--force", is_flag=True, help="Do not ask for confirmation.")
sandbox_option = click.option(
    "--sandbox", metavar="NAME", callback=sandbox_name, shell_complete=complete_sandbox, help="For one sandbox only."
)
sandbox_argument = click.argument("sandbox", required=False, shell_complete=complete_sandbox)
