"""The launcher's tie to the daemon, which serves a sandbox's sockets for as long as the launcher stays connected."""

from __future__ import annotations

import threading
import time
from contextlib import ExitStack, suppress

from ..policy.errors import SbxError
from ..store.daemon import control_client
from ..store.daemon import info as daemon_info
from .linux.launch import Sockets

_LOOK_SECONDS = 0.5


class Attachment:
    """The launcher keeps the sockets too. While no daemon runs, clients wait on them for the next one."""

    def __init__(self, sandbox: str, writable: list[str]) -> None:
        self._request = {"op": "attach", "sandbox": sandbox, "writable": writable}
        self._held = ExitStack()
        self._daemon: daemon_info.DaemonInfo | None = None

    def begin(self, sockets: Sockets) -> None:
        self._attach(sockets)
        threading.Thread(target=self._follow_restarts, args=(sockets,), daemon=True).start()

    def _attach(self, sockets: Sockets) -> None:
        self._held.close()
        daemon = daemon_info.read()
        request = {**self._request, "roles": [role for role, _ in sockets]}
        self._held.enter_context(control_client.held_call(request, [sock.fileno() for _, sock in sockets]))
        self._daemon = daemon

    def _follow_restarts(self, sockets: Sockets) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with suppress(SbxError, OSError):
                if daemon_info.read() not in (None, self._daemon):
                    self._attach(sockets)
