"""The agents' hook protocols, spoken to the very command that `safebox setup --agent` installs."""

import json
import shlex
import sys

import pytest

from sbx.guard.integrations.agent_settings import installed_hooks, set_hook, settings_path
from sbx.guard.integrations.agents import load_agent
from sbx.guard.integrations.locations import launch_words

AGENT_SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
    "copilot": ".copilot/hooks/safebox.json",
}
ASKS = '[[rules]]\nid = "releases"\naction = "ask"\ncommand = ["npm", "publish"]'


def request(agent, command, cwd="/"):
    return {
        "claude": {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}},
        "codex": {"tool_name": "Bash", "transcript_path": None, "tool_input": {"command": command}},
        "gemini": {"tool_name": "run_shell_command", "tool_input": {"command": command}},
        "cursor": {"hook_event_name": "beforeShellExecution", "command": command},
        "copilot": {"toolName": "bash", "toolArgs": json.dumps({"command": command})},
    }[agent] | {"cwd": str(cwd)}


def refusal(agent, verdict, reason):
    flat = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return {
        "gemini": {"decision": verdict, "reason": reason},
        "cursor": {"permission": verdict, "user_message": reason, "agent_message": reason},
        "copilot": flat,
    }.get(agent, {"hookSpecificOutput": {"hookEventName": "PreToolUse", **flat}})


def settings(agent):
    with open(settings_path(load_agent(agent))) as file:
        return json.load(file)


def installed(agent):
    ((entry,),) = settings(agent)["hooks"].values()
    handler = entry["hooks"][0] if "hooks" in entry else entry
    return handler.get("bash") or handler["command"]


def answer(sbx, agent, payload):
    set_hook(load_agent(agent))
    text = payload if isinstance(payload, str) else json.dumps(payload)
    output = sbx.run("sh", "-c", installed(agent), input=text).stdout
    return output and json.loads(output)


@pytest.mark.parametrize("agent", AGENT_SETTINGS)
def test_each_agent_is_answered_in_its_own_form(sbx, state, agent):
    sbx.write_policy(text=ASKS)
    assert answer(sbx, agent, request(agent, "ls | wc")) == ({"permission": "allow"} if agent == "cursor" else "")
    assert answer(sbx, agent, request(agent, "cd a && git reset --hard")) == refusal(
        agent,
        "deny",
        "safebox BLOCK: Blocked by policy rule: git_reset_hard\n  command: git reset --hard\n"
        "  why: Throws away uncommitted work; it may be saved nowhere else\n  try: git stash, or git reset --keep",
    )
    assert answer(sbx, agent, request(agent, "npm publish")) == refusal(
        agent,
        "deny" if agent in ("codex", "gemini") else "ask",
        "safebox ASK: Approval required by policy rule: releases\n  command: npm publish\n"
        "  try: have a person answer `sbx policy approval ls`, then run it again",
    )
    broken = f"safebox BLOCK: Not run (invalid_hook_input): the input is not a hook request of {agent}"
    assert answer(sbx, agent, "{") == refusal(agent, "deny", broken)
    assert [event["host"] for event in sbx.events()] == ["ls | wc", "cd a && git reset --hard", "npm publish"]


@pytest.mark.parametrize(
    "payload", ["", "[]", '{"tool_name": "Bash"}', '{"tool_input": {"command": 1}}', "[" * 99_999], ids=len
)
def test_input_of_the_wrong_shape_is_denied(sbx, payload):
    reply = json.loads(sbx.run("safebox", "hook", "claude", input=payload).stdout)
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_other_tools_pass_and_other_spellings_of_a_request_are_read(sbx, state):
    assert answer(sbx, "codex", {"tool_name": "apply_patch", "tool_input": {"command": "+git reset --hard"}}) == ""
    (sbx.folder / "ops").mkdir()
    (sbx.folder / "ops" / "undo.sh").write_text("git reset --hard\n")
    for agent, payload in (
        ("copilot", {"toolName": "bash", "toolArgs": {"command": "git reset --hard"}}),
        ("codex", {"tool_name": "shell", "tool_input": {"command": ["bash", "-lc", "git reset --hard"]}}),
        ("cursor", {"tool_name": "Shell", "tool_input": {"command": "git reset --hard"}}),
        ("claude", request("claude", "sh undo.sh", sbx.folder / "ops")),
        ("gemini", request("gemini", "", sbx.folder) | {"tool_input": {"command": "sh undo.sh", "dir_path": "ops"}}),
    ):
        assert "git_reset_hard" in json.dumps(answer(sbx, agent, payload)), agent


def test_a_broken_policy_or_a_guard_that_cannot_start_is_a_denial(sbx, state):
    sbx.write_policy(text="[[rules]")
    assert "test.toml:2: not valid TOML" in answer(sbx, "gemini", request("gemini", "ls"))["reason"]
    gone = sbx.run("sh", "-c", installed("gemini").replace(shlex.quote(sys.executable), "/nonexistent"), check=False)
    assert gone.returncode == 2 and gone.stderr


@pytest.mark.parametrize("agent", AGENT_SETTINGS)
def test_setup_merges_the_hook_once_and_takes_only_it_away(sbx, state, agent):
    event = {"gemini": "BeforeTool", "cursor": "beforeShellExecution", "copilot": "preToolUse"}.get(agent, "PreToolUse")
    theirs = {"version": 1, "theme": "é", "hooks": {"Stop": [], event: [{"hooks": [{"command": "lint"}]}]}}
    file = sbx.folder / "home" / AGENT_SETTINGS[agent]
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(theirs))
    assert sbx.run("safebox", "setup", "--agent", agent).stdout.startswith("Added the hook to")
    merged = file.read_text()
    assert sbx.run("safebox", "setup", "--agent", agent).stdout.startswith("Nothing to change")
    assert (file.read_text(), installed_hooks()) == (merged, [agent])
    assert settings(agent)["hooks"][event][0] == theirs["hooks"][event][0]
    assert {"claude": '"onFailure": "block"', "cursor": '"failClosed": true'}.get(agent, f"hook {agent}") in merged
    sbx.run("safebox", "setup", "--agent", agent, "--remove")
    assert (settings(agent), installed_hooks()) == (theirs, [])


@pytest.mark.parametrize("text", ['{"a": 1} // a comment', '{"hooks": []}'])
def test_setup_leaves_settings_that_it_cannot_merge(sbx, text):
    file = sbx.folder / "home" / ".claude" / "settings.json"
    file.parent.mkdir()
    file.write_text(text)
    done = sbx.run("safebox", "setup", "--agent", "claude", check=False)
    assert (done.returncode, file.read_text()) == (1, text)
    assert done.stderr.startswith(f"error: {file}")


# Runs a way in, and names on stderr every module that it imports and every file that it opens.
SPY = """
import os, runpy, sys
sys.addaudithook(lambda event, about: event in ("import", "open") and os.write(2, f"{about[0]}\\n".encode()))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    "way", [("hook", "claude"), ("shim", "terraform", "", "shim", "plan"), ("run", "terraform plan")]
)
def test_a_way_in_loads_no_heavy_library_and_only_the_packs_that_it_needs(sbx, stubs, way):
    sbx.write_policy(allow=["example.com"], text=ASKS)
    payload = json.dumps(request("claude", "cd infra && terraform plan | tail"))
    used = sbx.run(sys.executable, "-I", "-S", "-c", SPY, *launch_words()[3:], *way, input=payload).stderr.splitlines()
    assert "_sqlite3" in used
    assert {"click", "tomlkit", "structlog", "mitmproxy", "cryptography", "asyncio", "rich"}.isdisjoint(used)
    assert {name.rpartition("/")[2] for name in used if "/config/commands/" in name} == {"index.toml", "terraform.toml"}
