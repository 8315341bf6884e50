"""Quicker twins of the small mitmproxy functions that run most often for each request. The daemon installs them.

Each gives the same result as the one that it replaces, which a property test checks. Any of them can be retired at no
cost but time.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, cast

from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.net.check import is_valid_host
from mitmproxy.options import Options
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import tls
from mitmproxy.tls import ClientHello

from ...egress.sniff import hello_extensions, server_name

_ALPN = 16


def install() -> None:
    twins: dict[object, dict[str, object]] = {
        # This is a check of each field's type, which mitmproxy itself leaves out under `python -O`.
        http.MessageData: {"__post_init__": _nothing},
        http.Headers: {"get_all": _get_all, "get": _get, "__contains__": _contains},
        tls: {"ClientHello": QuickHello},
        Context: {"fork": _fork},
        # Connections are compared by a random id. The daemon never copies one, so that comes to the same.
        Connection: {"__eq__": object.__eq__, "__hash__": object.__hash__},
    }
    for owner, functions in twins.items():
        for name, function in functions.items():
            setattr(owner, name, function)


def frozen(options: Options) -> Options:
    """The options' present values as plain attributes. `Options` makes a deep copy of a value each time it is read."""
    return cast(Options, SimpleNamespace(**{name: getattr(options, name) for name in options.keys()}))  # noqa: SIM118


class QuickHello(ClientHello):
    """A ClientHello of which only the two fields that the TLS layer reads are parsed."""

    def __init__(self, raw_client_hello: bytes) -> None:
        self._raw_bytes = raw_client_hello

    @property
    def sni(self) -> str | None:
        name = server_name(self._raw_bytes)
        return name if name and is_valid_host(name.encode()) else None

    @property
    def alpn_protocols(self) -> list[bytes]:
        protocols = []
        rest = next(iter(hello_extensions(self._raw_bytes, _ALPN)), b"")[2:]
        while rest:
            end = 1 + rest[0]
            protocols.append(rest[1:end])
            rest = rest[end:]
        return protocols


def _nothing(_: object) -> None:
    pass


def _values_by_name(headers: http.Headers) -> dict[bytes, list[bytes]]:
    """An index of the headers. It is made again after a change, as mitmproxy then replaces the tuple `fields`."""
    fields = headers.fields
    index: dict[bytes, list[bytes]]
    indexed_fields, index = headers.__dict__.get("sbx_index", (None, None))
    if indexed_fields is not fields:
        index = {}
        for name, value in fields:
            index.setdefault(name.lower(), []).append(value)
        headers.__dict__["sbx_index"] = (fields, index)
    return index


def _get_all(headers: http.Headers, name: str | bytes) -> list[str]:
    wanted = name.encode("utf-8", "surrogateescape") if isinstance(name, str) else name
    values = _values_by_name(headers).get(wanted.lower())
    return [value.decode("utf-8", "surrogateescape") for value in values] if values else []


def _get(headers: http.Headers, key: str | bytes, default: Any = None) -> Any:
    return ", ".join(values) if (values := _get_all(headers, key)) else default


def _contains(headers: http.Headers, key: str | bytes) -> bool:
    return bool(_get_all(headers, key))


def _fork(context: Context) -> Context:
    """mitmproxy's makes a new `Server`, with a random id, and then throws it away."""
    twin = object.__new__(Context)
    twin.client, twin.server, twin.options = context.client, context.server, context.options
    twin.layers = context.layers.copy()
    return twin
