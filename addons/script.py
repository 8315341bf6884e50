"""The addons as a script for a mitmdump of your own: `mitmdump -s "$(sbx daemon script)"`."""

from __future__ import annotations

import asyncio

from mitmproxy import ctx

# mitmproxy loads this file by its path, outside the package, so relative imports cannot be used.
from sbx.addons.chain import make_addons
from sbx.egress.gate import EgressGate
from sbx.policy.network.hosts import Target
from sbx.store.daemon.own_listeners import OwnListeners


class Lifecycle:
    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._watch: asyncio.Task[None] | None = None

    def running(self) -> None:
        ctx.options.update(connection_strategy="lazy", websocket=False, stream_large_bodies=None)
        listeners = ctx.master.addons.get("proxyserver").listen_addrs()
        self._gate.own_listeners = OwnListeners(str(Target(*address[:2])) for address in listeners)
        self._watch = asyncio.create_task(self._gate.keep_watch())

    def done(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._gate.close()


_gate = EgressGate()
addons = [Lifecycle(_gate), *make_addons(_gate)]
