"""Resuming TLS with origins, which spares both sides the certificate and its check."""

from __future__ import annotations

import time
from collections import OrderedDict
from typing import NamedTuple

from OpenSSL import SSL

from ..credentials.kind import OriginTls
from ..policy.network.hosts import Target

# A resumed handshake shows no certificate, so the origin must show one again this long after it last did.
MAX_AGE_SECONDS = 300
MAX_SESSIONS = 500


class Peers(NamedTuple):
    """The two ends of a session. Sandboxes share none, so that an origin cannot link them by it.

    A resumed session keeps its client certificate and the trust that it was verified with, so `tls` counts too.
    """

    sandbox: str
    origin: Target
    tls: OriginTls | None = None


class Resumable(NamedTuple):
    """A TLS session, and the monotonic time of the full handshake that it goes back to."""

    session: SSL.Session
    verified_at: float


class TlsSessions:
    """The newest session with each origin, from connections whose certificate was verified."""

    def __init__(self) -> None:
        self._newest: OrderedDict[Peers, Resumable] = OrderedDict()

    def find(self, peers: Peers) -> Resumable | None:
        found = self._newest.get(peers)
        return found if found and time.monotonic() < found.verified_at + MAX_AGE_SECONDS else None

    def keep(self, peers: Peers, ended: SSL.Connection, verified_at: float) -> None:
        """Keep the session of a connection that has ended. In TLS 1.3, it arrives only after the handshake."""
        # OpenSSL spoils the session of a connection that was not shut down, and mitmproxy shuts none down.
        ended.set_shutdown(SSL.SENT_SHUTDOWN)
        if session := ended.get_session():
            self._newest[peers] = Resumable(session, verified_at)
            self._newest.move_to_end(peers)
        if len(self._newest) > MAX_SESSIONS:
            self._newest.popitem(last=False)

    def forget(self, peers: Peers) -> None:
        self._newest.pop(peers, None)
