"""`xdg-open` inside a sandbox: sends the URL to the daemon, which answers `ok` or says why not. Runs as a script."""

from __future__ import annotations

import os
import socket
import sys


def main(address: str, *arguments: str) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        print("usage: xdg-open URL", file=sys.stderr)
        return 1
    try:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.settimeout(30)
            daemon.connect(address)
            daemon.sendall(os.fsencode(arguments[0]))
            daemon.shutdown(socket.SHUT_WR)
            answer = daemon.makefile(encoding="utf-8").read()
    except OSError as error:
        answer = f"error: the sbx daemon did not answer: {error.strerror or error}\n"
    if answer.startswith("ok\n"):
        print(answer.removeprefix("ok\n"), end="", file=sys.stderr)
        return 0
    print(answer or "error: the sbx daemon did not answer\n", end="", file=sys.stderr)
    # xdg-open's status for an action that failed.
    return 4


def _report_internal_error(kind: type[BaseException], error: BaseException, _traceback: object) -> None:
    """In place of Python's traceback, whose message may quote the URL. A script must load `frames` by its path."""
    import runpy

    frames = runpy.run_path(os.path.join(os.path.dirname(__file__), "../../system/tracebacks.py"))["frames"]
    print(f"error: internal error in xdg-open ({kind.__name__})", *frames(error), sep="\n  ", file=sys.stderr)


if __name__ == "__main__":
    sys.excepthook = _report_internal_error
    sys.exit(main(*sys.argv[1:]))
