"""`sbx secret set postgres`."""

from __future__ import annotations

import click

from ...credentials.postgres.kind import bare_secret, described
from ...credentials.postgres.url import parse_url
from ...store.variable_names import check_variable
from .common import SetOptions, Setter, finish, obtain, save


def _set(options: SetOptions, variable: str) -> None:
    if options.hosts or options.no_verify:
        raise click.UsageError("--host and --no-verify do not go with postgres, whose server comes from the URL")
    obtained = obtain(bare_secret(check_variable(variable)), options)
    assert obtained.resolved
    secret = described(obtained.secret, parse_url(obtained.resolved))
    save(secret, obtained.stored)
    finish([secret], options, f"{secret.label}, a URL with a placeholder,")


SETTER = Setter(
    [
        click.Option(
            ["--env", "variable"],
            default="DATABASE_URL",
            metavar="VAR",
            help="postgres: the URL's variable (DATABASE_URL).",
        )
    ],
    _set,
)
