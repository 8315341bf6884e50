import random

import pytest

from sbx.proxy.postgres.messages import Fatal, Framer, Held, message
from support.mangling import mutated, split


def carried(pieces):
    """What is held, and what goes on when each held message that begins with `!` is dropped."""
    framer, held, passed = Framer({b"Q": 8}), [], b""
    for piece in pieces:
        for one in framer.feed(piece):
            held += [one] if isinstance(one, Held) else []
            if isinstance(one, Held) and one.body.startswith(b"!"):
                framer.drop_rest()
            else:
                passed += one.as_sent if isinstance(one, Held) else one
    return held, passed


def some_messages(chance):
    return [(chance.choice([b"Q", b"d"]), bytes(chance.choices(b"!Q\0", k=chance.randrange(20)))) for _ in range(8)]


def test_messages_are_found_however_the_bytes_arrive():
    chance = random.Random(1)
    for _ in range(1000):
        sent = some_messages(chance)
        held, passed = carried(split(chance, b"".join(message(*one) for one in sent)))
        assert held == [Held(kind, body[:8], len(body)) for kind, body in sent if kind == b"Q"]
        assert passed == b"".join(message(kind, body) for kind, body in sent if kind + body[:1] != b"Q!")


def test_damaged_bytes_are_read_alike_whole_and_split():
    def outcome(pieces):
        try:
            return carried(pieces)
        except Fatal:
            return None

    chance = random.Random(2)
    for _ in range(1000):
        data = mutated(chance, b"".join(message(*one) for one in some_messages(chance)))
        assert outcome(split(chance, data)) == outcome([data])


@pytest.mark.parametrize("length", [b"\0\0\0\3", b"\xff\xff\xff\xff"])
def test_an_impossible_length_ends_the_session(length):
    with pytest.raises(Fatal):
        carried([b"Q" + length])
