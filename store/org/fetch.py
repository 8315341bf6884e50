"""Getting a bundle's bytes from a static file host, or from a path."""

from __future__ import annotations

import base64
import http.client
import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ... import __version__
from ...policy.errors import SbxError
from ...policy.text import printable
from ..daemon.outbound import OutboundRoute
from . import bundle as org_bundle

TIMEOUT_SECONDS = 20


class Fetched(NamedTuple):
    """`data` is None if the server said that the bundle has not changed."""

    data: bytes | None
    etag: str = ""


def normalise_url(text: str) -> str:
    """An http, https or file URL. A path becomes the last of these."""
    text = text.strip()
    if "://" not in text and os.path.exists(os.path.expanduser(text)):
        return "file://" + quote(os.path.abspath(os.path.expanduser(text)))
    try:
        parts = urlsplit(text)
        valid = parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        valid = False
    if not valid:
        raise SbxError("the bundle's address is neither an http or https URL nor a file that exists")
    path, query = (quote(part, safe="/%:@!$&'()*+,;=?[]") for part in (parts.path, parts.query))
    return parts._replace(path=path, query=query, fragment="").geturl()


def shown(url: str) -> str:
    """A URL without its password and its query, either of which may be a secret."""
    scheme, separator, rest = url.partition("?")[0].rpartition("://")
    authority, slash, path = rest.partition("/")
    return scheme + separator + authority.rpartition("@")[2] + slash + path


def fetch(url: str, etag: str, route: OutboundRoute) -> Fetched:
    try:
        parts = urlsplit(normalise_url(url))
        if parts.scheme == "file":
            return Fetched(org_bundle.read_file(unquote(parts.path)))
        login, _, host = parts.netloc.rpartition("@")
        return _in_time(lambda: _download(parts._replace(netloc=host).geturl(), unquote(login), etag, route))
    except urllib.error.HTTPError as error:
        with error:
            if error.code == 304 and etag:
                return Fetched(None, etag)
            raise SbxError(f"the server answered {error.code}") from None
    except (OSError, http.client.HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        # The text of any other error may quote the URL.
        text = (cause.strerror or str(cause)) if isinstance(cause, OSError) else type(cause).__name__
        raise SbxError(f"cannot fetch the bundle: {printable(text, 200)}") from None


def _in_time(download: Callable[[], Fetched]) -> Fetched:
    """A socket's timeout starts again with each byte and each redirect, and does not cover the name lookup."""
    outcome: Future[Fetched] = Future()

    def run() -> None:
        try:
            outcome.set_result(download())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="fetch", daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    if not outcome.done():
        raise TimeoutError("timed out")
    return outcome.result()


def _download(url: str, login: str, etag: str, route: OutboundRoute) -> Fetched:
    headers = {"User-Agent": f"sbx-policy/{__version__}", "Cache-Control": "no-cache"}
    request = urllib.request.Request(url, headers={**headers, "If-None-Match": etag} if etag else headers)
    if login:
        user, _, password = login.partition(":")
        credentials = base64.b64encode(f"{user}:{password}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {credentials}")
    context = ssl.create_default_context()
    for ca_file in route.ca_files:
        context.load_verify_locations(ca_file)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(route.proxies(url)),
        urllib.request.HTTPSHandler(context=context),
    )
    deadline, data = time.monotonic() + TIMEOUT_SECONDS, bytearray()
    with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
        while len(data) <= org_bundle.MAX_BYTES and (part := response.read1(1 << 16)):
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            data += part
        if getattr(response, "length", None) and len(data) <= org_bundle.MAX_BYTES:
            raise ConnectionError("the answer was cut short")
        return Fetched(bytes(data), response.headers.get("ETag", ""))
