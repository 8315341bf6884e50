"""Whether another process is suspended."""

from __future__ import annotations

import subprocess
import sys


def is_suspended(pid: int) -> bool:
    """Whether a signal such as SIGSTOP, or Ctrl-Z, has stopped it. False if it is gone or cannot be seen."""
    if sys.platform != "linux":
        listed = subprocess.run(["/bin/ps", "-o", "state=", "-p", str(pid)], capture_output=True, check=False)
        return listed.stdout.strip().startswith(b"T")
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            # The state follows the program's name, which may itself hold brackets.
            return stat.read().rpartition(b") ")[2].startswith(b"T")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return False
