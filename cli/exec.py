"""`sbx exec`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click

from .docker_flags import global_flags
from .live_runs import choose, fill_closed_streams, run_option, variables_option
from .options import complete_sandbox, example


@global_flags
@click.command(
    "exec",
    context_settings={"allow_interspersed_args": False},
    epilog=example("sbx exec -it build bash", "sbx exec build -- npm test"),
)
@click.option("-i", "--interactive", is_flag=True, expose_value=False, help="Pass stdin in, as is always done.")
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal, even if this is not run on one.")
@variables_option
@click.option("-w", "--workdir", metavar="PATH", help="Start in this folder of the sandbox.")
@run_option
@click.argument("name", shell_complete=complete_sandbox)
@click.argument("command", nargs=-1, required=True)
def exec_(
    name: str, command: Sequence[str], tty: bool, variables: dict[str, str], workdir: str | None, pid: int | None
) -> None:
    """Run one more command in a running sandbox, under the same confinement.

    It shares that run's processes, files, loopback and variables, and ends with it. The exit status is the command's.
    """
    from ..sandbox.linux.join import join
    from ..sandbox.supervisor import Interrupted

    # Options end at NAME, so a `--` after it arrives as a word of the command.
    if command[0] == "--":
        command = command[1:]
    elif command[0].startswith("-"):
        raise click.UsageError("options go before the sandbox's name")
    if not command:
        raise click.UsageError("Missing argument 'COMMAND...'.")
    fill_closed_streams()
    try:
        sys.exit(join(choose(name, pid), command, variables, workdir, tty))
    except Interrupted as interrupt:
        interrupt.pass_on()
