"""Versioned JSON state files."""

import pytest

from sbx.store.state_files import MalformedError, NewerVersionError, StateFormat, field
from sbx.store.toml_reader import FileError

NOTES = StateFormat("note", 1, "write it again")


def size(content):
    return field(content, "size", float)


def test_what_is_saved_is_loaded_and_can_be_removed(tmp_path):
    path = str(tmp_path / "notes" / "one.json")
    assert NOTES.load_if_present(path, size) is None
    NOTES.save(path, {"size": 3})
    assert NOTES.load(path, dict) == {"size": 3}
    assert NOTES.load_if_present(path, size) == 3.0
    NOTES.remove(path)
    NOTES.remove(path)
    assert NOTES.load_if_present(path, size) is None


@pytest.mark.parametrize(
    "use",
    [
        lambda path: NOTES.load(path, size),
        lambda path: NOTES.load_if_present(path, size),
        lambda path: NOTES.save(path, {"size": 1}),
        NOTES.remove,
    ],
)
def test_a_newer_file_is_refused_and_left_as_it_is(tmp_path, use):
    path = tmp_path / "one.json"
    path.write_text('{"version": 2, "shape": "new"}')
    with pytest.raises(NewerVersionError, match="newer release") as refusal:
        use(str(path))
    assert refusal.value.remedy == "upgrade sbx-policy; do not delete or edit the file"
    assert path.read_text() == '{"version": 2, "shape": "new"}'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff\xfe", "not JSON"),
        pytest.param(b"[" * 200_000, "not JSON", id="deep"),
        (b"[1]", "not a JSON object"),
        (b'{"size": 1}', '"version" is missing'),
        *((b'{"version": %s}' % bad, "whole number") for bad in (b'"1"', b"true", b"1.0", b"0", b"null")),
        (b'{"version": 1}', "a field is missing"),
        (b'{"version": 1, "size": "hunter2"}', "wrong value"),
    ],
)
def test_a_malformed_file_is_a_clear_error_and_may_be_replaced(tmp_path, content, cause):
    path = tmp_path / "one.json"
    path.write_bytes(content)
    with pytest.raises(MalformedError, match=f"one.json: not a valid note: .*{cause}") as error:
        NOTES.load_if_present(str(path), size)
    assert error.value.remedy == "write it again"
    assert "hunter2" not in str(error.value)
    NOTES.save(str(path), {"size": 1})
    assert NOTES.load(str(path), size) == 1


def test_a_file_that_cannot_be_reached_is_not_taken_for_absent(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "dangling.json").symlink_to("gone")
    (tmp_path / "file").touch()
    for name in ("loop/one.json", "dangling.json", "file/one.json"):
        with pytest.raises(FileError, match="cannot be read"):
            NOTES.load_if_present(str(tmp_path / name), size)
