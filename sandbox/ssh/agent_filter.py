"""Deciding which of a sandbox's requests reach the user's ssh agent. This does no I/O.

The messages are those of draft-miller-ssh-agent, with OpenSSH's PROTOCOL.agent and PROTOCOL.sshsig. Keys may be listed.
Only two kinds of data are signed: git's commits and tags, and a login to a server that has proved who it is. That proof
is a *session binding*: the server's own signature of the session's ID, which ssh sends the agent before it logs in.
"""

from __future__ import annotations

from typing import NamedTuple

from . import wire

FAILURE = bytes([5])
LIST_KEYS = bytes([11])

_SIGN, _EXTENSION, _USER_AUTH_REQUEST = 13, 27, 50
_SESSION_BIND = b"session-bind@openssh.com"
_SIGNED_FILE = b"SSHSIG"
_PLAIN_LOGIN, _HOST_BOUND_LOGIN = b"publickey", b"publickey-hostbound-v00@openssh.com"


class Harmless(NamedTuple):
    """A request that gets no signature: for the list of keys, or a session binding."""


class GitSignature(NamedTuple):
    """A request to sign a commit, a tag or a push."""


class Login(NamedTuple):
    """A request to log in as `user` to the server that holds `host_key`."""

    user: str
    host_key: bytes


class Refused(NamedTuple):
    """A request that never reaches the agent. `what` is a few words for the log."""

    what: str
    reason: str


Request = Harmless | GitSignature | Login | Refused


class AgentFilter:
    """The reader of one connection's requests."""

    def __init__(self) -> None:
        # The session's ID and the server's key.
        self._binding: tuple[bytes, bytes] | None = None
        self._is_forwarded = False

    def read(self, message: bytes) -> Request:
        if self._is_forwarded:
            return Refused("forward", "the agent is not forwarded to other machines")
        if message == LIST_KEYS:
            return Harmless()
        request = wire.Reader(message)
        try:
            kind = request.byte()
            if kind == _SIGN:
                return self._signature(request)
            if kind == _EXTENSION and request.string() == _SESSION_BIND:
                return self._bind(request)
        except wire.MalformedError:
            return Refused("request", "it is malformed, or asks to sign what is neither a login nor for git")
        return Refused("manage", "a sandbox can only list keys and have them sign")

    def _bind(self, request: wire.Reader) -> Request:
        host_key, session, signature, is_forwarded = (
            request.string(),
            request.string(),
            request.string(),
            request.byte(),
        )
        request.end()
        if is_forwarded:
            self._is_forwarded = True
            return Refused("forward", "the agent is not forwarded to other machines")
        if self._binding or not wire.is_signed_by(host_key, signature, session):
            return Refused("login", "the server's proof of its key does not hold")
        self._binding = session, host_key
        return Harmless()

    def _signature(self, request: wire.Reader) -> Request:
        key, data, _flags = request.string(), request.string(), request.number()
        request.end()
        if not data.startswith(_SIGNED_FILE):
            return self._login(key, wire.Reader(data))
        signed = wire.Reader(data.removeprefix(_SIGNED_FILE))
        namespace, _reserved, _hash_name, _digest = (signed.string() for _ in range(4))
        signed.end()
        return GitSignature() if namespace == b"git" else Refused("sign", "only signatures for git are made")

    def _login(self, key: bytes, data: wire.Reader) -> Request:
        """The data is laid out in RFC 4252, section 7."""
        session, kind, user, service, method = data.string(), data.byte(), data.string(), data.string(), data.string()
        has_signature, _algorithm, offered = data.byte(), data.string(), data.string()
        named_host = data.string() if method == _HOST_BOUND_LOGIN else None
        data.end()
        is_login = (kind, service, has_signature, offered) == (_USER_AUTH_REQUEST, b"ssh-connection", 1, key)
        if not is_login or method not in (_PLAIN_LOGIN, _HOST_BOUND_LOGIN):
            raise wire.MalformedError
        if self._binding is None:
            return Refused("login", "the client did not say which server it is for, as OpenSSH 8.9 and later do")
        bound_session, host_key = self._binding
        if session != bound_session or named_host not in (None, host_key):
            return Refused("login", "it is for another server than the one that proved its key")
        return Login(user.decode(errors="replace"), host_key)
