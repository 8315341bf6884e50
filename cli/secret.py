"""`sbx secret set`, `set-custom`, `ls` and `rm`. None of them ever prints a value."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from ..credentials import backends, services
from ..credentials import index as secrets
from ..credentials.model import GLOBAL, Credential, Secret
from ..credentials.registry import kind_of
from ..credentials.selection import Selector, listing, secret_name
from ..policy.errors import SbxError
from ..store import sandboxes
from ..store.settings import host_pattern
from .options import example, force_option, json_option, sandbox_option, seconds
from .output import confirm, note, print_json, print_table, say, timestamp

F = TypeVar("F", bound=Callable[..., Any])

_PLACES = {
    backends.KEYRING: "in the OS keyring",
    backends.FILE: "in a file that only you can read, as no OS keyring is usable",
    backends.COMMAND: "as a command for the daemon to run",
}


def _refresh(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text and text.strip().lower() == "on-demand":
        return 0.0
    return seconds(context, parameter, text)


def _complete_service(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in services.shipped() if name.startswith(start)]


# `_store` refuses an extra argument itself. Click's own error would quote it, and it is most likely the key.
_EXTRA_ARGUMENTS = {"allow_extra_args": True}
_global_option = click.option("-g", "--global", "global_", is_flag=True, help="For every sandbox.")
_SET_OPTIONS = (
    _global_option,
    sandbox_option,
    click.option("--value-stdin", is_flag=True, help="Read the value from stdin, as is done whenever that is a pipe."),
    click.option("-t", "--token", "--value", "value", help="The value. Shell history and `ps` will show it."),
    click.option("--command", metavar="CMD", help="A shell command that prints the value. It runs on this machine."),
    click.option("--refresh", metavar="TIME", callback=_refresh, help="Keep its output this long (55m), or on-demand."),
    click.option("--no-verify", is_flag=True, help="Do not try the command now."),
    click.option("--show-error", is_flag=True, help="Show what a failing command printed, which may hold the secret."),
    click.option("-f", "--force", is_flag=True, hidden=True, expose_value=False),
)


def _set_options(command: F) -> F:
    """The options that both ways of setting have. They are the keyword arguments of `_store`."""
    for option in reversed(_SET_OPTIONS):
        command = option(command)
    return command


@click.command(
    "set",
    context_settings=_EXTRA_ARGUMENTS,
    epilog=example(
        "sbx secret set anthropic",
        'sbx secret set github --command "gh auth token" --sandbox build',
        'sbx secret set aws --command "aws configure export-credentials --profile dev"',
    ),
)
@click.argument("service", shell_complete=_complete_service)
@click.option("--host", "hosts", multiple=True, metavar="HOST", help="A host to add to the service's own. Repeatable.")
@_set_options
def set_(service: str, hosts: Sequence[str], **options: Any) -> None:
    """Store the key of a known service, such as anthropic, aws, github, google or openai."""
    secret = secrets.service_secret(service, hosts=hosts)
    # Before the key is asked for, so that the user can still decide against it.
    if warning := services.get(secret.name).warning:
        note(warning, "warning")
    _store(secret, **options)


@click.command(
    context_settings=_EXTRA_ARGUMENTS,
    epilog=example("sbx secret set-custom --host api.example.com --env EXAMPLE_KEY --value-stdin < key.txt"),
)
@click.option("--host", "hosts", multiple=True, required=True, metavar="HOST", help="Where it may go. Repeatable.")
@click.option("--env", "variable", required=True, metavar="VAR", help="The variable that holds the placeholder.")
@click.option("--header", "headers", multiple=True, metavar="NAME", help="Swap it in this header only. Repeatable.")
@click.option("--placeholder", default="", metavar="TEXT", help="For clients that check a key's form: sk-{rand}.")
@_set_options
def set_custom(hosts: Sequence[str], variable: str, headers: Sequence[str], placeholder: str, **options: Any) -> None:
    """Store a key for hosts of your choice."""
    _store(secrets.custom_secret(variable, GLOBAL, hosts, headers, placeholder), **options)


def _store(
    secret: Secret,
    *,
    global_: bool,
    sandbox: str | None,
    value_stdin: bool,
    value: str | None,
    command: str | None,
    refresh: float | None,
    no_verify: bool,
    show_error: bool,
) -> None:
    if click.get_current_context().args:
        raise click.UsageError("there is an argument too many; pipe the value in, or give none to be asked for it")
    if [value_stdin, value is not None, command is not None].count(True) > 1:
        raise click.UsageError("give only one of --value-stdin, --value and --command")
    if command is None and (refresh is not None or no_verify):
        raise click.UsageError("--refresh and --no-verify go with --command")
    if command is not None and not command.strip():
        raise click.UsageError("--command is empty")
    if scope := _scope(global_, sandbox):
        secret = secret._replace(sandbox=sandboxes.get(scope).name)
    before = secrets.load().secrets
    kind_of(secret).load_libraries()
    if command is None:
        value = backends.decode(_ask(secret, value_stdin) if value is None else os.fsencode(value))
        _check(secret, value, before)
    else:
        secret = secret._replace(command=command, refresh=secret.refresh if refresh is None else refresh)
        if not no_verify:
            _check(secret, _run_command(command, show_error), before)
    stored = secrets.put(secret, value)
    say(f"Stored {secret.name} {_whose(secret)} {_PLACES[stored.secret.storage]}")
    say("Sandboxes get its placeholder from `sbx env` and `sbx run`. Its hosts still need an allow rule.")
    if dropped := ", ".join(stored.dropped_hosts):
        note(f"it no longer goes to {dropped}; to keep a host, give it again with --host", "warning")
    for leftover in stored.leftovers:
        note(f"{leftover}; {leftover.remedy}", "warning")


def _check(secret: Secret, value: str, others: Sequence[Secret]) -> None:
    secrets.check_value(secret, value, others)
    if warning := secrets.value_warning(value):
        note(warning, "warning")


def _ask(secret: Secret, from_stdin: bool) -> bytes:
    if from_stdin or not sys.stdin.isatty():
        return sys.stdin.buffer.read(backends.MAX_VALUE_BYTES + 1)
    answers = [click.prompt(question, hide_input=True, err=True) for question in kind_of(secret).prompts(secret)]
    return os.fsencode(":".join(answers))


def _run_command(command: str, show_error: bool) -> str:
    try:
        return backends.run(command)
    except backends.CommandFailed as error:
        if show_error:
            for line in error.stderr.splitlines():
                note(line, "command")
        raise


def _scope(global_: bool, sandbox: str | None) -> str:
    if global_ and sandbox:
        raise click.UsageError("give only one of --global and --sandbox")
    return sandbox or GLOBAL


def _whose(secret: Secret) -> str:
    return f"for sandbox {secret.sandbox}" if secret.sandbox else "for all sandboxes"


@click.command(epilog=example("sbx secret ls", "sbx secret ls --sandbox build --json"))
@click.option("-g", "--global", "global_", is_flag=True, help="Only those for every sandbox.")
@sandbox_option
@click.option("--service", metavar="NAME", shell_complete=_complete_service, help="Only this service's.")
@json_option
def ls(global_: bool, sandbox: str | None, service: str | None, as_json: bool) -> None:
    """List the secrets, where each is kept and where it may go. With --sandbox, those that it gets."""
    index, scope = secrets.load(), _scope(global_, sandbox)
    if scope:
        scope = sandboxes.get(scope).name
    found = listing(index, scope if global_ or sandbox else None, service)
    if as_json:
        keys = {"secrets": "service", "custom_secrets": "custom"}
        print_json({key: [_entry(one) for one in found if one.secret.type == type] for key, type in keys.items()})
    elif found:
        print_table(["SCOPE", "TYPE", "NAME", "SECRET", "HOSTS"], map(_cells, found))
    else:
        say(f"There are no {'such ' if index.secrets else ''}secrets. Store one with: sbx secret set SERVICE")


def _entry(credential: Credential) -> dict[str, object]:
    secret = credential.secret
    return {
        "scope": f"sandbox:{secret.sandbox}" if secret.sandbox else "global",
        "type": secret.type,
        "name": secret.name,
        "storage": secret.storage,
        "refresh_seconds": secret.refresh if secret.command else None,
        "variables": credential.variables,
        "placeholder": secret.placeholder,
        "hosts": credential.hosts,
        "headers": credential.headers,
        "updated_at": timestamp(secret.updated_at),
    }


def _cells(credential: Credential) -> list[object]:
    secret = credential.secret
    kept = f"(from command, {_period(secret.refresh)})" if secret.command else f"(stored in {secret.storage})"
    return [_entry(credential)["scope"], secret.type, secret.name, kept, ",".join(credential.hosts)]


def _period(refresh: float) -> str:
    if not refresh:
        return "on demand"
    minutes, rest = divmod(refresh, 60)
    return f"every {refresh:g}s" if rest else f"every {minutes:g}m"


@click.command(epilog=example("sbx secret rm github", "sbx secret rm EXAMPLE_KEY --sandbox build"))
@click.argument("name", required=False, shell_complete=_complete_service)
@_global_option
@sandbox_option
@click.option("--env", "--env-name", "variable", metavar="VAR", help="The custom secret with this variable.")
@click.option("--host", metavar="HOST", help="The custom secrets that name this host.")
@click.option("--placeholder", metavar="TEXT", help="The secret with this placeholder.")
@click.option("--all", "everything", is_flag=True, help="All secrets, or all of the scope that is given.")
@force_option
def rm(
    name: str | None,
    global_: bool,
    sandbox: str | None,
    variable: str | None,
    host: str | None,
    placeholder: str | None,
    everything: bool,
    force: bool,
) -> None:
    """Remove a secret, by its service or its variable. It stops being injected at once."""
    if everything == any((name, variable, host, placeholder)):
        raise click.UsageError("name a secret, or give --env, --host or --placeholder, or else --all")
    scope = _scope(global_, sandbox)
    every_scope = everything and not global_ and not sandbox
    selector = Selector(
        scope=None if every_scope else scope,
        name=secret_name(secrets.load(), name, scope) if name else None,
        variable=variable,
        host=str(host_pattern(host)) if host else None,
        placeholder=placeholder,
    )
    if everything:
        confirm("Remove all of these secrets?", force)
    removed = secrets.remove(selector.matches)
    if not removed.secrets and not everything:
        raise SbxError(
            f"no such secret is stored for {f'sandbox {scope}' if scope else 'all sandboxes'}", "sbx secret ls"
        )
    for secret in removed.secrets:
        say(f"Removed {secret.name} {_whose(secret)}")
    removed.raise_for_leftovers()
