import pytest

from sbx.system.tracebacks import frames


def look_up():
    return {}["hunter2"]


def wrap():
    try:
        look_up()
    except KeyError as error:
        raise ValueError("hunter2") from error


def shapes(lines):
    return [line.rpartition(" in ")[2] for line in lines]


def test_frames_name_each_function_and_cause_but_no_message_or_source():
    with pytest.raises(ValueError) as caught:
        wrap()
    lines = frames(caught.value)
    assert shapes(lines)[1:] == ["wrap", "caused by KeyError", "wrap", "look_up"]
    assert lines[-1] == f"{__file__}:{look_up.__code__.co_firstlineno + 1} in look_up"
    assert "hunter2" not in "".join(lines)


def test_groups_are_opened_and_circles_end():
    first, second = KeyError("a"), OSError("b")
    first.__context__, second.__context__ = second, first
    assert frames(ExceptionGroup("c", [first])) == ["grouping KeyError", "while handling OSError"]


def test_endless_recursion_is_cut_short():
    def again():
        again()

    with pytest.raises(RecursionError) as caught:
        again()
    lines = frames(caught.value)
    assert len(lines) == 41
    assert lines[20].endswith("more frames)")
