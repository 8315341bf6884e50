"""Getting a bundle's bytes from a static file host, or from a path."""

from __future__ import annotations

import os
import time
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ...policy.errors import SbxError
from ...system import http_client
from ...system.threads import call_in_thread
from .. import blocked_keys
from ..daemon.outbound import OutboundRoute
from . import bundle as org_bundle

TIMEOUT_SECONDS = 20


class Fetched(NamedTuple):
    """The result of a fetch. `data` is None if the server said that the bundle has not changed."""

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
        url = normalise_url(url)
        if (parts := urlsplit(url)).scheme == "file":
            return Fetched(org_bundle.read_file(unquote(parts.path)))
        # A socket's timeout starts again with each byte and each redirect, and does not cover the name lookup.
        return call_in_thread(lambda: _download(url, etag, route), "fetch").result(TIMEOUT_SECONDS)
    except TimeoutError:
        raise SbxError("cannot fetch the bundle: timed out") from None
    except http_client.FAILURES as error:
        raise SbxError(f"cannot fetch the bundle: {http_client.describe_failure(error)}") from None


def _download(url: str, etag: str, route: OutboundRoute) -> Fetched:
    headers = {"Cache-Control": "no-cache"}
    if etag:
        headers["If-None-Match"] = etag
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with http_client.get(
        url,
        proxies=route.proxies(url),
        tls=blocked_keys.enforce_on(http_client.tls_context(route.ca_files)),
        timeout=TIMEOUT_SECONDS,
        headers=headers,
        login=http_client.login_in(url),
        follow_redirects=True,
    ) as answer:
        if answer.status == HTTPStatus.NOT_MODIFIED and etag:
            return Fetched(None, etag)
        if not 200 <= answer.status < 300:
            raise SbxError(f"the server answered {answer.status}")
        # One byte past the limit is enough for `decode` to refuse the bundle as too large.
        data = http_client.read_body(answer, org_bundle.MAX_LARGE_BYTES + 1, deadline)
        return Fetched(data, answer.headers.get("ETag", ""))
