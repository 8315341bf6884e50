"""What every `sbx secret set` does: get the value, check it, store it, and say so."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from typing import NamedTuple, cast

import click

from ...credentials import backends
from ...credentials import index as secrets
from ...credentials.bindings import credential
from ...credentials.model import GLOBAL, Secret, SecretIndex
from ...credentials.registry import kind_of
from ...policy.model import NetworkRule
from ...store.snapshot import known_sandbox
from ..output import note, say

_PLACES = {
    backends.KEYRING: "in the OS keyring",
    backends.FILE: "in a file that only you can read, as no OS keyring is usable",
    backends.COMMAND: "as a command for the daemon to run",
}


class Setter(NamedTuple):
    """A service's own way of being set.

    `run` is given the `SetOptions`, and then by name the value of each of `options`, which no other service takes.
    """

    options: Sequence[click.Option]
    run: Callable[..., None]


_PATIENCE_SECONDS = 3


class SetOptions(NamedTuple):
    """The options that `sbx secret set` has for every service."""

    hosts: Sequence[str]
    global_: bool
    sandbox: str | None
    value_stdin: bool
    value: str | None
    command: str | None
    refresh: float | None
    no_verify: bool
    show_error: bool
    allow: bool

    def gives_value(self) -> bool:
        """Whether an option says where the value comes from."""
        return self.value_stdin or self.value is not None or self.command is not None

    def gives_no_value(self) -> bool:
        """Whether nothing is piped in either. Only the end of a pipe shows that, and over ssh it may never come."""
        if self.gives_value() or sys.stdin.isatty():
            return not self.gives_value()
        waiting = threading.Timer(_PATIENCE_SECONDS, note, ["waiting for a value on stdin; with none, add </dev/null"])
        waiting.daemon = True
        waiting.start()
        has_input = bool(cast(BufferedReader, sys.stdin.buffer).peek(1))
        waiting.cancel()
        return not has_input

    def scope(self) -> str:
        """The name of the sandbox that the secret is for, or `GLOBAL`."""
        scope = scope_of(self.global_, self.sandbox)
        return known_sandbox(scope) if scope else GLOBAL


class Obtained(NamedTuple):
    """A secret with its scope and its command, ready to be saved."""

    secret: Secret
    # What is to be stored. None for a secret that has a command.
    stored: str | None
    # The checked value that it gives now. None with --no-verify.
    resolved: str | None


def store(secret: Secret, options: SetOptions) -> None:
    """Store a secret whose value the user gives, or names a command for."""
    obtained = obtain(secret, options)
    save(obtained.secret, obtained.stored)
    finish([obtained.secret], options)


def obtain(secret: Secret, options: SetOptions) -> Obtained:
    """Get the value, and check it unless --no-verify is given."""
    if [options.value_stdin, options.value is not None, options.command is not None].count(True) > 1:
        raise click.UsageError("give only one of --value-stdin, --value and --command")
    if (
        options.command is None
        and not kind_of(secret).is_renewed(secret)
        and (options.refresh is not None or options.no_verify)
    ):
        raise click.UsageError("--refresh and --no-verify go with --command")
    if options.command is not None and not options.command.strip():
        raise click.UsageError("--command is empty")
    secret = secret._replace(sandbox=options.scope())
    before = secrets.load().secrets
    kind_of(secret).load_libraries()
    refresh = secret.refresh if options.refresh is None else options.refresh
    secret, stored = secret._replace(command=options.command or "", refresh=refresh), None
    if options.command is None:
        stored = backends.decode(
            _ask(secret, options.value_stdin) if options.value is None else os.fsencode(options.value)
        )
    if options.no_verify:
        return Obtained(secret, stored, None)
    with showing_errors(options):
        value = kind_of(secret).resolve(secret, stored or backends.run(secret.command))
    secrets.check_value(secret, value, before)
    if warning := secrets.value_warning(value):
        note(warning, "warning")
    return Obtained(secret, stored, value)


def save(secret: Secret, value: str | None) -> None:
    """Store a secret and say so. One that has a command has no `value`."""
    stored = secrets.put(secret, value)
    say(f"Stored {secret.title} {whose(secret)} {_PLACES[stored.secret.storage]}")
    if dropped := ", ".join(stored.dropped_hosts):
        hint = "" if kind_of(secret).guarded_as else "; to keep a host, give it again with --host"
        note(f"it no longer goes to {dropped}{hint}", "warning")
    for leftover in stored.leftovers:
        note(f"{leftover}; {leftover.remedy}", "warning")


def finish(stored: Sequence[Secret], options: SetOptions, handed: str = "its placeholder") -> None:
    """Add the network rules that --allow asks for, and say what is left to do."""
    advice = f"Sandboxes get {handed} from `sbx env` and `sbx run`."
    if options.allow:
        allow([host for one in stored for host in credential(one, SecretIndex(), one.sandbox).hosts], options)
        say(advice)
    else:
        say(f"{advice} Its hosts still need an allow rule.")


def allow(hosts: Sequence[str], options: SetOptions) -> None:
    """Allow hosts for the sandboxes that the secret is for."""
    from ..policy.add import add_network_rule

    if hosts:
        add_network_rule(NetworkRule("", "allow", tuple(dict.fromkeys(hosts))), options.scope() or None)


@contextmanager
def showing_errors(options: SetOptions) -> Iterator[None]:
    """With --show-error, show what a command that fails in this block printed."""
    try:
        yield
    except backends.CommandFailed as error:
        if options.show_error:
            for line in error.stderr.splitlines():
                note(line, "command")
        raise


def _ask(secret: Secret, from_stdin: bool) -> bytes:
    if from_stdin or not sys.stdin.isatty():
        return sys.stdin.buffer.read(backends.MAX_VALUE_BYTES + 1)
    answers = [click.prompt(question, hide_input=True, err=True) for question in kind_of(secret).prompts(secret)]
    return os.fsencode(":".join(answers))


def scope_of(global_: bool, sandbox: str | None) -> str:
    if global_ and sandbox:
        raise click.UsageError("give only one of --global and --sandbox")
    return sandbox or GLOBAL


def whose(secret: Secret) -> str:
    return f"for sandbox {secret.sandbox}" if secret.sandbox else "for all sandboxes"
