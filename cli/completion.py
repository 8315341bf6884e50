"""`sbx completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from .options import example


@click.command(epilog=example('eval "$(sbx completion bash)"'))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and sandbox names in a shell."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "sbx", "_SBX_COMPLETE").source())
