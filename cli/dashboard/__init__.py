"""`sbx dashboard`, a live view of the log in which one key allows or denies a host.

`feed` reads what is shown, `app` is the screen with its keys, `widgets` and `details` draw its parts, and `changes`
edits the policy. Textual is imported only when the dashboard runs.
"""

from __future__ import annotations

import sys

import click

from ...policy.errors import SbxError
from ..options import example, sandbox_argument


@click.command(epilog=example("sbx dashboard", "sbx dashboard build"))
@sandbox_argument
def dashboard(sandbox: str | None) -> None:
    """Watch decisions as they are made, and allow or deny a host with one key."""
    # Textual draws on stderr.
    if not all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise SbxError("the dashboard needs a terminal", "sbx policy log --follow")
    from .app import Dashboard

    app = Dashboard(sandbox)
    app.run()
    if app.crash:
        raise app.crash
    sys.exit(app.return_code)
