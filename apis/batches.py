"""The requests inside a multipart batch, as Google's APIs and Azure's storage take them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from email import message_from_bytes
from email.message import Message
from typing import cast

from ..policy.network.http_rules import METHOD_OVERRIDES
from .request import ApiRequest

MAX_BATCH_BYTES = 4 << 20
MAX_REQUESTS = 1000
_MAX_NESTED = 4
_TOO_MANY = f"its batch has over {MAX_REQUESTS} requests"
_MALFORMED = "its batch is malformed"

_REQUEST_LINE = re.compile(r"([A-Za-z]+) +(\S+)(?: +HTTP/\S+)? *")
_ORIGIN = re.compile(r"(?i)https?://[^/?#\\]*")
_NESTED = re.compile(rb"(?i)content-type:\W*(?:multipart|message)/")
# The standard library takes quadratic time over a type's parameters.
_LONG_TYPE = re.compile(rb"(?i)(?<![^\r\n])content-type:(?:[^\r\n]|[\r\n]{1,2}[ \t]){500}")


def multipart_requests(batch: ApiRequest) -> list[ApiRequest]:
    """Each inner request, without its body. Raises `ValueError` with the reason if they cannot all be told."""
    if not batch.complete or batch.values("content-encoding") or len(types := batch.values("content-type")) != 1:
        raise ValueError(f"its batch is over the limit of {MAX_BATCH_BYTES >> 20} MiB, is compressed, or has no type")
    body = f"Content-Type: {types[0]}\r\n\r\n".encode(errors="replace") + batch.body
    if len(_NESTED.findall(batch.body)) > _MAX_NESTED or _LONG_TYPE.search(body):
        raise ValueError("its batch is nested too deeply, or has a very long type")
    # Each part has a line that begins so. Counting those first spares reading a batch that is far too long.
    if body.count(b"\n--") + body.count(b"\r--") > 2 * MAX_REQUESTS:
        raise ValueError(_TOO_MANY)
    message = message_from_bytes(body)
    if not message.is_multipart():
        raise ValueError("its batch is not multipart")
    if len(texts := list(_leaves(message, ()))) > MAX_REQUESTS:
        raise ValueError(_TOO_MANY)
    return [_request(batch, text) for text in texts]


def _leaves(part: Message, delimiters: tuple[str, ...]) -> Iterator[str]:
    """An origin may take what this reader skips for one more request, so nothing may be skipped."""
    is_plain = str(part.get("Content-Transfer-Encoding", "binary")).strip().lower() in ("binary", "8bit", "7bit")
    around = "".join(filter(None, (part.preamble, part.epilogue)))
    if part.defects or not is_plain or around.strip() or any(one in str(part.items()) for one in delimiters):
        raise ValueError(_MALFORMED)
    content = part.get_payload()
    if isinstance(content, list):
        boundaries = re.findall(r"(?i)boundary[*\d\s]*=", str(part.get_all("Content-Type")))
        if len(boundaries) != 1:
            raise ValueError(_MALFORMED)
        for inner in content:
            yield from _leaves(cast(Message, inner), (*delimiters, f"--{part.get_boundary()}"))
    elif any(one in str(content) for one in delimiters):
        raise ValueError(_MALFORMED)
    else:
        yield str(content)


def _request(batch: ApiRequest, text: str) -> ApiRequest:
    head = re.split(r"\r?\n\r?\n", text.lstrip(), maxsplit=1)[0]
    first, *lines = re.split(r"\r\n|\r|\n", head)
    if any(line[:1] in (" ", "\t") and line.strip() for line in lines):
        raise ValueError("a header in its batch is folded")
    if not (found := _REQUEST_LINE.fullmatch(first)):
        raise ValueError("a part of its batch is no request")
    headers = [(name.strip().lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
    return inner_request(batch, found[1], found[2], headers)


def inner_request(
    batch: ApiRequest, method: str, url: str, headers: list[tuple[str, str]], start: str = ""
) -> ApiRequest:
    """An inner request has the batch's host, and inherits its query and any header that overrides the method.

    `start` goes before a URL that is not absolute.
    """
    if url.startswith("//"):
        raise ValueError("a URL in its batch may begin with a host or with a path")
    origin = _ORIGIN.match(url)
    path, _, own_query = (url[origin.end() :] if origin else f"{start}/{url.removeprefix('/')}").partition("?")
    query = "&".join(filter(None, (own_query, batch.query)))
    inherited = [(name, value) for name, value in batch.headers if name in METHOD_OVERRIDES]
    path = (path or "/") + (query and f"?{query}")
    return batch._replace(method=method.upper(), path=path, headers=(*headers, *inherited), body=b"")
