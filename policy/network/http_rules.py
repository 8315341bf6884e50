"""The method and path of HTTP rules, and the ways in which an origin may read a path."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote

from ..errors import SbxError
from ..globs import Glob, segments
from ..model import NetworkRule

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "ANY")
# Headers by which a request asks the origin to take another method in place of its own.
METHOD_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
# Kubernetes opens a session in a pod, or on a node, for a GET that is upgraded to a WebSocket.
_MAY_BE_SESSION = re.compile(r"exec|attach|portforward|proxy|%", re.IGNORECASE)
_SESSION = re.compile(r"api/v1/namespaces/[^/]+/pods/[^/]+/(exec|attach|portforward)(/|$)")
_PROXIED = re.compile(r"api/v1/(namespaces/[^/]+/)?(pods|services|nodes)/[^/]+/proxy(/|$)")


def methods_meant(method: str, target: str, headers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """A request's own method, then any that the origin may take in its place. All of them must pass.

    A GET that opens a Kubernetes session does what the POST to the same path does, so it counts as that too.
    """
    named = [(name.lower(), value) for name, value in headers]
    methods = (method, *(value.strip().upper() for name, value in named if name in METHOD_OVERRIDES))
    if method.upper() in ("GET", "HEAD") and _MAY_BE_SESSION.search(target.partition("?")[0]):
        is_upgrade = any(name == "upgrade" for name, _ in named)
        paths = ["/".join(path) for path in path_interpretations(target)]
        if any(_SESSION.search(path) or (is_upgrade and _PROXIED.search(path)) for path in paths):
            return (*methods, "POST")
    return methods


def parse_method(text: str) -> str:
    method = text.strip().upper()
    if method not in METHODS:
        raise SbxError(f'"{text}" is not an HTTP method', "use one of: " + ", ".join(METHODS))
    return method


def parse_path_pattern(text: str) -> str:
    path = text.strip()
    if not path.startswith("/"):
        raise SbxError(f'the path "{path}" is not absolute', "start it with /, as in /v1/**")
    if re.search(r"[?#%\\;]|//", path) or {".", ".."} & set(segments(path)):
        raise SbxError(
            f'the path "{path}" can never match, as requests are decoded and tidied before they are compared',
            "leave out any query, fragment, percent escape, semicolon, dot segment or doubled slash",
        )
    _glob(path)
    return path.rstrip("/") or "/"


def path_interpretations(target: str) -> list[tuple[str, ...]]:
    """Each list of segments that some origin would take a request target to mean, in lower case.

    Origins differ in whether they split at an escaped slash or a backslash, decode twice, drop `;parameters`, merge
    slashes and resolve dot segments. An allow must cover every interpretation, and a deny need cover only one.
    """
    path = target.partition("?")[0]
    texts = {path, path.partition("#")[0]}
    decoded = {unquote(text) for text in texts}
    escaped_slashes_kept = {unquote(re.sub(r"%(?=2f|5c)", "%25", text, flags=re.IGNORECASE)) for text in texts}
    texts = decoded | escaped_slashes_kept | {unquote(text) for text in decoded}
    texts |= {text.partition("\0")[0] for text in texts}
    texts |= {text.replace("\\", "/") for text in texts}
    texts |= {re.sub(r";[^/]*", "", text) for text in texts}
    found = set()
    for text in map(str.lower, texts):
        found |= {tuple(segments(text)), _resolved(segments(text)), _resolved(text.split("/"))}
    return sorted(found)


def covers(rule: NetworkRule, method: str, interpretation: Sequence[str]) -> bool:
    """Whether a rule's methods and paths match a request, given one of its `path_interpretations`."""
    methods = rule.methods
    if not ("ANY" in methods or method in methods or (method == "HEAD" and "GET" in methods)):
        return False
    return not rule.paths or any(_glob(path).matches(interpretation) for path in rule.paths)


def _resolved(parts: Sequence[str]) -> tuple[str, ...]:
    """The segments that remain once `.` and `..` are applied."""
    kept: list[str] = []
    for part in parts:
        if part == "..":
            if kept:
                kept.pop()
        elif part != ".":
            kept.append(part)
    return tuple(filter(None, kept))


@lru_cache(maxsize=4096)
def _glob(path: str) -> Glob:
    return Glob(path.lower())
