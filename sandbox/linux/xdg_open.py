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
    except OSError:
        answer = ""
    if answer == "ok\n":
        return 0
    print(answer or "error: the sbx daemon did not answer\n", end="", file=sys.stderr)
    # xdg-open's status for an action that failed.
    return 4


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
