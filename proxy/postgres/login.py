"""Logging in to a real Postgres server as its URL says: TLS, and then SCRAM, MD5 or a plain password."""

from __future__ import annotations

import asyncio
import hashlib
import os
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import scramp

from ...credentials.postgres.url import PostgresUrl
from ...egress.sockets import ready
from ...store import blocked_keys, ca
from .messages import BAD_LOGIN, CANNOT_CONNECT, PROTOCOL, SSL_REQUEST, Fatal, message, read_message

_OK, _PASSWORD, _MD5, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 3, 5, 10, 11, 12
_METHOD_NAMES = {_OK: "none", _PASSWORD: "password", _MD5: "md5", _SASL: "scram-sha-256"}
_BOUND_SCRAM = "SCRAM-SHA-256-PLUS"
_USERS_ROOTS = "~/.postgresql/root.crt"


class Connection(NamedTuple):
    """One end of a session."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class TurnedDown(Exception):
    """The server's own error in answer to a login, which the client gets as it is."""

    def __init__(self, body: bytes) -> None:
        super().__init__("the server turned the login down")
        self.message = message(b"E", body)


async def secure(sock: socket.socket, url: PostgresUrl, upstream_cas: Sequence[str]) -> Connection:
    """Begin TLS on a new connection, as far as the URL's `sslmode` asks for it."""
    context = None
    if url.ssl_mode != "disable":
        await asyncio.get_running_loop().sock_sendall(sock, message(b"", SSL_REQUEST.to_bytes(4)))
        # One byte is read from the socket itself, so that nothing sent before the handshake counts as sent within it.
        await ready(sock)
        if sock.recv(1) == b"S":
            context = await asyncio.to_thread(_context, url, upstream_cas)
        elif url.ssl_mode not in ("allow", "prefer"):
            raise Fatal(CANNOT_CONNECT, f"the server has no TLS, and the URL has sslmode={url.ssl_mode}")
    try:
        name = url.server.host if context else None
        connection = Connection(*await asyncio.open_connection(sock=sock, ssl=context, server_hostname=name))
    except ssl.SSLCertVerificationError as error:
        raise Fatal(CANNOT_CONNECT, f"the server's certificate does not verify: {error.verify_message}") from None
    if (tls := connection.writer.get_extra_info("ssl_object")) and (
        objection := blocked_keys.objection_to(tls.getpeercert(binary_form=True))
    ):
        connection.writer.transport.abort()
        raise Fatal(CANNOT_CONNECT, f"the server's certificate does not verify: {objection}")
    return connection


def _context(url: PostgresUrl, upstream_cas: Sequence[str]) -> ssl.SSLContext:
    """As for libpq, `require` verifies only if the URL names its roots."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = url.ssl_mode == "verify-full"
    roots = url.options.get("sslrootcert")
    if url.ssl_mode.startswith("verify") or (roots and url.ssl_mode == "require"):
        for file in [roots] if roots else _usual_roots(upstream_cas, checks_name=context.check_hostname):
            with _reading("sslrootcert" if roots else "file of root certificates", "a certificate"):
                context.load_verify_locations(file)
    else:
        context.verify_mode = ssl.CERT_NONE
    if url.options.get("ssl_min_protocol_version") == "tlsv1.3":
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    if certificate := url.options.get("sslcert"):
        with _reading("sslcert or sslkey", "a certificate with its key, which sslpassword opens,"):
            context.load_cert_chain(certificate, url.options.get("sslkey"), url.options.get("sslpassword", ""))
    return context


def _usual_roots(upstream_cas: Sequence[str], *, checks_name: bool) -> list[str]:
    if os.path.isfile(users := os.path.expanduser(_USERS_ROOTS)):
        return [users]
    # A public CA vouches for anybody's server, so it counts only where the host's name is checked too.
    return [*upstream_cas, ca.system_roots()] if checks_name else [*upstream_cas]


@contextmanager
def _reading(file: str, content: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise Fatal(CANNOT_CONNECT, f"the {file} does not hold {content} in PEM form") from None
    except OSError as error:
        raise Fatal(CANNOT_CONNECT, f"the {file} cannot be read: {error.strerror}") from None


async def log_in(server: Connection, url: PostgresUrl, parameters: Mapping[bytes, bytes]) -> None:
    """Return once the server has accepted the login. What it sends after that is the session's."""
    pairs = b"".join(b"%s\0%s\0" % pair for pair in {**parameters, b"user": url.user.encode()}.items())
    server.writer.write(message(b"", PROTOCOL.to_bytes(4) + pairs + b"\0"))
    method, data = await _challenge(server)
    can_bind = (
        method == _SASL and _BOUND_SCRAM.encode() in data.split(b"\0") and server.writer.get_extra_info("ssl_object")
    )
    if url.options.get("channel_binding") == "require" and not can_bind:
        raise Fatal(BAD_LOGIN, "the URL has channel_binding=require, and the server does not offer it")
    if method in _METHOD_NAMES and not url.accepts_login(_METHOD_NAMES[method]):
        raise Fatal(
            BAD_LOGIN, f"the server's login is `{_METHOD_NAMES[method]}`, which the URL's require_auth rules out"
        )
    if method == _OK:
        return
    if method == _SASL:
        await _scram(server, url, data.decode(errors="replace").split("\0"))
    elif method == _MD5:
        stored = hashlib.md5((url.password + url.user).encode()).hexdigest()
        server.writer.write(message(b"p", b"md5%s\0" % hashlib.md5(stored.encode() + data).hexdigest().encode()))
    elif method == _PASSWORD:
        server.writer.write(message(b"p", url.password.encode() + b"\0"))
    else:
        raise Fatal(BAD_LOGIN, "the server asks for a kind of login other than SCRAM, MD5 or a password")
    await _challenge(server, _OK)


async def _scram(server: Connection, url: PostgresUrl, offered: list[str]) -> None:
    tls = server.writer.get_extra_info("ssl_object")
    is_bound = tls is not None and _BOUND_SCRAM in offered and url.options.get("channel_binding") != "disable"
    try:
        binding = ("tls-server-end-point", tls) if is_bound else None
        # Postgres ignores the user that is named here, but the library wants one.
        client = scramp.ScramClient([_BOUND_SCRAM if is_bound else "SCRAM-SHA-256"], "sbx", url.password, binding)
        first = client.get_client_first().encode()
        server.writer.write(message(b"p", client.mechanism_name.encode() + b"\0" + len(first).to_bytes(4) + first))
        client.set_server_first((await _challenge(server, _SASL_CONTINUE))[1].decode())
        # This hashes the password thousands of times.
        server.writer.write(message(b"p", (await asyncio.to_thread(client.get_client_final)).encode()))
        client.set_server_final((await _challenge(server, _SASL_FINAL))[1].decode())
    except (scramp.ScramException, ValueError, LookupError):
        raise Fatal(
            BAD_LOGIN, "the SCRAM login failed, or the server did not prove that it knows the password"
        ) from None


async def _challenge(server: Connection, expected: int | None = None) -> tuple[int, bytes]:
    kind, body = await read_message(server.reader)
    if kind == b"E":
        raise TurnedDown(body)
    method = int.from_bytes(body[:4])
    if kind != b"R" or expected not in (None, method):
        raise Fatal(CANNOT_CONNECT, "the server does not follow Postgres's protocol")
    return method, body[4:]
