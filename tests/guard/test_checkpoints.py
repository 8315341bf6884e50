"""Discards through the installed programs, in scratch repositories, and getting the work back."""

import json
import os

import pytest

from support.projects import contents, git, repository, write

pytestmark = pytest.mark.slow


@pytest.fixture
def top(sbx, tmp_path):
    folder = repository(tmp_path / "project", {"lib/a.py": "one\n", ".gitignore": "build/\n*.pyc\n"})
    write(folder, {"lib/a.py": "two\n", "lib/new.py": "new\n", "build/out": "1", "lib/a.pyc": "1"})
    (folder / "lib/a.pyc").unlink()
    return folder


def kinds(sbx, top):
    return [one["kind"] for one in sbx.json("checkpoint", "ls", cwd=top)]


def hook(sbx, top, command):
    request = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(top)}
    reply = sbx.run("safebox", "hook", "claude", input=json.dumps(request)).stdout
    return json.loads(reply)["hookSpecificOutput"]["permissionDecision"] if reply else "allow"


@pytest.mark.parametrize(
    "command",
    [
        "git checkout -- lib/",
        "cd lib && git restore a.py",
        "rm -r lib",
        "find . -name '*.py' -delete",
        "git rm -rf lib",
    ],
)
def test_a_discard_passes_and_can_be_undone(sbx, top, command):
    then = contents(top)
    sbx.run("safebox", "run", command, cwd=top)
    assert contents(top) != then
    assert "-two" in sbx("diff", cwd=top).stdout
    assert "lib/a.py" in sbx("undo", "-f", cwd=top).stdout
    assert contents(top) == then


@pytest.mark.parametrize(
    "command",
    [
        "rm 'app/[id]/page'",
        "rm */'[id]'/*",
        "cd 'app/[id]' && rm page",
        "rm app/*/[[:alpha:]]age",
        "rm -- -x",
        "bash -O extglob -c 'rm lib/!(a.py)'",
        "git mv lib old && rm -r old",
        "mv app build && rm -r build",
        'd=$(mktemp -d); mv app "$d"; rm -r "$d"',
        "find . -name '*.pyc'; git ls-files -o app | xargs rm",
        "find lib/new.py -name '*.py' -delete",
        "find a* -name page -delete",
        "rm -r lib nested/*",
    ],
)
def test_a_removal_is_saved_however_it_names_its_files(sbx, top, command):
    write(top, {"app/[id]/page": "work", "-x": "work"})
    repository(top / "nested", {"a": "1"})
    then = contents(top)
    sbx.run("safebox", "run", command, cwd=top)
    assert not then.keys() <= contents(top).keys()
    sbx("undo", "-f", cwd=top)
    assert then.keys() - contents(top).keys() <= {"build/out"}


def test_a_workspace_may_have_brackets_in_its_name(sbx, tmp_path):
    top = repository(tmp_path / "[old] work/project", {"a": "1"})
    write(top, {"a": "work"})
    git(top, "stash")
    for command in ("git stash drop", "rm a", "git restore a"):
        sbx.run("safebox", "run", command, cwd=top)
        sbx("undo", "-f", cwd=top)
        assert (top / "a").read_text() == "work"


def test_a_repository_that_is_named_from_a_home_folder_is_saved(sbx, top):
    sbx.run("safebox", "run", f"git -C {top} restore lib", cwd=sbx.folder / "home")
    assert kinds(sbx, top) == ["discard"]


def test_a_clone_that_borrows_objects_asks_until_it_has_its_own(sbx, top):
    git(top, "clone", "-q", "--shared", ".", "../clone")
    clone = top.parent / "clone"
    refused = sbx.run("safebox", "run", "git restore lib", cwd=clone, check=False)
    assert "borrows objects from another (git repack -a)" in refused.stdout + refused.stderr
    git(clone, "repack", "-a")
    assert hook(sbx, clone, "git restore lib") == "allow"


def test_a_large_file_asks_only_where_it_could_be_lost(sbx, top):
    os.truncate(top / "lib/new.py", 200 << 20)
    commands = ("git merge --abort", "git restore lib", "git checkout main -- lib/new.py", "rm -r lib")
    assert [hook(sbx, top, text) for text in commands] == ["allow", "allow", "ask", "ask"]
    os.truncate(top / "lib/a.py", 200 << 20)
    assert hook(sbx, top, "git restore lib") == "ask"


def test_a_shim_saves_a_dropped_stash(sbx, top):
    then = contents(top)
    git(top, "stash", "-u")
    sbx.run("safebox", "setup", "--tool", "git")
    sbx.run(sbx.folder / "home/.safebox/bin/git", "stash", "drop", cwd=top)
    sbx("undo", "-f", cwd=top)
    assert (git(top, "stash", "list"), contents(top)) == ("", then)


def test_a_removed_worktree_comes_back_from_the_main_one(sbx, top):
    git(top, "worktree", "add", "../side")
    write(top.parent, {"side/notes": "work"})
    sbx.run("safebox", "run", "git worktree remove --force ../side", cwd=top)
    sbx("undo", "-f", cwd=top)
    assert (top.parent / "side/notes").read_text() == "work"


def test_staged_content_gets_a_checkpoint_of_its_own(sbx, top):
    git(top, "add", "lib")
    write(top, {"lib/a.py": "three\n"})
    sbx.run("safebox", "run", "git checkout HEAD -- lib", cwd=top)
    latest, staged = sbx.json("checkpoint", "ls", cwd=top)
    sbx("undo", staged["id"], "-f", "--", "a.py", cwd=top / "lib")
    assert (latest["kind"], staged["kind"], (top / "lib/a.py").read_text()) == ("discard", "staged", "two\n")


def test_only_a_discard_of_work_is_saved_or_asked_about(sbx, top):
    write(top.parent, {"scratch/x": "1"})
    harmless = "rm -rf build ../scratch nothing; find . -name '*.pyc' -delete; git checkout -bfix; git checkout main"
    harmless += '; d=$(mktemp -d); f=$(mktemp); rm -rf "$d" "$f"'
    sbx.run("safebox", "check", "rm -r lib", cwd=top)
    assert (hook(sbx, top, harmless), kinds(sbx, top)) == ("allow", [])
    (sbx.home / "checkpoints").touch()
    assert [hook(sbx, top, text) for text in (harmless, "rm -r lib", "git restore lib")] == ["allow", "ask", "ask"]


def test_an_undo_needs_a_yes_and_shows_text_as_text(sbx, top):
    assert hook(sbx, top, "rm lib/new.py") == "allow"
    write(top, {"\x1b[2Jname": "\x1b]0;title\x07\n"})
    refused = sbx("undo", cwd=top, check=False)
    shown = refused.stdout + sbx("diff", cwd=top).stdout + sbx("diff", "--stat", cwd=top).stdout
    assert refused.returncode == 1
    assert all(sbx("undo", "-f", "--", *paths, cwd=top, check=False).returncode for paths in ([], [""]))
    assert (top / "\x1b[2Jname").exists()
    assert "\x1b" not in shown
    assert "\\x1b]0;title" in shown
    sbx("checkpoint", "rm", cwd=top)
    assert (kinds(sbx, top), list((sbx.home / "checkpoints").iterdir())) == ([], [])
