"""Putting real credentials into a mitmproxy flow, and taking every trace of them out again."""

from __future__ import annotations

from mitmproxy import http

from ..credentials.kind import Injection
from ..credentials.model import Secret
from ..credentials.placeholders import header_bytes, header_text, may_hold, swap
from ..credentials.redaction import spellings

# A shorter value may be in a response's header by chance.
_SHORTEST_MASKED = 8


class FlowSecrets:
    """The secrets that were put into one request, and what the client had sent in their place."""

    def __init__(self) -> None:
        # Each secret text that was sent, with the text that replaces it in a response.
        self.masks: dict[bytes, bytes] = {}
        self.used: list[Secret] = []
        self._spelt_masks: dict[bytes, bytes] = {}
        self._client_headers: dict[str, list[str]] = {}
        self._client_path: str | None = None
        self._in_request = False

    def inject(self, request: http.Request, injection: Injection) -> None:
        self._in_request = True
        for name, values in injection.headers.items():
            self._client_headers.setdefault(name.lower(), request.headers.get_all(name))
            request.headers.set_all(name.lower() if request.is_http2 else name, list(values))
        if injection.path is not None:
            self._client_path = self._client_path or request.path
            request.path = injection.path
        for real, mask in injection.masks.items():
            if len(secret := real.encode()) >= _SHORTEST_MASKED:
                self.masks[secret] = mask.encode()
                self._spelt_masks |= dict.fromkeys(spellings(secret), mask.encode())

    def conceal(self, flow: http.HTTPFlow) -> None:
        """Put back what the client sent, and mask secrets in all that came back but the body. It can be repeated."""
        if self._in_request:
            self._in_request = False
            for name, values in self._client_headers.items():
                flow.request.headers.set_all(name, list(values))
            if self._client_path is not None:
                flow.request.path = self._client_path
        if response := flow.response:
            response.data.reason = self._mask(response.data.reason)
            for headers in (response.headers, response.trailers):
                if headers is not None and may_hold(
                    b"\n".join([value for _, value in headers.fields]), self._spelt_masks
                ):
                    headers.fields = tuple((name, self._mask(value)) for name, value in headers.fields)
        if flow.error:
            # A protocol error quotes what the origin sent.
            flow.error.msg = header_text(self._mask(header_bytes(flow.error.msg)))

    def _mask(self, text: bytes) -> bytes:
        return swap(text, self._spelt_masks)
