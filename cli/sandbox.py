"""`sbx create`, `ls` and `rm`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from ipaddress import ip_network
from typing import Any, TypeVar

import click

from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX
from ..store import approvals, policy_edit, sandboxes, secrets
from ..store.policy_file import check_name
from ..store.sandboxes import Sandbox
from .options import complete_sandbox, example, json_option
from .output import print_json, print_table, say, short_time, timestamp

F = TypeVar("F", bound=Callable[..., Any])

_CREATE_OPTIONS = (
    click.option("--workspace", "workspaces", multiple=True, metavar="PATH[:ro]", help="A folder for `sbx run`."),
    click.option("--source", "sources", multiple=True, metavar="CIDR", help="Clients at these addresses are it."),
    click.option("--profile", metavar="NAME", help="Also apply the policies of this profile."),
)


def create_options(command: F) -> F:
    """The options of `create`, which `run` has too. They are the keyword arguments of `register`."""
    for option in reversed(_CREATE_OPTIONS):
        command = option(command)
    return command


def register(name: str, *, workspaces: Sequence[str], sources: Sequence[str], profile: str | None) -> Sandbox:
    return sandboxes.create(
        Sandbox(
            check_name(name),
            workspaces=tuple(map(_workspace, workspaces)),
            sources=tuple(map(_source, sources)),
            profile=None if profile is None else check_name(profile, "profile"),
        )
    )


def forget(name: str) -> None:
    """Remove a sandbox with all that was granted to it, so that a later one of that name starts clean."""
    sandboxes.remove(name)
    policy_edit.remove_sandbox_policy(name)
    approvals.remove_all(name)
    secrets.forget_sandbox(name)


def _workspace(text: str) -> str:
    path = text.removesuffix(":ro")
    return os.path.abspath(os.path.expanduser(path)) + text[len(path) :]


def _source(text: str) -> str:
    try:
        return str(ip_network(text.strip().strip("[]"), strict=False))
    except ValueError:
        raise SbxError(f'"{text}" is not an address or a range', "write it as 172.18.0.5 or 172.18.0.0/24") from None


@click.command(epilog=example("sbx create build --source 172.18.0.0/24"))
@click.argument("name")
@create_options
def create(name: str, **options: Any) -> None:
    """Register a sandbox, so that it has rules and log rows of its own."""
    register(name, **options)
    say(f'Created sandbox {name}. Point a shell at it with: eval "$(sbx env {name})"')


@click.command(epilog=example("sbx ls"))
@json_option
def ls(as_json: bool) -> None:
    """List the sandboxes."""
    found = sandboxes.load_all()
    if as_json:
        entries = [{**one._asdict(), "created_at": timestamp(one.created_at)} for one in found]
        print_json({"sandboxes": [{key: value for key, value in one.items() if key != "token"} for one in entries]})
    elif found:
        print_table(["SANDBOX", "MODE", "PROFILE", "SOURCES", "WORKSPACES", "CREATED"], map(_cells, found))
    else:
        say("There are no sandboxes. Make one with: sbx create NAME")


def _cells(sandbox: Sandbox) -> list[str]:
    lists = [",".join(values) or "-" for values in (sandbox.sources, sandbox.workspaces)]
    mode = "audit" if sandbox.audit else "enforce"
    return [sandbox.name, mode, sandbox.profile or "-", *lists, short_time(sandbox.created_at)]


@click.command(epilog=example("sbx rm build"))
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_sandbox)
@click.option("-f", "--force", is_flag=True, help="Say nothing of a sandbox that does not exist.")
def rm(names: Sequence[str], force: bool) -> None:
    """Remove sandboxes with their rules, kits, approvals and secrets. Their log rows stay."""
    if DEFAULT_SANDBOX in names:
        raise SbxError(f'the sandbox "{DEFAULT_SANDBOX}" cannot be removed')
    for name in () if force else names:
        if not sandboxes.exists(name):
            raise sandboxes.unknown(name)
    for name in names:
        forget(name)
        say(f"Removed sandbox {name}")
