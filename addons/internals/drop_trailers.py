"""Dropping the trailers of an HTTP/1.1 body, as a proxy may. mitmproxy would end the connection on meeting them."""

from __future__ import annotations

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy.proxy.layers.http import _http1


class _ReaderWithoutTrailers(ChunkedReader):
    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def install() -> None:
    _http1.ChunkedReader = _ReaderWithoutTrailers  # type: ignore[attr-defined]
