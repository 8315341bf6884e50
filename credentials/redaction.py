"""Blanking secrets out of a body as it streams by."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

_NEVER_ESCAPED = re.compile(rb"[A-Za-z0-9_.~-]*")


def spellings(secret: bytes) -> set[bytes]:
    """The secret as it is, and as an origin would escape it in a URL, in JSON or in markup."""
    if _NEVER_ESCAPED.fullmatch(secret):
        return {secret}
    text = secret.decode()
    in_urls = {quote(text), quote(text, safe=""), quote_plus(text)}
    in_urls |= {re.sub(r"%..", lambda escape: escape[0].lower(), form) for form in in_urls}
    in_json = json.dumps(text)[1:-1]
    in_markup = (html.escape(text), html.escape(text, quote=False))
    return {form.encode() for form in (text, *in_urls, in_json, in_json.replace("/", r"\/"), *in_markup)}


class Redactor:
    """A filter that overwrites secrets in a streamed body with asterisks, so that the body keeps its length.

    Call it with each chunk, and with an empty one at the end.
    """

    def __init__(self, secrets: Iterable[bytes]) -> None:
        # S3 quotes a request that it turns down both as text and in hexadecimal.
        forms = {form for one in secrets for form in spellings(one)}
        self._forms = sorted(forms | {form.hex(" ").encode() for form in forms}, key=len, reverse=True)
        self._held = b""

    def __call__(self, chunk: bytes) -> list[bytes]:
        text = self._held + chunk
        for form in self._forms:
            text = text.replace(form, b"*" * len(form))
        ready = len(text)
        if chunk and self._forms:
            # The end of this chunk may be the start of a secret, so as much as the longest form is held back.
            ready = max(len(text) - len(self._forms[0]), 0)
        self._held = text[ready:]
        return [text[:ready]] if ready else []
