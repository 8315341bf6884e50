"""The launcher's connection to the daemon, which serves a sandbox's sockets for as long as it stays open."""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import ExitStack

from ..guard.warm_up import fill_caches
from ..policy.errors import SbxError
from ..store.daemon import control_client
from ..store.daemon import info as daemon_info
from . import shim_tables
from .linux.launch import Sockets

_LOOK_SECONDS = 0.5
# A daemon that is starting or stopping fails a few tries, which is not worth a warning.
_WARN_AFTER_FAILURES = 10


class Attachment:
    """Hands a sandbox's listening sockets to the daemon, and again to each daemon that replaces it.

    The launcher keeps the sockets open too, so while no daemon runs, clients wait for the next one. For as
    long as a daemon answers, the shims' tables are kept current from it.
    """

    def __init__(self, sandbox: str, writable: list[str]) -> None:
        self._request = {"op": "attach", "sandbox": sandbox, "writable": writable, "launcher": os.getpid()}
        self._held = ExitStack()
        self._daemon: daemon_info.DaemonInfo | None = None
        self._tables = shim_tables.TableKeeper(sandbox)
        self._tells_command_rules = False

    def begin(self, sockets: Sockets) -> None:
        self._tables.take_over(dict(sockets)[shim_tables.ROLE])
        sockets = [(role, sock) for role, sock in sockets if role != shim_tables.ROLE]
        self._attach(sockets)
        self._renew_tables()
        threading.Thread(target=self._follow_restarts, args=(sockets,), daemon=True).start()
        # Late, so that neither the sandbox's start nor a short run waits for it.
        warming = threading.Timer(_LOOK_SECONDS, fill_caches)
        warming.daemon = True
        warming.start()

    def _attach(self, sockets: Sockets) -> None:
        self._held.close()
        daemon = daemon_info.read()
        request = {**self._request, "roles": [role for role, _ in sockets]}
        reply = self._held.enter_context(control_client.held_call(request, [sock.fileno() for _, sock in sockets]))
        self._daemon, self._tells_command_rules = daemon, "tells_command_rules" in reply

    def _renew_tables(self) -> None:
        # A daemon of an earlier release would log the request as an error.
        if self._tells_command_rules:
            self._tables.renew()

    def _follow_restarts(self, sockets: Sockets) -> None:
        failures = 0
        while True:
            time.sleep(_LOOK_SECONDS)
            try:
                if daemon_info.read() not in (None, self._daemon):
                    self._attach(sockets)
            except (SbxError, OSError) as error:
                failures += 1
                if failures == _WARN_AFTER_FAILURES:
                    print(f"warning: the sandbox has no network until the daemon takes it on: {error}", file=sys.stderr)
            else:
                failures = 0
                self._renew_tables()
