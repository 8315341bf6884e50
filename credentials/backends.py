"""Where the values of secrets are: the OS keyring, a private file where there is none, or a command's output.

All of it may block for seconds, so the daemon calls it from a thread. No error raised here quotes a value.
"""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..policy.errors import SbxError
from ..store import files, paths

KEYRING, FILE, COMMAND = "keyring", "file", "command"
MAX_VALUE_BYTES = 16 << 10
COMMAND_SECONDS = 30

_KEYRING_SERVICE = "sbx-policy"


class CommandFailed(SbxError):
    """A secret's command gave no value. Its `stderr` is kept apart from the message, as it may hold the secret."""

    def __init__(self, cause: str, stderr: str = "") -> None:
        super().__init__(f"the secret's command {cause}", "set it again with --show-error to see why")
        self.stderr = stderr


class Saved(NamedTuple):
    """Where a value was stored, and an error for each stray copy that could not be deleted."""

    storage: str
    leftovers: list[SbxError]


def save(identifier: str, value: str) -> Saved:
    """Store a value in the keyring, or in a file if no keyring is usable."""
    import keyring

    accepted = False
    # Backends raise errors of their own, and some accept a value without keeping it. The caller says where it went.
    with suppress(Exception):
        keyring.set_password(_KEYRING_SERVICE, identifier, value)
        accepted = True
        if keyring.get_password(_KEYRING_SERVICE, identifier) == value:
            return Saved(KEYRING, [])
    leftovers = []
    if accepted and (leftover := delete(identifier, KEYRING, "a copy of the new value")):
        leftovers.append(leftover)
    files.write_atomic(_file(identifier), value)
    return Saved(FILE, leftovers)


def read(identifier: str, storage: str) -> str:
    if storage == FILE:
        try:
            with open(_file(identifier), "rb") as file:
                return decode(file.read(MAX_VALUE_BYTES + 1))
        except OSError as error:
            raise SbxError(f"its file cannot be read: {error.strerror}", "set the secret again") from None
    import keyring

    try:
        value = keyring.get_password(_KEYRING_SERVICE, identifier)
    except Exception as error:
        raise SbxError(f"the keyring gave {type(error).__name__}", "unlock the keyring") from None
    if value is None:
        raise SbxError("it is no longer in the keyring", "set the secret again")
    return value


def delete(identifier: str, storage: str, description: str) -> SbxError | None:
    """Delete a value. A failure is returned, for the caller to report once it has done the rest of its work."""
    if storage == FILE:
        try:
            Path(_file(identifier)).unlink(missing_ok=True)
        except OSError as error:
            return SbxError(f"{description} could not be deleted: {error.strerror}", f"delete {_file(identifier)}")
    elif storage == KEYRING and (cause := _delete_from_keyring(identifier)):
        return SbxError(
            f"{description} could not be deleted from the keyring, which {cause}",
            f"unlock the keyring, and delete its entry with the service {_KEYRING_SERVICE} and the user {identifier}",
        )
    return None


def _delete_from_keyring(identifier: str) -> str | None:
    """Returns what went wrong, if the entry may still be there."""
    import keyring

    try:
        # Backends differ in how they answer for a missing entry, and some ignore a deletion, so look before and after.
        if keyring.get_password(_KEYRING_SERVICE, identifier) is not None:
            keyring.delete_password(_KEYRING_SERVICE, identifier)
            if keyring.get_password(_KEYRING_SERVICE, identifier) is not None:
                return "kept it"
    except Exception as error:
        return f"gave {type(error).__name__}"
    return None


def run(command: str | Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    """The output of a shell command, or of a program with its arguments. `variables` are added to this process's.

    It runs in the state folder, never in one that a sandbox can write to.
    """
    folder = files.make_private(paths.state_dir())
    with subprocess.Popen(
        command,
        shell=isinstance(command, str),
        env={**os.environ, **(variables or {})},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            output, errors = _collect(process)
        except SbxError:
            # The group may have ended already, which macOS reports as a lack of permission.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise CommandFailed(f"exited with status {process.returncode}", errors.decode(errors="replace"))
    return decode(output)


def _collect(process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
    """Read until the command exits. A background process that it leaves may hold the pipes open for much longer."""
    deadline = time.monotonic() + COMMAND_SECONDS
    output, errors = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        for pipe, buffer in ((process.stdout, output), (process.stderr, errors)):
            assert pipe
            selector.register(pipe, selectors.EVENT_READ, buffer)
        while True:
            exited = process.poll() is not None
            ready = selector.select(0 if exited else 0.02)
            if exited and not ready:
                return bytes(output), bytes(errors)
            for key, _ in ready:
                if not (data := os.read(key.fd, MAX_VALUE_BYTES)):
                    selector.unregister(key.fileobj)
                key.data.extend(data)
            del errors[:-MAX_VALUE_BYTES]
            if len(output) > MAX_VALUE_BYTES:
                raise CommandFailed(f"printed more than the limit of {MAX_VALUE_BYTES >> 10} KiB")
            if time.monotonic() > deadline:
                raise CommandFailed(f"did not finish in {COMMAND_SECONDS} seconds", errors.decode(errors="replace"))


def decode(data: bytes) -> str:
    """A value as it was piped or printed, without the byte order mark, spaces and line ends around it."""
    if len(data) > MAX_VALUE_BYTES:
        raise SbxError(f"the secret is larger than the limit of {MAX_VALUE_BYTES >> 10} KiB")
    try:
        value = data.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise SbxError("the secret is not UTF-8 text", "save it as UTF-8") from None
    if not value:
        raise SbxError("the secret is empty")
    return value


def _file(identifier: str) -> str:
    return paths.state_path("secrets", "values", identifier)
