"""The AppArmor profile that lets `sbx`, and no other program, use user namespaces on Ubuntu 23.10 and later.

The launcher makes the first namespace itself, so the usual profile for bubblewrap does not help, and one for Python
would serve every script. AppArmor can attach a profile to the path of a script, and what that starts inherits it.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from ...system.os_errors import NO_SUCH_PATH, ignoring

RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PROFILES = "/etc/apparmor.d"

_INSTALL = 'printf "%s\\n" "$1" > "$2" && apparmor_parser --replace "$2"'


def restricts_namespaces() -> bool:
    with ignoring(*NO_SUCH_PATH):
        return RESTRICTION.read_text().strip() == "1"
    return False


def launcher() -> str:
    """The `sbx` script, by the path that AppArmor sees, which has no link in it."""
    is_running = os.path.basename(sys.argv[0]) == "sbx"
    return os.path.realpath(sys.argv[0] if is_running else os.path.join(sysconfig.get_path("scripts"), "sbx"))


def install_command(program: str) -> str:
    """A shell line that stores and loads the profile. Each installation has its own, so none replaces another's."""
    path = os.fsencode(program)
    name = f"sbx-policy-{hashlib.sha256(path).hexdigest()[:8]}"
    # Unescaped, a path with a star or a brace in it would be a pattern that matches other programs too.
    literal = re.sub(rb"[^\w/.-]", lambda found: rb"\x%02x" % found[0][0], path).decode()
    profile = f"abi <abi/4.0>, profile {name} {literal} flags=(unconfined) {{ userns, }}"
    return shlex.join(["sudo", "sh", "-c", _INSTALL, "sh", profile, f"{PROFILES}/{name}"])
