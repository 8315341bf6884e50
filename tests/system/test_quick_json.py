import json
import random

import pytest

from sbx.system import quick_json

PIECES = [
    *("{", "}", "[", "]", ",", ":", " ", "\n", "\x0c", "\ufeff", '"a"', '"é\\ud83d\\n"', '"\n"', '"\\x"', '"'),
    *("1", "-0.5e3", "01", "true", "null", "Infinity", '{"a": [1, {"b": "c"}]}', "[]"),
]


def outcome(load, data):
    try:
        return repr(load(data))
    except ValueError as error:
        return type(error), str(error)


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "utf-16", "utf-32-le"])
def test_any_text_is_read_or_refused_as_json_does(encoding):
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices(PIECES, k=chance.randint(0, 4)))
        data = text.encode(encoding) if encoding else text
        assert outcome(quick_json.loads, data) == outcome(json.loads, data)


def test_values_are_written_as_json_does():
    value = {"text": 'é\n"\udcff', "list": ["a", ("b", {}), []], "others": [1, 2.5, True, None]}
    assert quick_json.dumps(value) == json.dumps(value)
