"""The `safebox` program. Hooks and shims, which run before every command, are dispatched without an argument parser."""

from __future__ import annotations

import gc
import os
import sys


def main() -> None:
    # The process is short-lived, and collections would make the time grow faster than the script's length.
    gc.disable()
    try:
        _dispatch(sys.argv[1:])
    except Exception as error:
        from .diagnostics import report_internal_error

        # Python's own traceback would print the message, which may quote a secret.
        report_internal_error(error)
        # Status 2 is what makes an agent refuse the command.
        sys.exit(2 if "hook" in sys.argv[1:3] else 1)


def _is_agent(name: str) -> bool:
    from .integrations.agents import agent_names, load_agent

    return name in agent_names() and load_agent(name).has_hook


def _dispatch(words: list[str]) -> None:
    match words:
        case ["hook", name] if _is_agent(name):
            from .integrations.agents import load_agent
            from .integrations.hooks import run_hook

            status = run_hook(load_agent(name))
            sys.stdout.flush()
            # The log is closed by now, and taking the interpreter apart would add a tenth to the call.
            os._exit(status)
        case ["shim", tool, real, shim, *arguments]:
            from .integrations.execute import run_shim

            sys.exit(run_shim(tool, real, shim, arguments))
        case ["shim-with-table", stale_table, tool, real, shim, *arguments]:
            from .integrations.execute import run_shim

            sys.exit(run_shim(tool, real, shim, arguments, stale_table))
        case ["--version"]:
            from .. import __version__

            print(f"safebox {__version__}")
        case arguments:
            from .cli import run_command_line

            sys.exit(run_command_line(arguments))


if __name__ == "__main__":
    main()
