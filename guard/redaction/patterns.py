"""The secrets that show themselves inside one value: in a URL, a header, JSON or SQL, or by a token's own prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import Span
from .names import is_secret_name, may_name_a_secret

_QUOTED = r"""(?:\\?"(?:[^"\\]|\\[^"])*+(?:\\?")?|'(?:[^']|'')*+'?)"""
_VALUE = rf"""(?:{_QUOTED}|[^\s;&|'"]++)"""
_GIVES = r"""(?:\]?\s*+:?=>?\s*+|\s*+:\s*+(?=\\?["'])|: ++|(?<=["']):)"""
_NAMED_VALUE = rf"""(?<![\w.-])([\w.-]++)\\?["']?{_GIVES}(?:N(?='))?(?=({_VALUE}))"""
# A name and its value as an XML element, or as two fields of JSON.
_ELEMENT = r"<([\w.:-]++)[^<>]*+>([^<]++)</"
_FIELDS = rf"""(?i)\b(?:name|key)\\?["']?:\s*+({_QUOTED}),\s*+\\?["']?value\\?["']?:\s*+({_QUOTED})"""

# Each pattern is compiled only if one of its words is in the value. The group that matched is the secret.
_PATTERNS = (
    ("://", r"://[^\s/:]*:(?!\d+[/?])([^\s/]+|[^\s@]+)@|https?://([^\s/:@]{16,})@"),
    # A proxy's address needs no scheme. An image's `name:tag@sha256:…` is not one.
    ("@", r"(?:^|=)[\w.%-]++:(?!//)([^@]++)@(?!sha\d)[\w.-]++:\d++/?$"),
    ("jdbc:oracle:", r"jdbc:oracle:\w+:\w+/(\S+)@"),
    ("api.telegram.org", r"api\.telegram\.org/bot\d+:([\w-]+)"),
    ("@tcp( @unix(", r"\w:(\S+)@(?:tcp|unix)\("),
    ("hooks.slack.com webhooks/", r"(?:hooks\.slack\.com/\w+|/api/webhooks)/([\w/-]+)"),
    (
        "authorization cookie bearer key: token: secret: password: auth:",
        r"""(?i)(?:(?:authorization|cookie|-(?:api)?key|apikey|-token|-secret|-password|-auth):|bearer\s)\s*+([^'"\n]+)""",
    ),
    ("identified", rf"(?i)identified\s+(?:with\s+\w+\s+)?(?:by|as)\s+(?:password\s+)?({_VALUE})"),
    ("password secret", rf"(?i)\b(?:password|secret)\s*(?:for\s+\S+\s*=\s*|\(\s*)?[en]?({_QUOTED})"),
    ("$$", r"(?is)\bpassword\s*\$\$(.*?)(?:\$\$|$)"),
    ("password(", rf"(?i)password\(\s*b?({_QUOTED})"),
    ("machine", r"\bmachine\s++\S++\s++(?:login\s++\S++\s++)?password\s++(\S+)"),
    ("stringdata", r"""stringData\\?["']?:\s*+\{([^}]+)"""),
    ("auth", rf"(?i)auth\s*+=?\s*+\(\s*{_QUOTED}\s*,\s*({_QUOTED})"),
    ("private key", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(.*)"),
    (
        "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- sk- sk_ rk_ xox akia asia aiza ya29. eyj npm_ hf_ hvs. pypi- "
        "dckr_pat_ dop_v1_ sbp_ shpat_ whsec_",
        r"\b((?:gh[pousr]_|github_pat_|glpat-|sk[-_]|rk_|xox\w-|A[KS]IA|AIza|ya29\.|eyJ|npm_|hf_|hvs\.|pypi-"
        r"|dckr_pat_|dop_v1_|sbp_|shpat_|whsec_)[\w.-]{16,})",
    ),
)


def secrets_in_value(value: str) -> Iterator[Span]:
    lower = value.lower()
    for words, pattern in _PATTERNS:
        if any(word in lower for word in words.split()):
            for found in re.finditer(pattern, value):
                yield _inside_quotes(value, *found.span(found.lastindex or 0))
    for signs, pattern in (("= :", _NAMED_VALUE), ("</", _ELEMENT), ("value", _FIELDS)):
        is_possible = any(sign in lower for sign in signs.split()) and may_name_a_secret(lower)
        for found in re.finditer(pattern, value) if is_possible else ():
            if is_secret_name(found[1]):
                yield _inside_quotes(value, *found.span(2))


def _inside_quotes(value: str, start: int, end: int) -> Span:
    """A string's quotes stay, so that the text around it still reads as it did."""
    for quote in ('\\"', '"', "'"):
        if value.startswith(quote, start):
            start += len(quote)
            return start, end - len(quote) if value.endswith(quote, start, end) else end
    return start, end
