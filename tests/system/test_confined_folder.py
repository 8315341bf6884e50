import os
import random

import pytest

from sbx.system.confined_folder import ConfinedFolder


def test_nothing_that_was_left_in_the_folder_leads_out_of_it(tmp_path):
    outside = tmp_path / "outside"
    (outside / "a").mkdir(parents=True)
    for name in ("b", "a/b"):
        (outside / name).write_text("private")
    traps = [
        lambda path: path.symlink_to(outside),
        lambda path: path.symlink_to(outside / "b"),
        lambda path: path.symlink_to(outside / "new"),
        lambda path: path.symlink_to(path),
        lambda path: (path / "full").mkdir(parents=True),
        os.mkfifo,
    ]
    chance = random.Random(1)
    for number in range(100):
        trap = tmp_path / str(number) / chance.choice(["a", "b", "a/a", "a/b"])
        trap.parent.mkdir(parents=True)
        chance.choice(traps)(trap)
        folder, name = ConfinedFolder(str(tmp_path / str(number))), chance.choice(["b", "a/b", "a/a/b"])
        assert folder.read(name, 100) is None
        if chance.random() < 0.5:
            folder.remove(name)
        folder.write(name, b"ours")
        assert folder.read(name, 100) == b"ours"
    assert sorted(path.read_text() for path in outside.rglob("*") if not path.is_dir()) == ["private"] * 2


@pytest.mark.parametrize("name", ["../file", "/file", "a/../../file", "", "a\0"])
def test_a_name_that_leaves_the_folder_is_refused(tmp_path, name):
    folder = ConfinedFolder(str(tmp_path))
    assert folder.read(name, 1) is None
    with pytest.raises(FileNotFoundError):
        folder.write(name, b"")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    folder = ConfinedFolder(str(tmp_path))
    folder.write("file", b"four")
    assert (folder.read("file", 4), folder.read("file", 3)) == (b"four", None)
