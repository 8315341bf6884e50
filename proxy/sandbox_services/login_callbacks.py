"""Bringing a browser login's callback from the host's loopback to the sandbox that began the login.

A program logs in by listening on a loopback port, and opening a URL that names that port (RFC 8252, section 7.3). The
provider then sends the browser there. So when a sandbox opens such a URL, the daemon listens on that port of the host.

The sandbox chooses the port, so it must gain nothing else from it. It gets only the request that answers its login,
without the browser's cookies. The browser gets a page of the daemon's, since the sandbox's own could run a script as
`localhost`, or redirect to a host that the policy denies.
"""

from __future__ import annotations

import asyncio
import os
import re
import socket
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, parse_headers
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urljoin

import structlog

from ...egress.refusals import Reply
from ...policy.errors import SbxError
from ...store import live_runs
from ...system.listeners import listen_on_loopback
from ..stream_server import MAX_MESSAGE, Tasks, serve_streams

WAIT_SECONDS = 15 * 60
# For one run. A further login takes the place of the oldest.
MAX_LOGINS = 4

_LOOPBACK_URL = re.compile(r"(?ai)http://((?:localhost|127\.0\.0\.1|\[::1\]):(\d{1,5}))(/[^?#]*)?(?:\?[^#]*)?")
_REQUEST_LINE = re.compile(rb"(GET|POST) (/[!-~]*) HTTP/1\.[01]")
_PORTS = range(1024, 65536)
_MAX_REDIRECTS = 3
# A program usually trades the code for its tokens before it answers.
_ANSWER_SECONDS = 25
_NOT_AWAITED = Reply(HTTPStatus.NOT_FOUND, "sbx: no sandbox waits for this login. Begin it again.\n")

log = structlog.get_logger()


class RunName(NamedTuple):
    """One `sbx run`: its sandbox, and its launcher's process ID, which an older launcher does not give."""

    sandbox: str
    launcher: int | None


class _Request(NamedTuple):
    """All that is passed on of the browser's request. A body is a form."""

    method: str
    target: str
    body: bytes = b""


class Callback(NamedTuple):
    """Where a login's answer will arrive, and the `state` that it will carry, if the login has one."""

    authority: str
    port: int
    path: str
    state: str | None

    @classmethod
    def named_in(cls, url: str) -> Callback | None:
        fields = dict(parse_qsl(url.partition("#")[0].partition("?")[2]))
        # Not every provider calls the field redirect_uri.
        for value in (fields.get("redirect_uri", ""), *fields.values()):
            if (found := _LOOPBACK_URL.fullmatch(value)) and int(found[2]) in _PORTS:
                return cls(found[1].lower(), int(found[2]), found[3] or "/", fields.get("state"))
        return None

    def is_answered_by(self, request: _Request) -> bool:
        path, _, query = request.target.partition("?")
        fields = dict(parse_qsl(f"{query}&{request.body.decode(errors='replace')}"))
        is_an_answer = not fields.keys().isdisjoint(("state", "code", "error"))
        return is_an_answer and (path, fields.get("state")) == (self.path, self.state)


class _Login(NamedTuple):
    """A login that waits for its callback. Setting `ended` gives it up."""

    run: RunName
    callback: Callback
    ended: asyncio.Event
    answering: asyncio.Lock


class LoginCallbacks:
    """The logins that wait, and the host's ports that are open for them.

    Logins may share a port, as every one of Codex has the same. Their `state` tells them apart.
    """

    def __init__(self) -> None:
        self._logins: list[_Login] = []
        self._listening: dict[int, AsyncExitStack] = {}
        self._changing = asyncio.Lock()
        self._tasks = Tasks()

    async def expect(self, run: RunName, url: str) -> str | None:
        """Wait for the callback that this URL names, if any. Gives the reason if it will not reach the sandbox."""
        if (callback := Callback.named_in(url)) is None:
            return None
        async with self._changing:
            try:
                await self._listen(callback.port)
            except OSError as error:
                if await asyncio.to_thread(_is_published, run, callback.port):
                    return None
                cause = os.strerror(error.errno or 0)
                log.warning("cannot listen for a login", sandbox=run.sandbox, port=callback.port, cause=cause)
                return f"a login cannot come back to this sandbox through the host's port {callback.port}: {cause}"
            own = [login for login in self._waiting() if login.run == run]
            for login in [*own[: 1 - MAX_LOGINS], *(one for one in own if one.callback == callback)]:
                login.ended.set()
            self._logins.append(_Login(run, callback, asyncio.Event(), asyncio.Lock()))
            self._tasks.start(self._wait(self._logins[-1]))
        return None

    def forget(self, run: RunName) -> None:
        for login in self._logins:
            if login.run == run:
                login.ended.set()

    async def aclose(self) -> None:
        await self._tasks.aclose()
        for listening in self._listening.values():
            await listening.aclose()

    def _waiting(self) -> list[_Login]:
        return [login for login in self._logins if not login.ended.is_set()]

    async def _listen(self, port: int) -> None:
        if port in self._listening:
            return
        sockets = listen_on_loopback(port)
        stack = self._listening[port] = AsyncExitStack()
        for sock in sockets:
            await stack.enter_async_context(serve_streams(stack.enter_context(sock), partial(self._answer, port)))

    async def _wait(self, login: _Login) -> None:
        timer = asyncio.get_running_loop().call_later(WAIT_SECONDS, login.ended.set)
        await login.ended.wait()
        timer.cancel()
        # A run may end as soon as it has the code, while the browser still waits for its page.
        async with login.answering, self._changing:
            self._logins.remove(login)
            if all(other.callback.port != login.callback.port for other in self._logins):
                await self._listening.pop(login.callback.port).aclose()

    async def _answer(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = await _read_request(reader)
        waiting = [login for login in self._waiting() if login.callback.port == port]
        answered = [login for login in waiting if request and login.callback.is_answered_by(request)]
        if request is None or len({login.run for login in answered}) != 1:
            writer.write(_NOT_AWAITED.encode())
            return
        login = answered[-1]
        async with login.answering:
            reply = await asyncio.to_thread(_deliver, login, request)
            log.info("answered a login's callback", sandbox=login.run.sandbox, port=port, status=int(reply.status))
            writer.write(reply.encode())
            if reply.status == HTTPStatus.OK:
                login.ended.set()


async def _read_request(reader: asyncio.StreamReader) -> _Request | None:
    line, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
    try:
        length = int(parse_headers(BytesIO(rest)).get("Content-Length", "0"))
    except (HTTPException, ValueError):
        return None
    if not (found := _REQUEST_LINE.fullmatch(line)) or not 0 <= length <= MAX_MESSAGE:
        return None
    return _Request(found[1].decode(), found[2].decode(), await reader.readexactly(length))


def _deliver(login: _Login, request: _Request) -> Reply:
    """Make the request in the sandbox, and word the outcome for the browser."""
    sandbox, origin = login.run.sandbox, f"http://{login.callback.authority}"
    try:
        status, location = _send(login, request)
    except (SbxError, OSError, HTTPException) as error:
        cause = str(error) if isinstance(error, SbxError) else "its program gave no answer"
        return Reply(HTTPStatus.BAD_GATEWAY, f"sbx: the login did not reach the sandbox {sandbox}: {cause}.\n")
    if status >= HTTPStatus.BAD_REQUEST:
        return Reply(HTTPStatus.BAD_GATEWAY, f"sbx: the sandbox {sandbox} refused the login. See its terminal.\n")
    # Codex finishes only once its page of success is fetched, and may then exit without answering.
    with suppress(SbxError, OSError, HTTPException, ValueError):
        for _ in range(_MAX_REDIRECTS):
            if not location or not (url := urljoin(origin + request.target, location)).startswith(f"{origin}/"):
                break
            request = _Request("GET", url.removeprefix(origin))
            _, location = _send(login, request)
    return Reply(HTTPStatus.OK, f"sbx: the sandbox {sandbox} has the login's answer. Go back to its terminal.\n")


def _send(login: _Login, request: _Request) -> tuple[int, str | None]:
    """Gives the answer's status, and its Location."""
    with closing(HTTPConnection(login.callback.authority)) as connection:
        _, (connection.sock,) = _ask(login.run, op="connect", port=login.callback.port)
        connection.sock.settimeout(_ANSWER_SECONDS)
        form = {"Content-Type": "application/x-www-form-urlencoded"} if request.body else {}
        connection.request(request.method, request.target, request.body or None, {"Connection": "close", **form})
        with connection.getresponse() as response:
            # The page is not used, but a program may fail if it cannot finish writing it.
            with suppress(OSError, HTTPException):
                response.read(MAX_MESSAGE)
            return response.status, response.getheader("Location")


def _is_published(run: RunName, port: int) -> bool:
    """Whether the user has had this port of the host lead into the run."""
    with suppress(SbxError):
        return any(host_port == port for _, host_port, _ in _ask(run, op="list")[0]["ports"])
    return False


def _ask(name: RunName, **request: object) -> tuple[dict[str, Any], list[socket.socket]]:
    for run in live_runs.of_sandbox(name.sandbox):
        if run.launcher.pid == name.launcher:
            return live_runs.ask_forwarder(run.folder, request)
    raise SbxError("it is not running")
