"""The addons, in the order in which they see a request."""

from __future__ import annotations

from collections.abc import Sequence

from ..egress.gate import EgressGate
from .api_guard import ApiGuardAddon
from .dial_judged import DialJudgedAddress
from .enforce import Enforce
from .inject import Inject
from .internals import h2_patches, http1_patches
from .record import Record
from .tls import Tls


def make_addons(gate: EgressGate, upstream_cas: Sequence[str] = ()) -> list[object]:
    """Patch mitmproxy and make the addons. Run `compatibility.check` before importing this module."""
    h2_patches.install()
    http1_patches.install()
    return [
        Enforce(gate),
        ApiGuardAddon(gate, upstream_cas),
        Inject(gate),
        Record(gate),
        DialJudgedAddress(gate),
        Tls(gate, upstream_cas),
    ]
