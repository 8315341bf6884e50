"""The addons, in the order in which they see a request."""

from __future__ import annotations

from collections.abc import Sequence

from . import h2_pacing
from .enforce import Enforce
from .gate import Gate
from .pinning import Pinning
from .record import Record
from .tls import Tls


def make_addons(gate: Gate, upstream_cas: Sequence[str] = ()) -> list[object]:
    h2_pacing.install()
    return [
        Enforce(gate),
        Record(gate),
        Pinning(gate),
        Tls(gate, upstream_cas),
    ]
