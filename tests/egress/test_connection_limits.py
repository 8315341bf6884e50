"""A client that holds several connections to origins counts as that many."""

import pytest

from sbx.egress.attempt import Refused
from sbx.egress.connection_limits import ConnectionLimiter


def test_a_slot_grows_only_as_far_as_the_limit_and_gives_all_back():
    limiter = ConnectionLimiter()
    limiter.limit = 4
    slot, other = (limiter.enter("127.0.0.1", lambda: None) for _ in range(2))
    limiter.claim(slot, "box")
    limiter.resize(slot, 4)
    for one_more in (lambda: limiter.resize(slot, 5), lambda: limiter.claim(other, "box")):
        with pytest.raises(Refused, match="4 connections open"):
            one_more()
    limiter.resize(slot, 3)
    limiter.claim(other, "box")
    limiter.leave(slot)
    assert limiter.taken["box"] == 1
