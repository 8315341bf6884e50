"""What the proxy counts for its metrics beyond the log. Counting is always on, so it must cost next to nothing."""

from __future__ import annotations

from bisect import bisect_left

# The upper bounds of the histogram's buckets, in seconds.
DECISION_BOUNDS = (0.00001, 0.000025, 0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.1, 1.0)


class Measurements:
    """The totals since the daemon started. The event loop writes them, and a scrape's thread reads them."""

    def __init__(self) -> None:
        # The allowed connections and requests whose origin could not be reached.
        self.upstream_errors = 0
        # One count for each bound, and a last one for all that took longer.
        self.decisions = [0] * (len(DECISION_BOUNDS) + 1)
        self.decision_seconds = 0.0

    def decided_in(self, seconds: float) -> None:
        self.decisions[bisect_left(DECISION_BOUNDS, seconds)] += 1
        self.decision_seconds += seconds
