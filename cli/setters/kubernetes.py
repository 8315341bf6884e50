"""`sbx secret set kubernetes`, which stores contexts of a kubeconfig."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from ...credentials import index as secrets
from ...credentials.kubernetes import logins
from ...credentials.kubernetes.clusters import cluster_of, current_context
from ...credentials.kubernetes.kubeconfig import Kubeconfig, usual_files
from ...credentials.model import DEFAULT_REFRESH_SECONDS
from ...policy.errors import SbxError
from ...policy.text import printable
from ..output import note
from .common import Obtained, SetOptions, Setter, finish, obtain, save


def _set(options: SetOptions, kubeconfig: str | None, contexts: Sequence[str]) -> None:
    if options.hosts:
        raise click.UsageError("--host does not go with kubernetes, whose server comes from the kubeconfig")
    if not (files := [os.path.expanduser(kubeconfig)] if kubeconfig else usual_files()):
        raise SbxError("no kubeconfig was found, by KUBECONFIG or at ~/.kube/config", "name one with --kubeconfig")
    config = Kubeconfig(files)
    names = list(dict.fromkeys(name.strip() for name in contexts)) or list(filter(None, [config.current]))
    if not names:
        raise SbxError("the kubeconfig has no current context", "name one with --context")
    if options.gives_value() and len(names) > 1:
        raise click.UsageError("a token or a command is the login of one context; give --context once")
    # All are checked before any is stored.
    obtained = [_obtain(config, name, options) for name in names]
    before = secrets.load().secrets_for(obtained[0].secret.sandbox)
    for one in obtained:
        save(one.secret, one.stored)
    if config.current in names and current_context(before) not in ("", config.current):
        note(f'the current context of sandboxes is now "{config.current}", as it is in this kubeconfig')
    finish([one.secret for one in obtained], options, "a kubeconfig with the same context names")


def _obtain(config: Kubeconfig, name: str, options: SetOptions) -> Obtained:
    if not name.isprintable():
        raise SbxError(f'the context "{printable(name, 200)}" has an invisible character in its name')
    context = config.context(name)
    cluster = cluster_of(context)._replace(current="true" if name == config.current else "")
    if context.cluster.text("proxy-url"):
        note(f'the proxy-url of "{name}" is not used; the daemon takes a proxy from --upstream-proxy', "warning")
    if options.gives_value():
        return obtain(cluster.secret(name), options)
    source = logins.source_of(context)
    reads_files = any(key.endswith("_file") for key in source)
    secret = cluster._replace(renewed="true" if reads_files or "exec" in source else "").secret(name)
    refresh = logins.FILE_SECONDS if reads_files else DEFAULT_REFRESH_SECONDS
    return obtain(secret._replace(refresh=refresh), options._replace(value=logins.stored_text(source)))


SETTER = Setter(
    [
        click.Option(["--kubeconfig"], metavar="FILE", help="kubernetes: the file to read, in place of kubectl's own."),
        click.Option(
            ["--context", "contexts"],
            multiple=True,
            metavar="NAME",
            help="kubernetes: a context to store, in place of the current one. Repeatable.",
        ),
    ],
    _set,
)
