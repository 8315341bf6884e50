"""What `sbx run AGENT` starts, and what it says first. tests/agents has the real agents."""

import shlex

import pytest

from sbx.guard.integrations.agents import all_agents
from sbx.sandbox.agents.record import SandboxRecord
from sbx.sandbox.request import RunRequest


@pytest.mark.parametrize(
    ("given", "started"),
    [
        ("claude -p hi", "claude --dangerously-skip-permissions -p hi"),
        ("claude -- --dangerously-skip-permissions", "claude --dangerously-skip-permissions"),
        ("opencode run hi", "opencode run --auto hi"),
        ("cursor", "cursor-agent --yolo"),
        ("/opt/bin/aider", "/opt/bin/aider --yes-always"),
    ],
)
def test_unattended_adds_the_agents_own_option_once(given, started):
    assert RunRequest.of(given.split(), {}, unattended=True, home=None).command == started.split()


@pytest.mark.parametrize("agent", all_agents(), ids=lambda agent: agent.name)
def test_every_agent_starts_and_is_told_where_it_is(user, agent):
    record = SandboxRecord(agent)
    note = record.path(record.note_files[-1], {"HOME": str(user.home)})
    done = user.agent(agent.name, f"cat {note}", "--unattended")
    assert f"sandbox `{user.box.name}`" in done.stdout
    assert "warning" not in done.stderr


def test_unattended_is_refused_for_any_other_command(box):
    done = box("touch ran", "--unattended", check=False)
    assert "--unattended is for an agent" in done.stderr and not (box.workspace / "ran").exists()


def test_refused_hosts_are_named_with_a_command_that_allows_them(lone_user):
    user = lone_user
    warning = user.agent("codex", "true").stderr
    assert "codex needs chatgpt.com:443, auth.openai.com:443, which the policy refuses" in warning
    user.box.sbx(*shlex.split(warning.partition("try: ")[2])[1:])
    assert user.agent("codex", "true").stderr == ""
    assert "needs api.openai.com:443," in user.agent("codex", "true", "-e", "CODEX_API_KEY=given").stderr


@pytest.mark.parametrize(
    ("agent", "options", "arguments", "cause"),
    [
        ("claude", (), ("--bare",), "because of --bare"),
        ("claude", (), ("--settings", '{"disableAllHooks": true}'), "because of --settings"),
        ("claude", ("-e", "CLAUDE_CODE_SIMPLE=1"), (), "as CLAUDE_CODE_SIMPLE is set"),
        ("codex", (), ("-c", "features.hooks=false"), "because of -c"),
        ("opencode", (), ("run", "--pure"), "because of --pure"),
        ("claude", ("-e", "CLAUDE_CONFIG_DIR=/tmp/elsewhere"), (), "neither in the home nor in a workspace"),
        ("aider", (), (), "aider has no hooks"),
    ],
)
def test_a_hook_that_will_be_skipped_is_named(user, agent, options, arguments, cause):
    assert cause in user.agent(agent, "true", *options, arguments=arguments).stderr


def test_a_prompt_that_mentions_an_option_is_no_option(user):
    assert user.agent("claude", "true", arguments=("-p", "what does --bare do?")).stderr == ""
