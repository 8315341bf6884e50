"""Following a package index to the host that serves its files."""

from __future__ import annotations

import base64
import html
import json
import netrc
import re
import ssl
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import NamedTuple
from urllib import request
from urllib.parse import unquote, urljoin, urlsplit

from ...policy.errors import SbxError
from ...store import blocked_keys
from ...store.daemon.outbound import USUAL_ROUTE

MAX_REDIRECTS = 5
# The first file of a listing is enough, and a channel's listing may be hundreds of megabytes.
MAX_PAGE_BYTES = 128 << 10


class Index(NamedTuple):
    """A package index, with the way to find one of its files.

    `page` is a path below `url`, or None if nothing can be fetched. `file_in` finds a package's URL in that page.
    """

    url: str
    page: str | None = None
    file_in: Callable[[str], str] | None = None
    ca_file: str = ""


def python_index(url: str, ca_file: str = "") -> Index:
    return Index(url, "pip/", _python_file, ca_file)


def npm_index(url: str, ca_file: str = "") -> Index:
    return Index(url, "ms", lambda page: _json_text("tarball", page), ca_file)


def conda_index(url: str, ca_file: str = "") -> Index:
    return Index(url, "noarch/repodata.json", _conda_file, ca_file)


def cargo_index(url: str, ca_file: str = "") -> Index:
    """Only a sparse index can be read without cloning it."""
    if url.startswith("sparse+"):
        return Index(url.removeprefix("sparse+"), "config.json", _cargo_file, ca_file)
    return Index(url.removeprefix("registry+"), file_in=_cargo_file)


def go_index(url: str) -> Index:
    return Index(url, "golang.org/x/text/@v/v0.3.0.zip")


def walk(index: Index, deadline: float) -> Iterator[str]:
    """Each URL on the way from an index to one of its files. A URL is given out before it is fetched."""
    if index.page is None:
        if index.file_in:
            raise SbxError("the index is a git repository, which was not cloned")
        return
    client = _Client(index, deadline)
    url, status, page = yield from client.follow(f"{index.url.rstrip('/')}/{index.page}", bool(index.file_in))
    if status >= 400:
        raise SbxError("the index asks for a login" if status in (401, 403) else f"the index answered {status}")
    if index.file_in:
        yield from client.follow(urljoin(url, index.file_in(page)), False)


class _Client:
    """An HTTP client for one index. It sends the index's login to that origin only."""

    def __init__(self, index: Index, deadline: float) -> None:
        self._index, self._deadline = index, deadline
        self._context = blocked_keys.enforce_on(ssl.create_default_context())
        if index.ca_file:
            try:
                self._context.load_verify_locations(index.ca_file)
            except OSError:
                raise SbxError(f"{index.ca_file} is not a readable file of certificates") from None

    def follow(self, url: str, read: bool) -> Generator[str, None, tuple[str, int, str]]:
        """Give out each URL of a chain of redirects, and return the last with its status and the start of its page."""
        for _ in range(MAX_REDIRECTS + 1):
            if urlsplit(url).scheme not in ("http", "https"):
                raise SbxError("the index points at something other than a web address")
            yield url
            try:
                with self._get(url) as answer:
                    if not (300 <= answer.status < 400 and "Location" in answer.headers):
                        page = answer.read(MAX_PAGE_BYTES) if read else b""
                        return url, answer.status, page.decode(errors="replace")
                    url = urljoin(url, answer.headers["Location"])
            except (OSError, HTTPException) as error:
                cause = getattr(error, "reason", error)
                cause = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None)
                raise SbxError(f"no answer ({cause})" if cause else "no answer") from None
        raise SbxError("too many redirects")

    def _get(self, url: str) -> HTTPResponse:
        parts = urlsplit(url)
        headers = {"Accept": "text/html, */*", "User-Agent": "sbx-policy"}
        if _origin(url) == _origin(self._index.url) and (login := _login(self._index.url)):
            headers["Authorization"] = login
        # With no handler for errors or redirects, every answer comes back as it is.
        opener, proxies = request.OpenerDirector(), request.ProxyHandler(USUAL_ROUTE.proxies(url))
        for handler in (proxies, request.HTTPHandler(), request.HTTPSHandler(context=self._context)):
            opener.add_handler(handler)
        asked = request.Request(parts._replace(netloc=_origin(url)[1]).geturl(), headers=headers)
        answer: HTTPResponse = opener.open(asked, timeout=max(self._deadline - time.monotonic(), 0.1))
        return answer


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def _login(url: str) -> str:
    """The Authorization header for an index, from its URL or from `~/.netrc`."""
    parts = urlsplit(url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if not user:
        # Most users have no such file. One that does not parse gives no login, and the index then asks for one.
        with suppress(FileNotFoundError, netrc.NetrcParseError):
            user, _, password = _netrc().authenticators(parts.hostname or "") or ("", "", "")
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}" if user else ""


def _netrc() -> netrc.netrc:
    try:
        return netrc.netrc()
    except (PermissionError, IsADirectoryError) as error:
        raise SbxError(f"~/.netrc cannot be read: {error.strerror}") from None


def _json_text(key: str, page: str) -> str:
    """The first string under a key. The page is cut short, so it cannot be parsed whole."""
    if found := re.search(rf'"{key}"\s*:\s*("(?:[^"\\]|\\.)*")', page):
        return str(json.loads(found[1]))
    raise SbxError("the index lists no file")


def _python_file(page: str) -> str:
    link = re.search(r"""href\s*=\s*["']([^"']+\.(?:whl|tar\.gz)[^"']*)""", page, re.IGNORECASE)
    return html.unescape(link[1]) if link else _json_text("url", page)


def _conda_file(page: str) -> str:
    name = re.search(r'"([\w.+!-]+\.(?:conda|tar\.bz2))"', page)
    base = _json_text("base_url", page).rstrip("/") if '"base_url"' in page else "."
    return f"{base}/{name[1] if name else 'repodata.json'}"


def _cargo_file(page: str) -> str:
    template = _json_text("dl", page)
    if "{" not in template:
        template = template.rstrip("/") + "/{crate}/{version}/download"
    crate = {"crate": "itoa", "version": "1.0.1", "prefix": "it/oa", "lowerprefix": "it/oa"}
    return re.sub(r"\{([\w-]+)\}", lambda marker: crate.get(marker[1], "0"), template)
