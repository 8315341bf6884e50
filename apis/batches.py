"""The requests inside a multipart batch, as Google's APIs and Azure's storage take them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from email import message_from_bytes
from email.message import Message
from urllib.parse import urlsplit

from .request import ApiRequest

MAX_BATCH_BYTES = 4 << 20
MAX_REQUESTS = 1000
_MAX_MULTIPARTS = 4

_REQUEST_LINE = re.compile(r"([A-Za-z]+) +(\S+)(?: +HTTP/\S+)? *")


def multipart_requests(batch: ApiRequest) -> list[ApiRequest]:
    """Each inner request, without its body. Raises `ValueError` with the reason if they cannot all be told."""
    if not batch.complete or batch.values("content-encoding") or len(types := batch.values("content-type")) != 1:
        raise ValueError(f"its batch is over the limit of {MAX_BATCH_BYTES >> 20} MiB, is compressed, or has no type")
    if (
        len(re.findall(rb"(?i)multipart/", batch.body)) > _MAX_MULTIPARTS
        or batch.body.count(b"\n--") > 2 * MAX_REQUESTS
    ):
        raise ValueError(f"its batch is nested too deeply, or has over {MAX_REQUESTS} requests")
    message = message_from_bytes(f"Content-Type: {types[0]}\r\n\r\n".encode(errors="replace") + batch.body)
    if not message.is_multipart() or types[0].lower().count("boundary") != 1:
        raise ValueError("its batch is not multipart")
    return [_request(batch, text) for text in _leaves(message)]


def _leaves(message: Message) -> Iterator[str]:
    for part in message.walk():
        # An origin may take what this reader skips for one more request.
        is_plain = str(part.get("Content-Transfer-Encoding", "binary")).strip().lower() in ("binary", "8bit", "7bit")
        if part.defects or not is_plain or (part.preamble or "").strip() or (part.epilogue or "").strip():
            raise ValueError("its batch is malformed")
        if not part.is_multipart():
            yield str(part.get_payload())


def _request(batch: ApiRequest, text: str) -> ApiRequest:
    head = re.split(r"\r?\n\r?\n", text.lstrip(), maxsplit=1)[0]
    first, *lines = re.split(r"\r\n|\r|\n", head)
    if not (found := _REQUEST_LINE.fullmatch(first)):
        raise ValueError("a part of its batch is no request")
    headers = [(name.strip().lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
    return inner_request(batch, found[1], found[2], headers)


def inner_request(batch: ApiRequest, method: str, url: str, headers: list[tuple[str, str]]) -> ApiRequest:
    """An inner request has the batch's host, and inherits its query and any header that overrides the method."""
    parts = urlsplit(url)
    query = "&".join(filter(None, (parts.query, batch.query)))
    inherited = [(name, value) for name, value in batch.headers if "method" in name]
    path = f"/{parts.path.removeprefix('/')}" + (query and f"?{query}")
    return batch._replace(method=method.upper(), path=path, headers=(*headers, *inherited), body=b"")
