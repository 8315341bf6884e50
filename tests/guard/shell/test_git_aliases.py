"""Saved git aliases are judged as what they stand for, with real git."""

import pytest

from support.projects import git, repository, write

pytestmark = pytest.mark.slow

_ALIASES = r"""
[Alias] co = checkout  # a comment
    nuke = reset \
        --hard
    again = nuke
    lg = log --format='%h (%s)' -1
    log = log -1
    back = "!f() { git restore \"$1\"; }; f"
    odd = "!eval \"$(cat lib/command)\"; eval $UNKNOWN_CODE"
"""


@pytest.fixture
def top(sbx, tmp_path):
    folder = repository(tmp_path / "project", {"lib/a": "one", "lib/command": "true"})
    write(sbx.folder / "home", {".gitconfig": "[include]\npath = ~/aliases\n", "aliases": _ALIASES})
    write(folder, {"lib/a": "work"})
    return folder


@pytest.mark.parametrize("command", ["git co -- lib", "cd / && git -C {} co lib/a", "cd lib; git back lib"])
def test_a_discard_by_an_alias_is_saved(sbx, top, command):
    sbx.run("safebox", "run", command.format(top), cwd=top)
    assert (top / "lib/a").read_text() == "one"
    sbx("undo", "-f", cwd=top)
    assert (top / "lib/a").read_text() == "work"


def test_an_alias_is_blocked_only_if_its_command_is(sbx, top):
    git(top, "config", "alias.wipe", "clean -fd")
    git(top, "worktree", "add", "../side")
    for command in ("git nuke", "git again", "git -C ../side wipe"):
        assert sbx.run("safebox", "check", command, cwd=top, check=False).stdout.startswith("BLOCK"), command
    sbx.run("safebox", "run", "git lg && git log && git odd && git co -b fix", cwd=top)
