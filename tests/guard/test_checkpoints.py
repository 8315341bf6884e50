"""Discards through the installed programs, in scratch repositories, and getting the work back."""

import json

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
    assert (top / "\x1b[2Jname").exists()
    assert "\x1b" not in shown
    assert "\\x1b]0;title" in shown
    sbx("checkpoint", "rm", cwd=top)
    assert (kinds(sbx, top), list((sbx.home / "checkpoints").iterdir())) == ([], [])
