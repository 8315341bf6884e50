"""The system calls for namespaces and mounts that Python 3.11 does not offer."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

CLONE_NEWUSER = 0x10000000

_CLONE_NEWNS = 0x00020000
_CLONE_NEWNET = 0x40000000
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_REMOUNT, _MS_BIND = 0x1, 0x2, 0x4, 0x8, 0x20, 0x1000


def enter_namespaces() -> None:
    """Move this process, which must have one thread, into new user, mount and network namespaces, as their root."""
    uid, gid = os.geteuid(), os.getegid()
    _call("unshare", CLONE_NEWUSER | _CLONE_NEWNS | _CLONE_NEWNET)
    for name, text in {"setgroups": "deny", "uid_map": f"0 {uid} 1", "gid_map": f"0 {gid} 1"}.items():
        Path("/proc/self", name).write_text(text)


def mount_tmpfs(folder: str) -> None:
    _call("mount", b"tmpfs", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(_MS_NOSUID | _MS_NODEV), b"mode=755")


def cover(path: str, source: str) -> None:
    """Show the file `source` at `path`. Where `path` is a link, the link itself is covered and its target is not."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        _call("mount", os.fsencode(source), b"/proc/self/fd/%d" % descriptor, None, ctypes.c_ulong(_MS_BIND), None)
    finally:
        os.close(descriptor)


def freeze(path: str) -> None:
    """Keep a file's mode and owner from being changed. A device can still be written to."""
    cover(path, path)
    # What the host's mount forbids must be repeated, and statvfs uses the same bits for it.
    kept = os.statvfs(path).f_flag & (_MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    _call("mount", None, os.fsencode(path), None, ctypes.c_ulong(_MS_REMOUNT | _MS_BIND | _MS_RDONLY | kept), None)


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
