"""Taking a checkpoint and going back to it, with real git."""

import os
import random
import shutil

import pytest

from sbx.policy.errors import SbxError
from sbx.store.checkpoints import capture, catalogue, changes, restoring, taking
from sbx.store.checkpoints.before_discard import Reach, save
from sbx.store.checkpoints.discard import OVERWRITE, STASH, Discard
from sbx.store.checkpoints.object_store import Allowance
from sbx.store.checkpoints.plain_git import PlainGit
from support.projects import contents, git, repository, write

NAMES = ["a", "b c", "-d", "é", "e\nf", "g*", ":h", os.fsdecode(b"\xff"), "git~1", '"i\\', "j\tk"]


@pytest.fixture
def top(state, tmp_path):
    return repository(tmp_path / "project", {"src/a.py": "one\n", ".gitignore": ".env\nbuild/\n"})


def take(folder):
    return taking.before_run(PlainGit.find(60, []), str(folder), taking.Occasion("test", str(folder)))[0]


def undo(checkpoint):
    with changes.compared(PlainGit.find(60, []), checkpoint, taking.Occasion("undo", checkpoint.folder)) as comparison:
        before, failures = restoring.restore(comparison, comparison.changes)
    assert failures == {}
    return before


def discard(folder, kind=OVERWRITE, *allowances):
    occasion = taking.Occasion("test", "", allowances=allowances)
    save([Discard(kind, str(folder))], Reach([str(folder)], is_confined=True), occasion)


def edit_at_random(top, chance, steps):
    for _ in range(steps):
        path = top
        for name in chance.choices(NAMES[: chance.choice([2, len(NAMES)])], k=chance.randint(1, 3)):
            if path.is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
            path /= name
        action = chance.choice(["write", "write", "link", "remove", "chmod"])
        if action == "chmod" and path.is_file() and not path.is_symlink():
            path.chmod(chance.choice([0o600, 0o644, 0o664, 0o755, 0o444]))
            continue
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        if action == "link":
            path.symlink_to(chance.choice(["..", "nowhere", "a"]))
        elif action != "remove":
            path.write_bytes(chance.choice([b"", b"x\r\n", b"y\r\n", chance.randbytes(50)]))
            path.chmod(chance.choice([0o600, 0o644, 0o755, 0o775]))


@pytest.mark.parametrize("seed", range(4))
def test_an_undo_gives_back_the_tree_and_can_be_undone(state, tmp_path, seed):
    chance, top = random.Random(seed), tmp_path / "project"
    write(top, {".gitattributes": "* text=auto eol=lf ident\n"})
    if seed % 2:
        repository(top, {})
    for _ in range(2):
        edit_at_random(top, chance, 25)
        then, checkpoint = contents(top), take(top)
        edit_at_random(top, chance, 25)
        now, before_undo = contents(top), undo(checkpoint)
        assert contents(top) == then
        undo(before_undo)
        assert contents(top) == now


def test_nested_repositories_submodules_and_tracked_but_ignored_files_are_held(top, tmp_path):
    git(top, "submodule", "add", "-q", repository(tmp_path / "library", {"l": "1"}), "library")
    repository(top / "nested", {"n": "1"}, "--object-format=sha256")
    write(top, {"build/kept": "1", "nested/new": "1", "library/new": "1"})
    git(top, "add", "-f", "build/kept")
    then, checkpoint = contents(top), take(top)
    for name in ("build", "nested", "library"):
        shutil.rmtree(top / name)
    undo(checkpoint)
    assert contents(top) == then


def test_an_undo_spares_what_was_ignored_and_saves_what_is_ignored_now(top):
    write(top, {".env": "key"})
    checkpoint = take(top)
    write(top, {".gitignore": "notes\n"})
    undo(checkpoint)
    assert (top / ".env").read_text() == "key"
    write(top, {"notes": "first"})
    checkpoint = take(top)
    write(top, {".gitignore": "notes\n.env\n", "notes": "second"})
    undo(undo(checkpoint))
    assert (top / "notes").read_text() == "second"


def test_nothing_of_the_workspace_is_run_and_its_repository_is_untouched(top, tmp_path):
    run = f"touch {tmp_path}/ran"
    write(top, {".gitattributes": "* filter=x diff=x\n", "src/a.py": "staged\n"})
    git(top, "add", ".")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external"):
        git(top, "config", key, run)
    write(top, {"src/a.py": "two\r\n", ".git/hooks/post-index-change": f"#!/bin/sh\n{run}\n"})
    (top / ".git/hooks/post-index-change").chmod(0o755)
    then, checkpoint = contents(top, with_git=True), take(top)
    write(top, {"src/a.py": "three\n"})
    undo(checkpoint)
    assert contents(top, with_git=True) == then
    assert not (tmp_path / "ran").exists()


def test_a_link_in_a_folders_place_is_neither_read_nor_written_through(top, tmp_path):
    write(tmp_path, {"private/a.py": "secret"})
    checkpoint = take(top)
    shutil.rmtree(top / "src")
    (top / "src").symlink_to(tmp_path / "private")
    before = undo(checkpoint)
    assert ((tmp_path / "private/a.py").read_text(), (top / "src/a.py").read_text()) == ("secret", "one\n")
    assert "src/a.py" not in git(catalogue.store_path(str(top)), "ls-tree", "-r", before.tree)


@pytest.mark.parametrize("way", ["alternates", "objects", "gitdir"])
def test_another_repositorys_stash_cannot_be_drawn_in(top, tmp_path, way):
    other = repository(tmp_path / "other", {"s": "1"})
    write(other, {"s": "secret"})
    git(other, "stash")
    write(top, {".git/logs/refs/stash": (other / ".git/logs/refs/stash").read_text()})
    if way == "alternates":
        write(top, {".git/objects/info/alternates": f"{other}/.git/objects\n"})
    elif way == "objects":
        shutil.rmtree(top / ".git/objects")
        (top / ".git/objects").symlink_to(other / ".git/objects")
    else:
        shutil.rmtree(top / ".git")
        write(top, {".git": f"gitdir: {other}/.git\n"})
    with pytest.raises(SbxError):
        discard(top, STASH)
    assert "secret" not in git(catalogue.store_path(str(top)), "cat-file", "--batch-all-objects", "--batch")


def test_discards_push_out_only_discards_and_stop_at_their_allowance(top, monkeypatch):
    monkeypatch.setattr(catalogue, "KEPT_OTHERS", 2)
    then, first = contents(top), take(top)
    for number in range(4):
        write(top, {"src/a.py": str(number)})
        discard(top)
    known = catalogue.of_folder(str(top))
    assert [one.kind for one in known] == ["run", "discard", "discard"]
    write(top, {"large": "x" * (1 << 20)})
    with pytest.raises(SbxError, match="spent"):
        discard(top, OVERWRITE, Allowance(1 << 20, "spent"))
    taking.remove(known[1:])
    undo(first)
    assert contents(top) == then


def test_a_file_over_the_limit_is_asked_about_and_never_removed(top, monkeypatch):
    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 100)
    checkpoint = take(top)
    write(top, {"large": "x" * 101})
    with pytest.raises(SbxError, match="cannot hold large"):
        discard(top)
    undo(checkpoint)
    assert (top / "large").exists()


@pytest.mark.parametrize("step", range(1, 12, 2))
def test_a_checkpoint_that_is_cut_short_spoils_neither_the_last_nor_the_next(top, monkeypatch, step):
    then, first = contents(top), take(top)
    write(top, {"new": "1", "src/a.py": "two\n"})
    now, real, calls = contents(top), PlainGit.finish, iter(range(1, 100))

    def finish(*arguments):
        output = real(*arguments)
        if next(calls) == step:
            write(top.parent, {f"{catalogue.store_path(str(top))}/index.lock": ""})
            raise KeyboardInterrupt
        return output

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PlainGit, "finish", finish)
        take(top)
    second = take(top)
    undo(first)
    assert contents(top) == then
    undo(second)
    assert contents(top) == now


def test_a_pipe_in_an_ignore_files_place_does_not_stop_an_undo(top):
    then, checkpoint = contents(top), take(top)
    (top / ".gitignore").unlink()
    for name in (".gitignore", "src/.gitattributes"):
        os.mkfifo(top / name)
    write(top, {"src/a.py": "two\n"})
    undo(checkpoint)
    assert contents(top) == then
