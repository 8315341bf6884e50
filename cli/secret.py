"""`sbx secret set`, `set-custom`, `ls` and `rm`. None of them ever prints a value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from ..credentials import index as secrets
from ..credentials import services
from ..credentials.model import GLOBAL, Credential
from ..credentials.registry import kind_of
from ..credentials.selection import Selector, listing, secret_name
from ..policy.errors import SbxError
from ..store.settings import host_pattern
from ..store.snapshot import known_sandbox
from .options import example, force_option, json_option, sandbox_option, seconds
from .output import confirm, note, print_json, print_table, say, timestamp
from .setters import aws, kubernetes, postgres
from .setters.common import SetOptions, Setter, scope_of, store, whose

F = TypeVar("F", bound=Callable[..., Any])

# The services that are set in a way of their own. A new one is a module of `setters` and a line here.
_SETTERS: dict[str, Setter] = {"aws": aws.SETTER, "kubernetes": kubernetes.SETTER, "postgres": postgres.SETTER}


def _refresh(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text and text.strip().lower() == "on-demand":
        return 0.0
    return seconds(context, parameter, text)


def _complete_service(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in {**services.shipped(), **_SETTERS} if name.startswith(start)]


# An extra argument is refused by `_refuse_extra_arguments`. Click's own error would quote it, and it is most likely
# the key.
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
    click.option("--allow", is_flag=True, help="Also add a network rule that allows its hosts."),
    click.option("-f", "--force", is_flag=True, hidden=True, expose_value=False),
)


def _set_options(command: F) -> F:
    """The options that both ways of setting have. With `hosts`, they are the fields of `SetOptions`."""
    for option in reversed(_SET_OPTIONS):
        command = option(command)
    return command


@click.command(
    "set",
    context_settings=_EXTRA_ARGUMENTS,
    epilog=example(
        "sbx secret set anthropic",
        'sbx secret set github --command "gh auth token" --sandbox build',
        "sbx secret set aws --profile dev",
        "sbx secret set kubernetes --context kind-dev --allow",
    ),
)
@click.argument("service", shell_complete=_complete_service)
@click.option("--host", "hosts", multiple=True, metavar="HOST", help="A host to add to the service's own. Repeatable.")
@_set_options
def set_(service: str, **given: Any) -> None:
    """Store the key of a known service, such as anthropic, aws, github, google, kubernetes or openai."""
    _refuse_extra_arguments()
    service = service.strip().lower()
    options = SetOptions(*(given[name] for name in SetOptions._fields))
    _refuse_options_of_others(service)
    if setter := _SETTERS.get(service):
        setter.run(options, **{str(option.name): given[str(option.name)] for option in setter.options})
        return
    secret = secrets.service_secret(service, hosts=options.hosts, also_known=_SETTERS)
    # Before the key is asked for, so that the user can still decide against it.
    if warning := services.get(secret.name).warning:
        note(warning, "warning")
    if (command := services.get(secret.name).command) and options.gives_no_value():
        options = options._replace(command=command)
    store(secret, options)


set_.params += [option for setter in _SETTERS.values() for option in setter.options]


def _refuse_extra_arguments() -> None:
    if click.get_current_context().args:
        raise click.UsageError("there is an argument too many; pipe the value in, or give none to be asked for it")


def _refuse_options_of_others(service: str) -> None:
    source_of = click.get_current_context().get_parameter_source
    for name, setter in _SETTERS.items():
        for option in setter.options:
            if name != service and source_of(str(option.name)) is ParameterSource.COMMANDLINE:
                raise click.UsageError(f"{option.opts[0]} goes with `sbx secret set {name}`")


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
    _refuse_extra_arguments()
    store(secrets.custom_secret(variable, GLOBAL, hosts, headers, placeholder), SetOptions(hosts, **options))


@click.command(epilog=example("sbx secret ls", "sbx secret ls --sandbox build --json"))
@click.option("-g", "--global", "global_", is_flag=True, help="Only those for every sandbox.")
@sandbox_option
@click.option("--service", metavar="NAME", shell_complete=_complete_service, help="Only this service's.")
@json_option
def ls(global_: bool, sandbox: str | None, service: str | None, as_json: bool) -> None:
    """List the secrets, where each is kept and where it may go. With --sandbox, those that it gets."""
    index, scope = secrets.load(), scope_of(global_, sandbox)
    if scope:
        scope = known_sandbox(scope)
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
        "label": secret.label or None,
        "account": secret.detail("account") or None,
        "storage": secret.storage,
        "refresh_seconds": secret.refresh if kind_of(secret).is_renewed(secret) else None,
        "variables": credential.variables,
        "placeholder": secret.placeholder,
        "hosts": credential.hosts,
        "headers": credential.headers,
        "updated_at": timestamp(secret.updated_at),
    }


def _cells(credential: Credential) -> list[object]:
    secret = credential.secret
    kept = f"(from command, {_period(secret.refresh)})" if secret.command else f"(stored in {secret.storage})"
    if kind_of(secret).is_renewed(secret) and not secret.command:
        kept = f"(read on this machine, {_period(secret.refresh)})"
    name = " ".join(filter(None, (secret.title, secret.detail("account"))))
    return [_entry(credential)["scope"], secret.type, name, kept, ",".join(credential.hosts)]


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
@click.option("--context", "--profile", "label", metavar="NAME", help="Only this context or profile of the service.")
@click.option("--all", "everything", is_flag=True, help="All secrets, or all of the scope that is given.")
@force_option
def rm(
    name: str | None,
    global_: bool,
    sandbox: str | None,
    variable: str | None,
    host: str | None,
    placeholder: str | None,
    label: str | None,
    everything: bool,
    force: bool,
) -> None:
    """Remove a secret, by its service or its variable. It stops being injected at once."""
    if everything == any((name, variable, host, placeholder)):
        raise click.UsageError("name a secret, or give --env, --host or --placeholder, or else --all")
    scope = scope_of(global_, sandbox)
    every_scope = everything and not global_ and not sandbox
    selector = Selector(
        scope=None if every_scope else scope,
        name=secret_name(secrets.load(), name, scope) if name else None,
        variable=variable,
        host=str(host_pattern(host)) if host else None,
        placeholder=placeholder,
        label=label,
    )
    if everything:
        confirm("Remove all of these secrets?", force)
    removed = secrets.remove(selector.matches)
    if not removed.secrets and not everything:
        raise SbxError(
            f"no such secret is stored for {f'sandbox {scope}' if scope else 'all sandboxes'}", "sbx secret ls"
        )
    for secret in removed.secrets:
        say(f"Removed {secret.title} {whose(secret)}")
    removed.raise_for_leftovers()
