"""What `sbx run` needs of a machine."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence

from ..policy.errors import SbxError
from ..system.trusted_programs import find_program
from .linux import apparmor
from .linux.seccomp import MACHINES

_PACKAGES = {"bwrap": "bubblewrap", "nft": "nftables"}
_PROBE = f"from {__package__}.linux import kernel; kernel.enter_namespaces(); kernel.mount_tmpfs('/tmp')"


def missing() -> list[SbxError]:
    """All that keeps `sbx run` from working here, each with its remedy."""
    problems = []
    try:
        check_platform()
    except SbxError as error:
        return [error]
    for name in _PACKAGES:
        try:
            program(name)
        except SbxError as error:
            problems.append(error)
    probe = subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True, errors="replace")
    if probe.returncode:
        problems.append(no_namespaces(probe.stderr.strip().rpartition("] ")[2]))
    return problems


def check_platform() -> None:
    if sys.platform != "linux":
        raise SbxError("sbx run works on Linux only", 'use the forward proxy: eval "$(sbx env)"')
    if os.uname().machine not in MACHINES:
        raise SbxError(f"sbx run works on {' and '.join(MACHINES)} only")


def program(name: str, distrusted: Sequence[str] = ()) -> str:
    if (path := find_program(name, distrusted)) is None:
        raise SbxError(f"sbx run needs {name}, which is not installed", f"install the package {_PACKAGES[name]}")
    return path


def no_namespaces(cause: str) -> SbxError:
    if apparmor.restricts_namespaces():
        return SbxError(
            f"sbx run needs user namespaces, which AppArmor grants only to programs with a profile ({cause}); "
            "this gives one to the sbx command alone, and is untested on Ubuntu",
            apparmor.install_command(apparmor.launcher()),
        )
    return SbxError(
        f"sbx run needs user namespaces, which this machine refuses ({cause})",
        "look at the sysctl user.max_user_namespaces, or at the container's seccomp profile",
    )
