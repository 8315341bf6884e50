"""The system calls that reach past namespaces, as a seccomp filter for bubblewrap to load."""

from __future__ import annotations

import errno
import struct

from .kernel import CLONE_NEWUSER

_CALLS = ("ioctl", "socket", "clone", "unshare", "add_key", "request_key", "keyctl", "io_uring_setup", "clone3")
# Each machine's AUDIT_ARCH value, and its numbers for the calls above.
MACHINES = {
    "x86_64": (0xC000003E, (16, 41, 56, 272, 248, 249, 250, 425, 435)),
    "aarch64": (0xC00000B7, (29, 198, 220, 97, 217, 218, 219, 425, 435)),
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
# Offsets in struct seccomp_data. An argument's low half comes first, and is all that the kernel reads of these.
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, (16, 24)
_X32_CALLS = 0x40000000
_TIOCSTI, _TIOCLINUX, _AF_VSOCK = 0x5412, 0x541C, 40

# A call, the argument to look at, the test, its value, and the error.
_REFUSED_ARGUMENTS = (
    # Typing into a terminal.
    ("ioctl", 1, _IF_EQUAL, _TIOCSTI, errno.EPERM),
    ("ioctl", 1, _IF_EQUAL, _TIOCLINUX, errno.EPERM),
    # A virtual machine's line to its host belongs to no network namespace.
    ("socket", 0, _IF_EQUAL, _AF_VSOCK, errno.EAFNOSUPPORT),
    # From a mount namespace of its own, a program could rename the folders that hidden paths depend on.
    ("clone", 0, _IF_ANY_BIT, CLONE_NEWUSER, errno.EPERM),
    ("unshare", 0, _IF_ANY_BIT, CLONE_NEWUSER, errno.EPERM),
)
# The user's kernel keyrings, and two calls whose arguments a filter cannot see. Libraries do without on ENOSYS.
_ABSENT = ("add_key", "request_key", "keyctl", "io_uring_setup", "clone3")


def program(machine: str) -> bytes:
    architecture, numbers = MACHINES[machine]
    number = dict(zip(_CALLS, numbers, strict=True))
    absent = _step(_RETURN, _FAIL_WITH | errno.ENOSYS)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, architecture, skip_if_so=1), absent]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, skip_if_not=1), absent]
    for call in _ABSENT:
        steps += [_step(_IF_EQUAL, number[call], skip_if_not=1), absent]
    for call, argument, test, value, error in _REFUSED_ARGUMENTS:
        steps += [
            _step(_LOAD, _NUMBER),
            _step(_IF_EQUAL, number[call], skip_if_not=3),
            _step(_LOAD, _ARGUMENTS[argument]),
            _step(test, value, skip_if_not=1),
            _step(_RETURN, _FAIL_WITH | error),
        ]
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def _step(code: int, value: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_so, skip_if_not, value)
