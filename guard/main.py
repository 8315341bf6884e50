"""The `safebox` program. Hooks and shims, which run before every command, are dispatched without an argument parser."""

from __future__ import annotations

import gc
import sys

from .locations import AGENT_SETTINGS


def main() -> None:
    # The process is short-lived, and collections would make the time grow faster than the script's length.
    gc.disable()
    match sys.argv[1:]:
        case ["hook", agent] if agent in AGENT_SETTINGS:
            from .hooks import run_hook

            sys.exit(run_hook(agent))
        case ["shim", tool, real, shim, *arguments]:
            from .execute import run_shim

            sys.exit(run_shim(tool, real, shim, arguments))
        case arguments:
            from .commands import run_command_line

            sys.exit(run_command_line(arguments))


if __name__ == "__main__":
    main()
