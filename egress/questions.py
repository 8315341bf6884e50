"""Asking an origin what a request refers to, such as the repository of a GraphQL node, before it is judged."""

from __future__ import annotations

import asyncio
import socket
import ssl
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from http import HTTPStatus
from http.client import HTTPConnection

import structlog

from ..apis.request import ApiRequest, Question
from ..credentials.bindings import by_kind, used_by
from ..policy.errors import SbxError
from ..store import blocked_keys, ca
from ..system import http_client
from .attempt import Attempt, Refused
from .gate import EgressGate

SECONDS = 20
MAX_ANSWER_BYTES = 64 << 10

log = structlog.get_logger()


class Questioner:
    """The daemon's client for questions. It dials as the request itself would, and logs in as that does."""

    def __init__(self, gate: EgressGate, upstream_cas: Sequence[str]) -> None:
        self._gate, self._upstream_cas = gate, upstream_cas

    async def ask(
        self, attempt: Attempt, request: ApiRequest, questions: Sequence[Question], *, encrypted: bool
    ) -> tuple[tuple[Question, bytes], ...]:
        """The good answers. After a failure the remaining questions get none, and what they were for is refused."""
        answers: list[tuple[Question, bytes]] = []
        try:
            headers = await self._headers(attempt, request, encrypted)
            connection = attempt.child()
            await self._gate.check_addresses(connection)
            deadline = time.monotonic() + SECONDS
            for question in questions:
                with await self._gate.connect(connection) as sock:
                    tls = self._tls if encrypted else None
                    answer = await asyncio.to_thread(_post, sock, tls, request, question, headers, deadline)
                answers += [(question, answer)] if answer else []
        except (SbxError, Refused, *http_client.FAILURES) as error:
            log.warning("an origin did not answer a question", host=str(request.target), cause=type(error).__name__)
        return tuple(answers)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return http_client.tls_context([ca.system_roots(), *self._upstream_cas])

    async def _headers(self, attempt: Attempt, request: ApiRequest, encrypted: bool) -> dict[str, str]:
        login = request._replace(headers=tuple(pair for pair in request.headers if pair[0] == "authorization"))
        headers = {"user-agent": "sbx-policy", "content-type": "application/json", **dict(login.headers)}
        bound = self._gate.secrets.bound_to(attempt.caller.sandbox, attempt.target) if encrypted else []
        for kind, credentials in by_kind(used_by(login, bound)).items():
            values = {one: await self._gate.secret_values.value(one.secret) for one in credentials}
            headers |= {name.lower(): texts[0] for name, texts in kind.apply(login, values).headers.items() if texts}
        return headers


def _post(
    sock: socket.socket,
    tls: ssl.SSLContext | None,
    request: ApiRequest,
    question: Question,
    headers: Mapping[str, str],
    deadline: float,
) -> bytes:
    sock.settimeout(max(deadline - time.monotonic(), 0.001))
    connection = HTTPConnection(request.target.host, request.target.port)
    connection.default_port = 443 if tls else 80
    encrypted = tls.wrap_socket(sock, server_hostname=request.target.host) if tls else None
    connection.sock = encrypted or sock
    try:
        if encrypted and blocked_keys.objection_to(encrypted.getpeercert(binary_form=True) or b""):
            raise ssl.SSLError("the origin's key is blocked")
        connection.request("POST", question.path, question.body, dict(headers))
        answer = connection.getresponse()
        return http_client.read_body(answer, MAX_ANSWER_BYTES, deadline) if answer.status == HTTPStatus.OK else b""
    finally:
        connection.close()
