"""The checkpoints of one run: at its start, and whenever the guard inside is about to let a discard through.

The launcher takes them all, since it knows what the sandbox may see. The guard asks with one line of JSON,
`{"command": TEXT, "discards": [[KIND, PATH, DETAIL], …]}`, and gets `{}` or `{"error": …, "remedy": …}`. That line is
hostile: it can have nothing saved but the sandbox's own workspaces, and only until the run's allowance is spent.
"""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from shlex import quote
from typing import TYPE_CHECKING

from ..guard.checkpoints import SOCKET_NAME
from ..guard.diagnostics import report_internal_error
from ..guard.redact import join, summary
from ..policy.errors import SbxError
from ..store.checkpoints.discard import KINDS, MAX_DISCARDS, Discard
from ..store.checkpoints.workspace import Sight
from ..system.file_paths import is_within
from .layout import RUNTIME, Layout
from .linux.launch import Sockets
from .linux.stage import StagingArea
from .request import RunRequest
from .workspaces import Workspace, writable_paths

if TYPE_CHECKING:
    from ..store.checkpoints.catalogue import Checkpoint
    from ..store.checkpoints.object_store import Allowance
    from ..store.checkpoints.taking import Occasion

MAX_RUN_BYTES = 4 << 30
_ROLE = "checkpoints"
_MAX_LINE = 1 << 20
_MAX_PATH = 4096
_READ_SECONDS = 2
_REPORT_SECONDS = 30


class RunCheckpoints:
    """The checkpoints of one run. Making one takes the first, and as `stack` unwinds, `note` is told what changed.

    The code that takes checkpoints is imported only when one is wanted, so a run without any starts no later.
    """

    def __init__(
        self,
        stack: ExitStack,
        sandbox: str,
        workspaces: Sequence[Workspace],
        layout: Layout,
        request: RunRequest,
        note: Callable[[str, str], object],
    ) -> None:
        self._sandbox, self._note = sandbox, note
        self._folders = [path for path in dict.fromkeys(writable_paths(workspaces)) if os.path.isdir(path)]
        hidden = (path for folder in self._folders for path in layout.places_within(folder))
        self._sight = Sight(tuple(path for path in hidden if layout.kind(path) == "hidden"), layout.shows)
        self._has_begun = False
        if request.checkpoint or (request.checkpoint is None and request.agent):
            first = self._take_first(summary(join(request.command)), is_required=bool(request.checkpoint))
            stack.callback(self._report, first)

    def listen(self, stage: StagingArea) -> tuple[str, socket.socket]:
        return _ROLE, stage.listen(f"{RUNTIME}/{SOCKET_NAME}")

    def take_over(self, sockets: Sockets) -> Sockets:
        """Serve the socket that `listen` made, and give the others."""
        self._has_begun = True
        threading.Thread(target=self._serve, args=(dict(sockets)[_ROLE],), name="checkpoints", daemon=True).start()
        return [(role, sock) for role, sock in sockets if role != _ROLE]

    @cached_property
    def _allowance(self) -> Allowance:
        from ..store.checkpoints.object_store import Allowance

        return Allowance(MAX_RUN_BYTES, f"this run has saved its {MAX_RUN_BYTES >> 30} GiB of checkpoints")

    def _occasion(self, command: str, folder: str, *allowances: Allowance) -> Occasion:
        from ..store.checkpoints.taking import Occasion

        return Occasion(command, folder, self._sandbox, self._sight, allowances)

    def _take_first(self, command: str, *, is_required: bool) -> list[Checkpoint]:
        from ..store.checkpoints import taking
        from ..store.checkpoints.plain_git import PlainGit

        taken = []
        for folder in self._folders:
            try:
                git = PlainGit.find(taking.RUN_SECONDS, self._folders)
                checkpoint, gaps = taking.before_run(git, folder, self._occasion(command, folder))
            except SbxError as error:
                problem = f"no checkpoint of {folder} could be taken: {error}"
                if is_required:
                    raise SbxError(problem, error.remedy or "leave out --checkpoint") from None
                remedy = f"; try: {error.remedy}" if error.remedy else ""
                self._note(f"{problem}, so `sbx undo` cannot take this run back{remedy}", "warning")
            else:
                taken.append(checkpoint)
                for gap in gaps:
                    self._note(f"the checkpoint of {folder} lacks {gap}", "warning")
        return taken

    def _report(self, first: Sequence[Checkpoint]) -> None:
        from ..store.checkpoints import changes
        from ..store.checkpoints.plain_git import PlainGit

        for checkpoint in first if self._has_begun else ():
            folder = checkpoint.folder
            is_here = len(first) == 1 and _is_current(folder)
            place, step = ("", "") if is_here else (f" in {folder}", f"cd {quote(folder)} && ")
            see = f"see `{step}sbx diff {checkpoint.id}`, or go back with `sbx undo {checkpoint.id}`"
            try:
                git = PlainGit.find(_REPORT_SECONDS, self._folders)
                with changes.compared(git, checkpoint, self._occasion("", folder, self._allowance)) as comparison:
                    found = comparison.changes
            except SbxError as error:
                self._note(f"what this run changed{place} is not known: {error}; {see}", "warning")
            else:
                if found:
                    self._note(f"this run changed {changes.summary(found)}{place}; {see}", "note")

    def _serve(self, listener: socket.socket) -> None:
        listener.setblocking(True)
        while True:
            # A client that has left or stays silent gets no reply, which its guard takes for a failure.
            with suppress(ConnectionError, TimeoutError), listener.accept()[0] as client:
                client.sendall(json.dumps(self._answer(_read_line(client))).encode() + b"\n")

    def _answer(self, line: bytes) -> dict[str, str]:
        from ..store.checkpoints.before_discard import Reach, save

        try:
            command, discards = _decode(line)
            save(discards, Reach(self._folders, is_confined=True), self._occasion(command, "", self._allowance))
        except SbxError as error:
            return {"error": str(error), "remedy": error.remedy}
        except Exception as error:
            report_internal_error(error)
            return {"error": "internal error", "remedy": ""}
        return {}


def _is_current(folder: str) -> bool:
    try:
        return is_within(os.getcwd(), folder)
    except FileNotFoundError:
        return False


def _read_line(client: socket.socket) -> bytes:
    line, deadline = b"", time.monotonic() + _READ_SECONDS
    while not line.endswith(b"\n") and len(line) <= _MAX_LINE:
        client.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (more := client.recv(1 << 16)):
            break
        line += more
    return line


def _decode(line: bytes) -> tuple[str, list[Discard]]:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"command": str(command), "discards": list(given)} if len(given) <= MAX_DISCARDS:
                return summary(command), list(map(_decode_discard, given))
    raise SbxError("not a request for a checkpoint")


def _decode_discard(fields: object) -> Discard:
    match fields:
        case [str(kind), str(path), str(detail)] if kind in KINDS and path.startswith("/"):
            if b"\0" not in (text := os.fsencode(path + detail)) and len(text) <= _MAX_PATH:
                return Discard(kind, path, detail)
    raise ValueError("not a discard")
