"""Protecting a path again in a running sandbox. It runs as a script, since only a process with one thread can enter.

The arguments are the host's ID of the sandbox's process 1, the path, and what to cover it with: a link, or itself.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import sys

_NS_GET_USERNS = 0xB701
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC = 0x1, 0x20, 0x1000, 0x4000
# nosuid, nodev and noexec, which a remount must repeat.
_KEPT_FLAGS = 0x2 | 0x4 | 0x8


def main(pid: str, path: str, source: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    # This process is not in the sandbox's own /proc, so it names its descriptors through the host's.
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    check(libc.setns(fcntl.ioctl(mounts, _NS_GET_USERNS), 0))
    check(libc.setns(mounts, 0))
    os.fchdir(descriptors)
    cover, covered = (b"%d" % os.open(one, os.O_PATH | os.O_NOFOLLOW) for one in (source, path))
    check(libc.mount(cover, covered, None, ctypes.c_ulong(_MS_BIND | _MS_REC), None))
    if source == path:
        mounted = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        flags = _MS_REMOUNT | _MS_BIND | _MS_RDONLY | os.statvfs(mounted).f_flag & _KEPT_FLAGS
        check(libc.mount(None, b"%d" % mounted, None, ctypes.c_ulong(flags), None))


if __name__ == "__main__":
    main(*sys.argv[1:])
