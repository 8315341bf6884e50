"""Telling whether the client of a request that waits for approval is still there."""

from __future__ import annotations

from mitmproxy.connection import ConnectionState

from .session import Session, session_of


def has_left(session: Session) -> bool:
    """A client that has only closed its half counts too, as that cannot be told from one that has gone."""
    return session_of(session.client) is None or ConnectionState.CAN_READ not in session.client.state
