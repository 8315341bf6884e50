"""Which `OriginTls` each upstream connection is made with, and which requests may therefore use it.

A client certificate logs in a whole connection. So a request never shares one that was made for another login.
"""

from __future__ import annotations

from mitmproxy.connection import Connection

from ..credentials.kind import OriginTls

_ATTRIBUTE = "sbx_origin_tls"


def tls_of(connection: Connection) -> OriginTls | None:
    return getattr(connection, _ATTRIBUTE, None)


def set_tls(connection: Connection, tls: OriginTls | None) -> None:
    """Call this before the connection's handshake begins."""
    setattr(connection, _ATTRIBUTE, tls)


def may_carry(connection: Connection, wanted: OriginTls | None) -> bool:
    """Whether a request may leave on a connection. One that asks for nothing takes any that is not logged in."""
    made_with = tls_of(connection)
    if wanted is None:
        return made_with is None or not made_with.certificate
    return made_with == wanted
