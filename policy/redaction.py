"""Blanking secrets out of a body as it streams by."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import quote_from_bytes


class Redactor:
    """Call it with each chunk, and with an empty one at the end. The body keeps its length."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        # S3 quotes a request that it turns down both as text and in hexadecimal.
        forms = {form for one in secrets for form in (one, quote_from_bytes(one, "").encode())}
        self._forms = sorted(forms | {form.hex(" ").encode() for form in forms}, key=len, reverse=True)
        self._held = b""

    def __call__(self, chunk: bytes) -> list[bytes]:
        text = self._held + chunk
        for form in self._forms:
            text = text.replace(form, b"*" * len(form))
        # The end of this chunk may be the start of a secret.
        ready = max(len(text) - len(self._forms[0]), 0) if chunk and self._forms else len(text)
        self._held = text[ready:]
        return [text[:ready]] if ready else []
