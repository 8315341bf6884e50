"""Taking a figure on a noisy machine."""

import statistics
import time


def medians(works, rounds):
    """Each work gives a figure. Rounds are interleaved, after one that only fills caches."""
    samples = {name: [] for name in works}
    for _ in range(rounds + 1):
        for name, work in works.items():
            samples[name].append(work())
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


def milliseconds(work, clock=time.perf_counter):
    """The same work, giving the time that it took."""

    def timed():
        started = clock()
        work()
        return (clock() - started) * 1e3

    return timed
