"""Fetching a URL on the program's own behalf. The caller chooses the proxy and the roots to trust."""

from __future__ import annotations

import base64
import ssl
import time
from collections.abc import Iterable, Mapping
from http.client import HTTPException, HTTPResponse
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from ..policy.text import printable
from .release import VERSION

# What `get` and `read_body` raise. Their text may quote the URL, so show them through `describe_failure`.
FAILURES = (OSError, HTTPException, ValueError)

Login = tuple[str, str]


def tls_context(ca_files: Iterable[str] = ()) -> ssl.SSLContext:
    """Trusts the system's roots and those in `ca_files`."""
    context = ssl.create_default_context()
    for ca_file in ca_files:
        context.load_verify_locations(ca_file)
    return context


def login_in(url: str) -> Login | None:
    """The user name and password that a URL holds."""
    parts = urlsplit(url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    return (user, password) if user or password else None


def get(
    url: str,
    *,
    proxies: dict[str, str],
    tls: ssl.SSLContext,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    login: Login | None = None,
    follow_redirects: bool = False,
    body: bytes | None = None,
) -> HTTPResponse:
    """Send a GET, or with a `body` a POST, over http or https, and give the open answer whatever its status.

    Only `login` is sent, not one in the URL, and it does not follow a redirect. `timeout` is for each step on the
    socket and does not cover the name lookup; to bound the whole, use `threads.call_in_thread`.
    """
    parts = urlsplit(url)
    bare_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    asked = request.Request(bare_url, body, headers={"User-Agent": f"sbx-policy/{VERSION}", **(headers or {})})
    if login:
        asked.add_unredirected_header("Authorization", f"Basic {base64.b64encode(':'.join(login).encode()).decode()}")
    handlers = [
        request.ProxyHandler(proxies),
        request.HTTPHandler(),
        request.HTTPSHandler(context=tls),
        request.UnknownHandler(),
    ]
    if follow_redirects:
        handlers += [request.HTTPErrorProcessor(), request.HTTPRedirectHandler(), _KeepErrorAnswers()]
    opener = request.OpenerDirector()
    for handler in handlers:
        opener.add_handler(handler)
    answer: HTTPResponse = opener.open(asked, timeout=timeout)
    return answer


def read_body(answer: HTTPResponse, limit: int, deadline: float) -> bytes:
    """The first `limit` bytes of a body, or all of a shorter one. `deadline` is a value of `time.monotonic`."""
    body = bytearray()
    while len(body) < limit and (part := answer.read1(min(limit - len(body), 1 << 16))):
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        body += part
    if answer.length and len(body) < limit:
        raise ConnectionError("the answer was cut short")
    return bytes(body)


def describe_failure(error: BaseException) -> str:
    """Why a fetch failed, in words that hold no part of the URL."""
    if isinstance(error, HTTPError):
        return f"the server answered {error.code}, a redirect that cannot be followed"
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, OSError):
        return printable(cause.strerror or str(cause), 200)
    return type(error).__name__


class _KeepErrorAnswers(request.BaseHandler):
    """A urllib handler that gives an answer such as 304 or 404 back, where the default one would raise."""

    def http_error_default(self, _request: request.Request, answer: HTTPResponse, *_details: object) -> HTTPResponse:
        return answer
