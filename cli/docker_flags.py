"""Flags of Docker's sbx that people and scripts bring with them. Each works, or says why it cannot."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from .. import __version__
from ..guard import diagnostics
from ..policy.errors import SbxError
from ..store import paths
from .output import forbid_input, note


def _no_input(context: click.Context, _parameter: click.Parameter, given: bool) -> None:
    if given:
        forbid_input(context)


def _cloud(_context: click.Context, _parameter: click.Parameter, given: bool) -> None:
    if given:
        raise SbxError("there are no cloud sandboxes here", "leave --cloud out")


def _verbose(_context: click.Context, _parameter: click.Parameter, given: bool) -> None:
    if given:
        diagnostics.turn_on_verbose()
        # A daemon that this command starts inherits the variable.
        os.environ.update(diagnostics.verbose_variables())
        note(f"sbx {__version__}, with policies in {paths.policies_dir()} and state in {paths.state_dir()}")


def verbose_flag(*, hidden: bool) -> click.Option:
    meaning = "Show how commands are judged, also in `sbx run`, and have a daemon started now report each decision."
    return click.Option(["--verbose"], is_flag=True, hidden=hidden, expose_value=False, callback=_verbose, help=meaning)


def global_flags(command: click.Command) -> click.Command:
    """Give a command, or a group, the flags that are taken everywhere. Doing so twice does no harm."""
    if not any(parameter.name == "no_input" for parameter in command.params):
        command.params += [
            click.Option([flag], is_flag=True, hidden=True, expose_value=False, callback=callback)
            for flag, callback in (("--no-input", _no_input), ("--cloud", _cloud))
        ]
    if not any(parameter.name == "verbose" for parameter in command.params):
        command.params.append(verbose_flag(hidden=True))
    return command


def _global_scope(context: click.Context, _parameter: click.Parameter, given: bool) -> None:
    if given:
        context.meta["sbx.global"] = True
        note("--global is not needed: without --sandbox, a rule is for every sandbox")


def refuse_two_scopes(sandbox: str | None) -> None:
    if sandbox and click.get_current_context().meta.get("sbx.global"):
        raise click.UsageError("give --global or --sandbox, not both")


def _protocols(_context: click.Context, _parameter: click.Parameter, texts: Sequence[str]) -> frozenset[str]:
    protocols = frozenset(name.strip().lower() for text in texts for name in text.split(","))
    if not protocols <= {"tcp", "udp"}:
        raise click.BadParameter("write tcp, udp or both")
    return protocols


def _query(_context: click.Context, _parameter: click.Parameter, given: Sequence[str]) -> None:
    if given:
        raise SbxError("a rule cannot match a query", "leave --query out, to cover the path with any query")


global_option = click.option("-g", "--global", is_flag=True, hidden=True, expose_value=False, callback=_global_scope)
protocol_option = click.option("--protocol", "protocols", multiple=True, hidden=True, callback=_protocols)
query_option = click.option("--query", multiple=True, hidden=True, expose_value=False, callback=_query)
