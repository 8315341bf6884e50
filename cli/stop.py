"""`sbx stop`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from ..sandbox import stopping
from ..store import live_runs, sandboxes
from .docker_flags import global_flags
from .options import complete_sandbox, example
from .output import say


@global_flags
@click.command(epilog=example("sbx stop build"))
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_sandbox)
def stop(names: Sequence[str]) -> None:
    """End every `sbx run` of these sandboxes. Their rules and kept files stay.

    The command gets SIGTERM, and five seconds later all that is left is killed.
    """
    runs = [run for run in live_runs.load_all() if run.sandbox in names]
    running = {run.sandbox for run in runs}
    for name in set(names) - running:
        sandboxes.get(name)
    stopping.stop(runs)
    for name in dict.fromkeys(names):
        say(f"Stopped sandbox {name}" if name in running else f"Sandbox {name} is not running")
