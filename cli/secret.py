"""`sbx secret set`, `set-custom`, `ls` and `rm`. None of them ever prints a value."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from ..credentials import backends, services
from ..credentials import index as secrets
from ..credentials.aws import keys as secrets_aws
from ..credentials.bindings import Credential, credential
from ..credentials.index import GLOBAL, Secret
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
    return 0.0 if text and text.strip().lower() == "on-demand" else seconds(context, parameter, text)


def _complete_service(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in services.shipped() if name.startswith(start)]


# `_store` refuses them itself, as click would quote the word, which is most likely the key.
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
    _store(secrets.service_secret(service, hosts=hosts), **options)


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
    if value_stdin + (value is not None) + (command is not None) > 1:
        raise click.UsageError("give only one of --value-stdin, --value and --command")
    if command is None and (refresh is not None or no_verify):
        raise click.UsageError("--refresh and --no-verify go with --command")
    if command is not None and not command.strip():
        raise click.UsageError("--command is empty")
    scope = _scope(global_, sandbox)
    secret = secret._replace(sandbox=scope and sandboxes.get(scope).name)
    before = secrets.load().secrets
    if secret.is_aws:
        secrets_aws.require_botocore()
    if command is None:
        value = backends.decode(_ask(secret, value_stdin) if value is None else os.fsencode(value))
        _check(secret, value, before)
    else:
        secret = secret._replace(command=command, refresh=secret.refresh if refresh is None else refresh)
        if not no_verify:
            _check(secret, _try(command, show_error), before)
    secret = secrets.put(secret, value)
    say(f"Stored {secret.name} {_whose(secret)} {_PLACES[secret.storage]}")
    say("Sandboxes get its placeholder from `sbx env` and `sbx run`. Its hosts still need an allow rule.")
    earlier = (host for old in before if old.identity == secret.identity for host in old.hosts)
    if dropped := [host for host in earlier if host not in secret.hosts]:
        note(f"it no longer goes to {', '.join(dropped)}; to keep a host, give it again with --host", "warning")


def _check(secret: Secret, value: str, others: Sequence[Secret]) -> None:
    secrets.check_value(secret, value, others)
    if value[0] == value[-1] and value[0] in "'\"":
        note("the value is in quotes, which are sent as part of it; `jq -r` leaves them out", "warning")


def _ask(secret: Secret, from_stdin: bool) -> bytes:
    if from_stdin or not sys.stdin.isatty():
        return sys.stdin.buffer.read(backends.MAX_VALUE_BYTES + 1)
    questions = ("AWS access key id", "AWS secret access key") if secret.is_aws else (f"Secret for {secret.name}",)
    return os.fsencode(":".join(click.prompt(question, hide_input=True, err=True) for question in questions))


def _try(command: str, show_error: bool) -> str:
    try:
        return backends.run(command)
    except backends.CommandFailed as error:
        for line in error.stderr.splitlines() if show_error else ():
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
    listed = index.secrets_for(scope) if global_ or sandbox else index.secrets
    found = [
        credential(secret, index, scope or secret.sandbox)
        for secret in sorted(listed, key=lambda secret: (secret.sandbox, secret.type != "service", secret.name))
        if service is None or (secret.type, secret.name) == ("service", service.strip().lower())
    ]
    if as_json:
        keys = {"secrets": "service", "custom_secrets": "custom"}
        print_json({key: [_entry(one) for one in found if one.secret.type == type] for key, type in keys.items()})
    elif found:
        print_table(["SCOPE", "TYPE", "NAME", "SECRET", "HOSTS"], map(_cells, found))
    else:
        say(f"There are no {'such ' if index.secrets else ''}secrets. Store one with: sbx secret set SERVICE")


def _entry(held: Credential) -> dict[str, object]:
    secret = held.secret
    return {
        "scope": f"sandbox:{secret.sandbox}" if secret.sandbox else "global",
        "type": secret.type,
        "name": secret.name,
        "storage": secret.storage,
        "refresh_seconds": secret.refresh if secret.command else None,
        "variables": held.variables,
        "placeholder": secret.placeholder,
        "hosts": held.hosts,
        "headers": held.headers,
        "updated_at": timestamp(secret.updated_at),
    }


def _cells(held: Credential) -> list[object]:
    secret = held.secret
    kept = f"(stored in {secret.storage})"
    if secret.command:
        minutes, rest = divmod(secret.refresh, 60)
        period = f"every {secret.refresh:g}s" if rest else f"every {minutes:g}m" if minutes else "on demand"
        kept = f"(from command, {period})"
    return [_entry(held)["scope"], secret.type, secret.name, kept, ",".join(held.hosts)]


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
    scope, pattern = _scope(global_, sandbox), host and str(host_pattern(host))
    # A service's variable stands for it only if no custom secret has that very name.
    if name and not any((one.name, one.sandbox) == (name, scope) for one in secrets.load().secrets):
        name = next((one.name for one in services.shipped().values() if name in one.variables), name)

    def wanted(secret: Secret) -> bool:
        is_custom = secret.type == "custom"
        return (
            (secret.sandbox == scope or (everything and not global_ and not sandbox))
            and (not name or secret.name == (name if is_custom else name.lower()))
            and (not variable or (is_custom and secret.name == variable))
            and (not pattern or (is_custom and pattern in secret.hosts))
            and (not placeholder or secret.placeholder == placeholder)
        )

    if everything:
        confirm("Remove all of these secrets?", force)
    removed = secrets.remove(wanted)
    if not removed and not everything:
        raise SbxError(
            f"no such secret is stored for {f'sandbox {scope}' if scope else 'all sandboxes'}", "sbx secret ls"
        )
    for secret in removed:
        say(f"Removed {secret.name} {_whose(secret)}")
