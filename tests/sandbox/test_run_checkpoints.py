"""Checkpoints of a real `sbx run`."""

import pytest

from sbx.store.checkpoints.catalogue import store_path
from support.projects import contents, git, repository, write

pytestmark = pytest.mark.daemon


def test_a_run_says_what_it_changed_and_can_be_undone(box):
    top = repository(box.workspace, {"a": "1", "b": "2"})
    then = contents(top)
    ended = box("echo more >> a; rm b; touch c", "--checkpoint", "--protect")
    (first,) = box.sbx.json("checkpoint", "ls", cwd=top)
    assert f"this run changed 3 files (1 added, 1 modified, 1 deleted); see `sbx diff {first['id']}`" in ended.stderr
    box.sbx("undo", "-f", cwd=top)
    assert contents(top) == then


def test_a_discard_inside_is_saved_without_what_is_hidden(box):
    top = repository(box.workspace, {"a": "1"})
    write(top, {"a": "work", "key.pem": "secret"})
    box.policy(text='[[filesystem]]\nid = "keys"\ndecision = "deny"\nresources = ["**/*.pem"]\n')
    assert "this run" not in box("git checkout -- a").stderr
    assert (top / "a").read_text() == "1"
    store = box.sbx.home / "checkpoints" / store_path(str(top)).rpartition("/")[2]
    assert "secret" not in git(store, "cat-file", "--batch-all-objects", "--batch")
    box.sbx("undo", "-f", cwd=top)
    assert ((top / "a").read_text(), (top / "key.pem").read_text()) == ("work", "secret")


def test_a_sandbox_cannot_have_another_folder_saved(box, tmp_path):
    other = repository(tmp_path / "other", {"a": "1"})
    write(box.workspace, {"ask.py": _ASK})
    (box.workspace / "link").symlink_to(other)
    replies = box(f"python3 ask.py {other} {box.workspace}/link relative").stdout.splitlines()
    assert replies == ["{}", "{}", '{"error": "not a request for a checkpoint", "remedy": ""}']
    assert box.sbx.json("checkpoint", "ls", cwd=other) == []


_ASK = """
import json, socket, sys
for path in sys.argv[1:]:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("/run/sbx/checkpoints.sock")
        client.sendall(json.dumps({"command": "x", "discards": [["overwrite", path, ""]]}).encode() + b"\\n")
        print(client.recv(999).decode(), end="")
"""
