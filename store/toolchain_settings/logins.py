"""Recognising a login in a setting's name, and taking one out of a URL."""

from __future__ import annotations

import re

# Stands where a URL's path held a token. The mirror then refuses, and private names do not go to a public registry.
REMOVED = "login-removed"

_LOGIN_NAME = re.compile(r"auth|token|pass|pwd|secret|credential|cookie|login|header|hook|user-?name|(key|otp|pin)$")

# Several URLs may share a value, with spaces, commas or bars between them.
_NEXT_URL = re.compile(r"(?<=[\s,|])(?=[\w.+=-]+://)")
_HOST = r"(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[\da-fA-F:]+\]|[\w-]+(?=:\d))(?::\d+)?(?![^/\s,|?#])"
_USER_INFO = re.compile(
    # People leave a slash or a space in a password unescaped, so the login runs to the last @ that a host follows.
    # Any other @ in a path stays, as in `/@scope/` or `/feed@Local/`.
    rf"(?<=://)(?:.*@(?={_HOST})|[^/]*@|[^/:\[]*:(?!\d+(?![^/\s,|?#])).*@)",
    re.DOTALL,
)
# Go takes a proxy with no scheme.
_BARE_USER_INFO = re.compile(r"(?<![^\s,|])(?!git@|[\w.+=-]+://)[^\s,|]+@(?=[\w.-]+\.[a-zA-Z]{2,}(?![^/:\s,|]))")
_QUERY = re.compile(r"(://[^\s?#]*)[?#][^\s,|]*")
_CONDA_TOKEN = re.compile(r"(://[^/\s]+(?:/[^/\s]+)?)/t/[\w-]+(?![^/\s,|])")
# Hosted registries that take a token as a segment of the path.
_HOSTED_TOKEN = re.compile(
    r"(\bdl\.cloudsmith\.io/(?!public/|basic/)|\bfury\.io/(?=[^/\s]+/[^/\s,|])(?![^/\s]+/(?:simple|-)\b)"
    r"|\bpackagecloud\.io/priv/|\bmyget\.org/F/[^/\s]+/auth/)[^/\s,|]+"
)
_SEGMENT = re.compile(r"(?<=[^/]/)[\w=+-]{16,}(?![^/\s,|])")


def is_login_name(name: str) -> bool:
    return bool(_LOGIN_NAME.search(name.lower()))


def without_logins(text: str) -> str:
    """A value whose URLs have no user, password or query, and no token in their paths."""
    return "".join(map(_without_login, _NEXT_URL.split(text)))


def _without_login(text: str) -> str:
    # The user of an ssh remote is no secret, and the remote does not work without it.
    if not re.match(r"[\w.+=-]*ssh://git@[^@]*$", text):
        text = _USER_INFO.sub("", text, count=1)
    text = _BARE_USER_INFO.sub("", text)
    if "://" not in text:
        return text
    text = _CONDA_TOKEN.sub(r"\1", _QUERY.sub(r"\1", text))
    text = _HOSTED_TOKEN.sub(rf"\1{REMOVED}", text)
    return _SEGMENT.sub(lambda segment: REMOVED if looks_random(segment[0]) else segment[0], text)


def looks_random(segment: str) -> bool:
    """Whether a path's segment is like a token. A UUID is not taken for one, as feeds are named by them."""
    changes_of_kind = len(re.findall(r"[a-z][A-Z\d]|[A-Z]\d|\d[a-zA-Z]", segment))
    is_mixed_case = segment not in (segment.lower(), segment.upper())
    has_long_run = bool(re.search(r"[a-zA-Z\d]{20}", segment))
    return changes_of_kind >= 4 and (has_long_run or is_mixed_case) and bool(re.search(r"\d", segment))
