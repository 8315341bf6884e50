"""The addon that sets up both sides of a decrypted connection. Origins are always verified."""

from __future__ import annotations

import asyncio
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509 import Certificate, load_pem_x509_certificates
from mitmproxy import tls
from mitmproxy.connection import Server
from mitmproxy.exceptions import AddonHalt
from mitmproxy.proxy.server_hooks import ServerConnectionHookData
from OpenSSL import SSL, crypto
from service_identity import CertificateError, VerificationError
from service_identity.cryptography import extract_patterns, verify_certificate_hostname, verify_certificate_ip_address
from service_identity.hazmat import DNSPattern

from ..credentials.bindings import origin_tls
from ..credentials.kind import OriginTls
from ..egress.attempt import Refused
from ..egress.errors import log_internal_error, refusal_for
from ..egress.gate import EgressGate
from ..egress.refusals import fail
from ..egress.sniff import HTTP_PROTOCOLS
from ..policy.errors import SbxError
from ..policy.model import built_in_refusal
from ..policy.network.hosts import Target, as_address, normalise_host
from ..store import blocked_keys, ca
from .connection_tls import set_tls, tls_of
from .session import Session, session_of
from .tls_sessions import Peers, TlsSessions

HANDSHAKE_SECONDS = 15.0

# The attribute of mitmproxy's `Server` that holds its OpenSSL connection until it ends.
_CONNECTION = "sbx_tls"
_FATAL_ALERT = 2
# Python's list stops short of TLS 1.3.
_ALERTS = {alert.value: alert.name.removeprefix("ALERT_DESCRIPTION_").lower() for alert in ssl.AlertDescription} | {
    116: "certificate_required",
    120: "no_application_protocol",
}
_DISTRUST = built_in_refusal(
    "ca-not-trusted",
    "the client does not trust the proxy's CA, and this host must be decrypted; see sbx env",
)


class _Origin:
    """The state of TLS with one origin, kept as the OpenSSL connection's app data."""

    def __init__(self, peers: Peers, server: Server, session: Session) -> None:
        self.peers = peers
        # When the origin's certificate passed, in this handshake or in the one that it resumes.
        self.verified_at: float | None = None
        # Why TLS failed, where we know better than mitmproxy does.
        self.cause = ""
        self._server, self._session = server, session
        self.deadline = asyncio.get_running_loop().call_later(HANDSHAKE_SECONDS, self._time_out)

    def fail(self, cause: str) -> None:
        """Leave the cause where the next request finds it, or else the end of the tunnel."""
        self.deadline.cancel()
        self.cause = self.cause or cause
        self._server.error = self._session.origin_failure = self.cause

    def _time_out(self) -> None:
        self.fail("the TLS handshake timed out")
        self._session.cut(self._server)


class Tls:
    """The addon that gives mitmproxy its TLS connections: to the client with our CA, and to the origin verified.

    The hooks that set TLS up end with `AddonHalt`, so that under mitmdump the stock addon cannot fill in for a failure.
    """

    def __init__(self, gate: EgressGate, upstream_cas: Sequence[str] = ()) -> None:
        self._gate = gate
        self._usual_context = _context_facing_origins(upstream_cas, OriginTls())
        self._for_tls = lru_cache(maxsize=100)(partial(_context_facing_origins, upstream_cas))
        self._sessions = TlsSessions()
        self._for_host = lru_cache(maxsize=1000)(self._context_facing_client)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        with _halting():
            # The origin goes first, so that the client is offered the protocol that the origin chose.
            data.establish_server_tls_first = data.context.server.tls

    def tls_start_client(self, data: tls.TlsData) -> None:
        with _halting():
            client, server = data.conn, data.context.server
            if (session := session_of(data.context.client)) and (attempt := session.tunnel):
                try:
                    name = (client.sni or attempt.target.host).lower().removesuffix(".")
                    normalise_host(name)
                    connection = SSL.Connection(self._for_host(name, int(time.time() // 86400), ca.stamp()))
                    connection.set_app_data([server.alpn] if server.tls_established else [b"http/1.1", b"h2"])
                    connection.set_accept_state()
                    data.ssl_conn = connection
                except Exception as error:
                    fail(self._gate, attempt, error)

    def tls_start_server(self, data: tls.TlsData) -> None:
        with _halting():
            server = data.context.server
            if (address := server.address) is not None and (session := session_of(data.context.client)):
                try:
                    data.ssl_conn = self._connection_to_origin(Target(*address[:2]), server, session)
                except Exception as error:
                    session.origin_failure = refusal_for(error).decision.reason

    def tls_failed_client(self, data: tls.TlsData) -> None:
        session = session_of(data.context.client)
        if not (data.ssl_conn and session and session.tunnel) or session.refusal:
            return
        # A client that gave up while the origin's handshake hung never saw our certificate.
        if data.conn.connected or not session.origin_failure:
            fail(self._gate, session.tunnel, Refused(_DISTRUST))

    def tls_established_server(self, data: tls.TlsData) -> None:
        if data.ssl_conn:
            data.ssl_conn.get_app_data().deadline.cancel()

    def tls_failed_server(self, data: tls.TlsData) -> None:
        if data.ssl_conn:
            data.ssl_conn.get_app_data().fail(data.conn.error or "the TLS handshake failed")
        elif (session := session_of(data.context.client)) and session.origin_failure:
            # TLS was never set up, and mitmproxy knows only that the connection closed.
            data.conn.error = session.origin_failure

    def server_disconnected(self, data: ServerConnectionHookData) -> None:
        if (connection := vars(data.server).pop(_CONNECTION, None)) is None:
            return
        origin: _Origin = connection.get_app_data()
        if origin.cause:
            # Some origins fail a handshake because of the session that they were offered.
            self._sessions.forget(origin.peers)
        elif data.server.tls_established and origin.verified_at is not None:
            self._sessions.keep(origin.peers, connection, origin.verified_at)

    def _connection_to_origin(self, target: Target, server: Server, session: Session) -> SSL.Connection:
        attempt = session.tunnel or session.dials[target]
        sandbox = attempt.caller.sandbox
        special = tls_of(server) or origin_tls(self._gate.secrets.bound_to(sandbox, target))
        set_tls(server, special)
        peers = Peers(sandbox, target, special)
        connection = SSL.Connection(self._for_tls(special) if special else self._usual_context)
        if as_address(name := _expected_name(peers)) is None:
            connection.set_tlsext_host_name(name.encode())
        if offers := _protocols_to_offer(session):
            connection.set_alpn_protos(offers)
        connection.set_connect_state()
        origin = _Origin(peers, server, session)
        if earlier := self._sessions.find(origin.peers):
            connection.set_session(earlier.session)
            origin.verified_at = earlier.verified_at
        connection.set_app_data(origin)
        setattr(server, _CONNECTION, connection)
        return connection

    def _context_facing_client(self, host: str, _day: int, _authority: object) -> SSL.Context:
        certificate, key = ca.issue(host, ca.load())
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.set_min_proto_version(SSL.TLS1_2_VERSION)
        context.use_certificate(certificate)
        context.use_privatekey(key)
        for issuer in ca.intermediates():
            context.add_extra_chain_cert(issuer)
        context.set_alpn_select_callback(_choose_protocol)
        return context


def _context_facing_origins(upstream_cas: Sequence[str], special: OriginTls) -> SSL.Context:
    context = SSL.Context(SSL.TLS_CLIENT_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_verify(SSL.VERIFY_PEER, _verify)
    context.set_info_callback(_note_alert)
    if special.authorities:
        _trust_only(context, special.authorities)
    else:
        for path in (ca.system_roots(), *upstream_cas):
            _trust(context, path)
    if special.certificate:
        _log_in_with(context, special.certificate, special.key)
    return context


def _trust_only(context: SSL.Context, authorities: str) -> None:
    store = context.get_cert_store()
    assert store
    # As for Go's clients, a trusted certificate need not be a root.
    store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
    for certificate in load_pem_x509_certificates(authorities.encode()):
        store.add_cert(crypto.X509.from_cryptography(certificate))


def _log_in_with(context: SSL.Context, certificates: str, key: str) -> None:
    leaf, *issuers = load_pem_x509_certificates(certificates.encode())
    context.use_certificate(leaf)
    for issuer in issuers:
        context.add_extra_chain_cert(issuer)
    # The key was checked when it was read, and checking an RSA key again would hold up the event loop.
    private_key: Any = load_pem_private_key(key.encode(), None, unsafe_skip_rsa_key_validation=True)
    context.use_privatekey(private_key)


def _expected_name(peers: Peers) -> str:
    return (peers.tls and peers.tls.server_name) or peers.origin.host


@contextmanager
def _halting() -> Iterator[None]:
    """Keep a hook from later addons, however it ends. mitmproxy closes a connection that is left without TLS."""
    try:
        yield
    except Exception as error:
        log_internal_error(error)
    raise AddonHalt


def _trust(context: SSL.Context, path: str) -> None:
    try:
        context.load_verify_locations(path)
    except SSL.Error:
        raise SbxError(f"{path} holds no certificate that can be read", "give a PEM file") from None


def _protocols_to_offer(session: Session) -> list[bytes]:
    """The client's kinds of HTTP. If it has none and need not speak HTTP, whatever it asked for."""
    client = session.client
    offers = [client.alpn] if client.alpn else list(client.alpn_offers)
    http_offers = [offer for offer in offers if offer in HTTP_PROTOCOLS]
    return offers if not http_offers and session.tunnel and session.tunnel.uninspected else http_offers


def _choose_protocol(connection: SSL.Connection, offered: list[bytes]) -> Any:
    return next((choice for choice in connection.get_app_data() if choice in offered), SSL.NO_OVERLAPPING_PROTOCOLS)


def _verify(connection: SSL.Connection, certificate: Any, _error: int, depth: int, chain_is_good: int) -> bool:
    """OpenSSL has checked the chain; no key in it may be blocked, and the leaf must also name the host."""
    if not chain_is_good:
        return False
    origin = connection.get_app_data()
    if objection := blocked_keys.objection_to(crypto.dump_certificate(crypto.FILETYPE_ASN1, certificate)):
        origin.fail(f"Certificate verify failed: {objection}")
        return False
    if depth:
        return True
    if not _is_for_host(certificate.to_cryptography(), _expected_name(origin.peers)):
        origin.fail("Certificate verify failed: the certificate is for another host")
        return False
    origin.verified_at = time.monotonic()
    return True


def _note_alert(connection: SSL.Connection, where: int, alert: int) -> None:
    """Note an origin's fatal alert. mitmproxy drops one that follows the handshake, as TLS 1.3 allows."""
    level, code = divmod(alert, 256)
    if where == SSL.SSL_CB_READ_ALERT and level == _FATAL_ALERT:
        connection.get_app_data().fail(f"the origin sent the TLS alert {_ALERTS.get(code, code)}")


def _is_for_host(certificate: Certificate, host: str) -> bool:
    try:
        if as_address(host) is not None:
            verify_certificate_ip_address(certificate, host)
        elif "." in host:
            verify_certificate_hostname(certificate, host)
        else:
            # No wildcard fits a name with no dot, such as `localhost`, and service-identity 24 raises if it tries one.
            return DNSPattern(host.encode()) in extract_patterns(certificate)
    except (VerificationError, CertificateError, ValueError):
        return False
    return True
