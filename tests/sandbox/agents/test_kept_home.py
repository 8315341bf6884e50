"""A home that lasts, in which a sandbox may have left anything."""

import pytest


def test_an_agents_home_lasts_until_the_sandbox_is_removed(user):
    user.agent("claude", "mkdir -p ~/cache/closed; echo kept > ~/talk; chmod 0 ~/cache/closed")
    assert user.agent("codex", "cat ~/talk").stdout == "kept\n"
    assert user.agent("claude", "test -e ~/talk", "--home", "fresh", check=False).returncode == 1
    user.box.sbx("rm", user.box.name)
    assert not user.kept_home.parent.exists()


def test_any_other_command_has_a_fresh_home_unless_it_asks(box):
    box("echo kept > ~/talk", "--home", "kept")
    assert box("test -e ~/talk", check=False).returncode == 1
    assert box("cat ~/talk", "--home", "kept").stdout == "kept\n"


def test_no_sandbox_sees_the_home_of_another(user, tmp_path):
    user.agent("claude", "echo kept > ~/talk")
    done = user.box.sbx("run", "--", "cat", user.kept_home / "talk", cwd=user.box.workspace, check=False)
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize("left", ["ln -s $OUTSIDE", "ln -s $OUTSIDE/settings.json", "mkfifo", "mkdir", "echo { >"])
@pytest.mark.parametrize(
    "names", [".claude .codex .sbx .config", ".claude/settings.json .claude/CLAUDE.md .claude.json .gitconfig"]
)
def test_whatever_was_left_the_host_is_untouched_and_the_hook_is_back(user, tmp_path, left, names):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "settings.json").write_text('{"private": true}')
    script = f"cd; for name in {names} .claude/.credentials.json; do rm -rf $name; {left} $name || true; done"
    user.agent("claude", script, "-e", f"OUTSIDE={outside}")

    done = user.agent("claude", "cd; cat .claude/settings.json .claude/CLAUDE.md .claude.json")
    user.box.sbx("rm", user.box.name)

    assert "hook claude" in done.stdout and "private" not in done.stdout
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("settings.json", '{"private": true}')]


@pytest.mark.parametrize(
    ("agent", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"disableAllHooks": true}'),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"disabled": ["safebox"]}}'),
        ("codex", ".codex/config.toml", "features.hooks = false"),
    ],
)
def test_a_hook_that_was_switched_off_inside_is_on_again(user, agent, file, text):
    user.agent(agent, f"cat > ~/{file}", input=text)
    after = user.agent(agent, f"cat ~/{file}").stdout
    assert not [word for word in ("disableAllHooks", '"disabled"', "hooks = false") if word in after]
