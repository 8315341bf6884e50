"""Options, argument types and help that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from ..policy.durations import parse_duration
from ..policy.errors import SbxError
from ..store import sandboxes
from ..store.policies.parse import check_name
from .output import FORMAT_KEY

F = TypeVar("F", bound=Callable[..., Any])


def example(*lines: str) -> str:
    """The epilog of a command's help."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def complete_sandbox(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    # A shell shows whatever is printed while it completes, so a record that does not load just offers no names.
    with suppress(SbxError):
        return [sandbox.name for sandbox in sandboxes.load_all() if sandbox.name.startswith(start)]
    return []


def sandbox_name(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    return None if name is None else check_name(name)


def seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    """A callback that reads a length of time such as `90s`, `15m` or `1h30m`."""
    if text is None:
        return None
    if (length := parse_duration(text)) is None:
        raise click.BadParameter("write a length of time such as 30s, 15m, 2h or 7d")
    return length


def _remember_format(context: click.Context, _parameter: click.Parameter, name: str | None) -> None:
    context.meta[FORMAT_KEY] = name


def _is_for_a_program(context: click.Context, _parameter: click.Parameter, as_json: bool) -> bool:
    name = context.meta.get(FORMAT_KEY)
    if as_json and name not in (None, "json"):
        raise click.UsageError(f"give --json or --format {name}, not both")
    return as_json or name in ("json", "yaml")


def json_option(command: F) -> F:
    """`--json`, and Docker's `--format`. `as_json` is true for YAML too, which `print_json` then writes."""
    formats = click.Choice(["table", "json", "yaml"], case_sensitive=False)
    command = click.option(
        "--format", type=formats, hidden=True, is_eager=True, expose_value=False, callback=_remember_format
    )(command)
    return click.option("--json", "as_json", is_flag=True, callback=_is_for_a_program, help="Print JSON.")(command)


def refuse_quiet_json(quiet: bool, as_json: bool) -> None:
    if quiet and as_json:
        raise click.UsageError("-q cannot be given with --json or --format")


force_option = click.option("-f", "--force", is_flag=True, help="Do not ask for confirmation.")
sandbox_option = click.option(
    "--sandbox", metavar="NAME", callback=sandbox_name, shell_complete=complete_sandbox, help="For one sandbox only."
)
sandbox_argument = click.argument("sandbox", required=False, shell_complete=complete_sandbox)
