"""`sbx settings ls`, `set` and `unset`."""

from __future__ import annotations

import sys
from functools import partial

import click

from ..store import settings
from ..store.approvals import announcements
from ..store.snapshot import PolicySource
from .options import example, json_option
from .output import note, print_json, print_table, say

_MAX_VALUE = 1 << 20


def _shown(value: settings.Value) -> str:
    return ",".join(value) or "-" if isinstance(value, tuple) else str(value).lower()


def _warn_if_inactive(*keys: str) -> None:
    governance = PolicySource(commands_only=True).current().engine.governance
    for key, sentence in settings.load().inactive(governance).items():
        if key in keys:
            note(sentence, "warning")


def _change(key: str, text: str | None) -> str:
    from ..apis.org_hosts import refuse_dropped_hosts

    return _shown(settings.change(key, text, partial(refuse_dropped_hosts, PolicySource().current().engine)))


def _complete_key(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [key for key in settings.meanings() if key.startswith(start)]


@click.command(epilog=example("sbx settings ls"))
@json_option
def ls(as_json: bool) -> None:
    """List the settings and their values."""
    values = {key: settings.load().value(key) for key in settings.meanings()}
    if as_json:
        print_json(values)
    else:
        print_table(
            ["KEY", "VALUE", "MEANING"], ([key, _shown(values[key]), settings.meanings()[key]] for key in values)
        )
    _warn_if_inactive(*values)
    if settings.load().notifies and (error := announcements.load().error):
        note(f"the last notification was not sent: {error}", "warning")
    if governance := PolicySource().current().engine.governance:
        for key, host in governance.api_hosts:
            note(f"{governance.organization} adds {host} to {key}")


@click.command(
    "set",
    epilog=example("sbx settings set wire.decrypt always", "sbx settings set wire.kubernetes_servers k8s.example:6443"),
)
@click.argument("key", shell_complete=_complete_key)
@click.argument("value")
def set_(key: str, value: str) -> None:
    """Change a setting. Separate the hosts of a list with commas. With the VALUE -, it is read from standard input."""
    if value == "-":
        value = sys.stdin.buffer.read(_MAX_VALUE).decode("utf-8-sig", "replace")
    say(f"Set {key} to {_change(key, value)}")
    _warn_if_inactive(key.strip().lower())


@click.command(epilog=example("sbx settings unset wire.decrypt"))
@click.argument("key", shell_complete=_complete_key)
def unset(key: str) -> None:
    """Put a setting back to its default."""
    say(f"Set {key} to its default, {_change(key, None)}")
