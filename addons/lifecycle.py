"""The addon that does, inside a user's own mitmdump, what the daemon does when it starts and stops."""

from __future__ import annotations

import asyncio
import logging
import sys

import structlog
from mitmproxy import ctx

from ..egress.gate import EgressGate
from ..policy.network.hosts import Target
from ..store.daemon.own_listeners import OwnListeners
from .internals import handlers


class SbxLifecycle:
    """The addon that sets the options that enforcement needs, runs the gate's watch, and closes the log at the end."""

    name = "sbx-lifecycle"

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._watch: asyncio.Task[None] | None = None
        # Left unconfigured, structlog would print all that the daemon keeps for --verbose.
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.INFO))

    def running(self) -> None:
        ctx.options.update(connection_strategy="lazy", websocket=False, stream_large_bodies=None)
        self._gate.own_listeners = OwnListeners(str(Target(*address)) for address in handlers.listen_addresses())
        self._watch = asyncio.create_task(self._gate.keep_watch())

    def done(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._gate.close()
        # A reload also ends this addon, but has registered its successor by the loop's next turn.
        asyncio.get_running_loop().call_soon(self._exit_if_unloaded)

    def _exit_if_unloaded(self) -> None:
        if ctx.master.addons.get(self.name) is None:
            sys.exit("error: the sbx script was removed, and without it nothing would be enforced")
