"""The addons, in the order in which they see a request."""

from __future__ import annotations

from collections.abc import Sequence

from ..egress.gate import EgressGate
from .api_guard import ApiGuardAddon
from .dial_judged import DialJudgedAddress
from .enforce import Enforce
from .inject import Inject
from .internals import drop_trailers, h2_pacing, lenient_urls, log_malformed, skip_1xx
from .record import Record
from .tls import Tls


def make_addons(gate: EgressGate, upstream_cas: Sequence[str] = ()) -> list[object]:
    h2_pacing.install()
    skip_1xx.install()
    log_malformed.install()
    lenient_urls.install()
    drop_trailers.install()
    return [
        Enforce(gate),
        ApiGuardAddon(gate),
        Inject(gate),
        Record(gate),
        DialJudgedAddress(gate),
        Tls(gate, upstream_cas),
    ]
