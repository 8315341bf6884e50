"""The addons, in the order in which they see a request."""

from __future__ import annotations

from collections.abc import Sequence

from . import h2_pacing, interim, malformed, request_line, trailers
from .enforce import Enforce
from .gate import Gate
from .inject import Inject
from .pinning import Pinning
from .record import Record
from .tls import Tls
from .wire import Wire


def make_addons(gate: Gate, upstream_cas: Sequence[str] = ()) -> list[object]:
    h2_pacing.install()
    interim.install()
    malformed.install()
    request_line.install()
    trailers.install()
    return [
        Enforce(gate),
        Wire(gate),
        Inject(gate),
        Record(gate),
        Pinning(gate),
        Tls(gate, upstream_cas),
    ]
