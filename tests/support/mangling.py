"""Seeded damage to a parser's input."""

from itertools import pairwise


def split(chance, data):
    cuts = sorted(chance.sample(range(len(data) + 1), min(len(data), chance.randrange(12))))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def mutated(chance, data):
    """With a few bytes changed, dropped or copied from elsewhere in it."""
    for _ in range(chance.randint(1, 3)):
        place, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        new = chance.choice([b"", chance.randbytes(1), data[other : other + 3]])
        data = data[:place] + new + data[place + chance.randrange(3) :]
    return data
