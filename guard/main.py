"""The `safebox` program. Hooks and shims, which run before every command, are dispatched without an argument parser."""

from __future__ import annotations

import gc
import os
import sys

from .integrations.locations import AGENT_SETTINGS


def main() -> None:
    # The process is short-lived, and collections would make the time grow faster than the script's length.
    gc.disable()
    match sys.argv[1:]:
        case ["hook", agent] if agent in AGENT_SETTINGS:
            from .integrations.hooks import run_hook

            status = run_hook(agent)
            sys.stdout.flush()
            # The log is closed by now, and taking the interpreter apart would add a tenth to the call.
            os._exit(status)
        case ["shim", tool, real, shim, *arguments]:
            from .integrations.execute import run_shim

            sys.exit(run_shim(tool, real, shim, arguments))
        case ["--version"]:
            from .. import __version__

            print(f"safebox {__version__}")
        case arguments:
            from .cli import run_command_line

            sys.exit(run_command_line(arguments))


if __name__ == "__main__":
    main()
