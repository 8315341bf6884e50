"""Becoming the command, so that its input, output, signals and exit status are its own."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from ...policy.model import Policy
from ...policy.text import printable
from ...system.quick_signal import signal
from ..admission import Command, admit, explanation, headline
from .locations import PASSED, is_shim
from .shims import on_path


def run_text(text: str, own: Policy | None) -> int:
    shell = next((path for path in on_path("bash") if not is_shim(path)), "/bin/sh")
    return _become(shell, ["bash", "-c", "--", text], _environment()) if _admitted(text, own) else 1


def run_shim(tool: str, real: str, shim: str, arguments: Sequence[str], stale_table: str = "") -> int:
    """Judge a shim's call, and become the tool. `stale_table` names the shim's table if that must be made again."""
    environment = _environment()
    owner, *passed = environment.get(PASSED, "").split(os.pathsep)
    passed = passed if owner == str(os.getpid()) else []
    if not _admitted((tool, *arguments), None):
        return 1
    if stale_table:
        from .host_tables import renew

        renew(tool, stale_table)
    found = on_path(tool)
    after = found.index(shim) + 1 if (shim := os.path.abspath(shim)) in found else 0
    usable = (path for path in (*found[after:], *found[:after]) if path not in passed and not is_shim(path))
    if not (real := real or next(usable, "")):
        print(f"error: {printable(tool)} is not on PATH, apart from its shim", file=sys.stderr)
        return 127
    environment[PASSED] = os.pathsep.join([str(os.getpid()), *passed, real])
    return _become(real, [real, *arguments], environment)


def _say_waiting() -> None:
    print("safebox: this command is waiting for approval", file=sys.stderr, flush=True)


def _admitted(command: Command, own: Policy | None) -> bool:
    try:
        report = admit(command, own=own, is_last_act=True, on_wait=_say_waiting)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    if not report.decision.allowed:
        print(headline(report.decision), *explanation(report), sep="\n", file=sys.stderr)
    return report.decision.allowed


def _environment() -> dict[str, str]:
    """The environment that this process was given. Python adds LC_CTYPE to its own when the locale is C."""
    environment = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            given = dict(os.fsdecode(entry).partition("=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        return environment
    environment.pop("LC_CTYPE", None)
    return environment | {name: value for name, value in given.items() if name == "LC_CTYPE"}


def _become(path: str, argv: list[str], environment: dict[str, str]) -> int:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(path, argv, environment)
    except OSError as error:
        print(f"error: cannot start {printable(path)}: {error.strerror}", file=sys.stderr)
        return 126
