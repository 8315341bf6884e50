"""The user's own files in an agent's home."""

import json
import tomllib

import pytest

from sbx.sandbox.agents import host_files
from sbx.sandbox.agents.host_files import HostFiles

TOKEN = "ghp_" + "A1b2C3d4" * 5


def test_instructions_and_servers_come_along_but_no_login_secret_or_history(user):
    server = {"command": "npx", "args": ["db", "--password", "hunter2"], "env": {"DB": "hunter2", "LOG_LEVEL": "info"}}
    elsewhere = {"/other": {"history": ["hunter2"]}}
    user.write(
        {
            ".claude/CLAUDE.md": f"Be brief. My token is {TOKEN}.",
            ".claude/skills/tidy/SKILL.md": "Tidy up.",
            ".claude/skills/tidy/.env": "KEY=hunter2",
            ".claude/.credentials.json": '{"token": "hunter2"}',
            ".claude/projects/other/talk.jsonl": "hunter2",
            ".claude/settings.json": '{"model": "opus", "env": {"API_TOKEN": "hunter2"}, "sandbox": {"enabled": true}}',
            ".claude.json": json.dumps(
                {"mcpServers": {"db": server}, "primaryApiKey": "hunter2", "projects": elsewhere}
            ),
        }
    )
    done = user.agent("claude", "cd; cat .claude/CLAUDE.md .claude/skills/tidy/SKILL.md")

    assert "Be brief. My token is ***" in done.stdout and "Tidy up." in done.stdout
    assert "env.API_TOKEN" in done.stderr and "mcpServers.db.env.DB" in done.stderr
    settings = json.loads((user.kept_home / ".claude/settings.json").read_text())
    assert (settings["model"], settings["sandbox"]) == ("opus", {"enabled": False})
    assert json.loads((user.kept_home / ".claude.json").read_text())["mcpServers"] == {
        "db": {"command": "npx", "args": ["db", "--password", "***"], "env": {"LOG_LEVEL": "info"}}
    }
    everything = done.stderr + "".join(path.read_text() for path in user.kept_home.rglob("*") if path.is_file())
    assert "hunter2" not in everything and TOKEN not in everything


def test_links_into_dotfiles_are_followed_and_the_originals_cannot_be_written(user):
    user.write({"dotfiles/settings.json": '{"model": "opus"}', "dotfiles/commands/ship.md": "Ship it."})
    (user.home / ".claude").mkdir()
    for name in ("settings.json", "commands"):
        (user.home / ".claude" / name).symlink_to(f"../dotfiles/{name}")
    (user.home / "dotfiles/commands/loop").symlink_to(".")

    done = user.agent(
        "claude", "cd ~/.claude; cat settings.json commands/ship.md; echo x | tee settings.json commands/*"
    )

    assert '"opus"' in done.stdout and "Ship it." in done.stdout
    assert (user.home / "dotfiles/commands/ship.md").read_text() == "Ship it."
    assert (user.home / "dotfiles/settings.json").read_text() == '{"model": "opus"}'


def test_a_link_to_a_login_or_from_a_workspace_is_not_followed(user):
    user.write({".ssh/config": "private", "diary.md": "private", ".claude/CLAUDE.md": ""})
    (user.home / ".claude/commands").symlink_to(user.home / ".ssh")
    (user.home / ".claude/skills").symlink_to(user.box.workspace)
    user.agent("claude", f"ln -s {user.home}/diary.md planted.md")

    done = user.agent("claude", "grep -rs private ~/.claude || true")

    assert done.stdout == ""
    assert "commands is not copied" in done.stderr and "planted.md is not copied" in done.stderr


def test_a_choice_made_inside_lasts_until_the_user_changes_that_setting(user):
    def models():
        values = tomllib.loads(user.agent("codex", "cat ~/.codex/config.toml").stdout)
        return values.get("model"), values.get("personality")

    user.write({".codex/config.toml": 'model = "a"\npersonality = "dry"', ".codex/prompts/old.md": "old"})
    user.agent("codex", 'sed -i \'s/"a"/"inside"/\' ~/.codex/config.toml')
    assert models() == ("inside", "dry")
    user.write({".codex/config.toml": 'model = "b"'})
    (user.home / ".codex/prompts/old.md").unlink()
    assert models() == ("b", None)
    assert not (user.kept_home / ".codex/prompts/old.md").exists()


@pytest.mark.parametrize(
    ("agent", "file", "content"),
    [
        ("claude", ".claude/settings.json", b'\xef\xbb\xbf{\r\n"model": "mine"\r\n}\r\n'),
        ("gemini", ".gemini/settings.json", b'{ // "model": "old"\n/* a */ "model": "mine"}'),
        ("opencode", ".config/opencode/opencode.jsonc", b'{"model": "mine", // a\n}'),
        ("codex", ".codex/config.toml", b'\xef\xbb\xbf# a\r\nmodel = "mine"\r\n'),
        ("aider", ".aider.conf.yml", b"# a\r\nmodel: mine\r\nopenai-api-key: hunter2\r\n"),
    ],
)
def test_settings_are_read_as_their_agent_reads_them(user, agent, file, content):
    user.write({file: content})
    done = user.agent(agent, f"cat ~/{file}")
    assert '"mine"' in done.stdout and "hunter2" not in done.stdout and "warning" not in done.stderr


def test_settings_that_do_not_load_are_named_and_the_last_copy_stays(user):
    user.write({".claude/settings.json": '{"model": "mine"}'})
    user.agent("claude", "true")
    user.write({".claude/settings.json": '{"model": '})
    done = user.agent("claude", "cat ~/.claude/settings.json")
    assert "settings.json is not valid JSON" in done.stderr
    assert '"mine"' in done.stdout and "hook claude" in done.stdout


def test_the_folder_that_a_variable_names_is_the_one_copied(user):
    user.write({"work/CLAUDE.md": "For work.", ".claude/CLAUDE.md": "For home."})
    done = user.agent("claude", "cat ~/.claude/CLAUDE.md", env={"CLAUDE_CONFIG_DIR": str(user.home / "work")})
    assert done.stdout.startswith("For work.")


def test_a_mounted_folder_whose_settings_are_a_link_gets_them_with_the_hook(user):
    user.write({"dotfiles/settings.json": '{"model": "mine"}', "dotfiles/CLAUDE.md": "", ".claude/talk": ""})
    for name in ("settings.json", "CLAUDE.md"):
        (user.home / ".claude" / name).symlink_to(f"../dotfiles/{name}")
    mounts = ("--workspace", ".", "--workspace", user.home / ".claude")

    done = user.agent("claude", "cat ~/.claude/settings.json", *mounts)

    assert '"mine"' in done.stdout and "hook claude" in done.stdout
    assert "CLAUDE.md is a link to a place that the sandbox does not see" in done.stderr
    assert (user.home / ".claude/settings.json").read_text() == '{"model": "mine"}'


def test_the_hosts_settings_are_read_only_in_a_dotfiles_repository(user):
    (user.box.workspace / "settings.json").write_text("{}")
    (user.home / ".claude").mkdir()
    (user.home / ".claude/settings.json").symlink_to(user.box.workspace / "settings.json")
    user.agent("claude", "echo x > settings.json || rm settings.json || mv settings.json old || touch refused")
    assert (user.box.workspace / "refused").exists()
    assert (user.home / ".claude/settings.json").read_text() == "{}"


def test_copying_stops_at_its_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(host_files, "MAX_FILES", 4)
    monkeypatch.setattr(host_files, "MAX_BYTES", 10)
    for name, size in zip("abcdefgh", (1, 20, 1, 1, 1, 1, 1, 1), strict=True):
        (tmp_path / name).write_text("x" * size)
    host = HostFiles([], lambda _: False, [])
    copied = [path[-1] for path, _ in host.walk(str(tmp_path))]
    host.check_limit()
    assert copied == ["a", "c", "d"]
    assert "would pass the limit" in host.warnings[0] and "only the first 4" in host.warnings[1]


def test_the_scripts_and_imports_that_settings_name_come_along_but_not_their_data(user, tmp_path):
    (elsewhere := tmp_path / "elsewhere.sh").write_text("")
    command = f'python3 "$HOME"/dot/check.py --key ~/dot/key.json; {elsewhere}'
    settings = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}
    files = {".claude/CLAUDE.md": "See @RULES.md.", ".claude/RULES.md": "@~/dot/more.md @CLAUDE.md"}
    user.write({**files, ".claude/settings.json": json.dumps(settings)})
    user.write(dict.fromkeys(("dot/check.py", "dot/key.json", "dot/more.md", "dot/other.md"), ""))
    done = user.agent("claude", "ls ~/dot")
    assert done.stdout == "check.py\nmore.md\n"
    assert f"your settings run {elsewhere}, which the sandbox lacks" in done.stderr


def test_instructions_that_a_sandbox_can_write_bring_nothing_along(user):
    user.write({"diary.md": "private", ".claude/other": ""})
    (user.box.workspace / "CLAUDE.md").write_text("@~/diary.md")
    (user.home / ".claude/CLAUDE.md").symlink_to(user.box.workspace / "CLAUDE.md")
    assert user.agent("claude", "cat ~/diary.md || echo absent").stdout == "absent\n"
