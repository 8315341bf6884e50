"""The agents' pre-tool hook protocols. A refusal is the agent's own JSON with exit status 0, which all honour."""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import Any

from ...policy.model import Verdict, built_in_refusal, failure
from ..admission import admit, explanation, headline
from ..rules.judge import Report, refused
from ..shell.values import MAX_TEXT

# Agents let a command run when its hook times out, so the hook gives up well before they do.
TIMEOUT_SECONDS = 30
_DEADLINE_SECONDS = 20
_MAX_PAYLOAD = 16 * MAX_TEXT
_SHELL_TOOLS = ("bash", "shell", "run_shell_command", "exec_command", "local_shell", "shell_command")
# The agents that put the question to their user. Codex would take `ask` for a failure and run the command.
_CAN_ASK = ("claude", "cursor", "copilot")


def run_hook(agent: str) -> int:
    def give_up(*_: object) -> None:
        os.write(1, _reply(agent, refused(failure(TimeoutError())), {}).encode())
        os._exit(0)

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_DEADLINE_SECONDS)
    try:
        payload = json.loads(sys.stdin.buffer.read(_MAX_PAYLOAD))
        request = _request(payload)
        report = admit(request[0], folder=request[1]) if request else Report([])
    except Exception:
        payload, report = (
            {},
            refused(built_in_refusal("invalid_hook_input", f"the input is not a hook request of {agent}")),
        )
    signal.alarm(0)
    sys.stdout.write(_reply(agent, report, payload))
    return 0


def _request(payload: Any) -> tuple[str, str | None] | None:
    """The command and its folder; None for a tool that is not a shell."""
    tool = payload.get("tool_name", payload.get("toolName"))
    if tool is not None and tool.lower() not in _SHELL_TOOLS:
        return None
    given = payload.get("tool_input", payload.get("toolArgs", payload))
    given = json.loads(given) if isinstance(given, str) else given
    command = given["command"] if "command" in given else given["cmd"]
    if isinstance(command, list):
        import shlex

        command = shlex.join(command)
    if not isinstance(command, str):
        raise TypeError("the command is not text")
    return command, os.path.join(payload.get("cwd") or "", given.get("dir_path") or given.get("workdir") or "") or None


def _reply(agent: str, report: Report, payload: dict[str, Any]) -> str:
    if report.decision.allowed:
        # An explicit allow would skip the agent's own prompt. Cursor alone needs one, as silence is a failure to it.
        return '{"permission": "allow"}\n' if agent == "cursor" else ""
    # Cursor's generic tool event does not enforce `ask`.
    can_ask = agent in _CAN_ASK and not (agent == "cursor" and "tool_name" in payload)
    verdict = "ask" if report.decision.verdict is Verdict.ASK and can_ask else "deny"
    reason = "\n".join([f"safebox {headline(report.decision)}", *explanation(report)])
    flat = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    replies: dict[str, object] = {
        "gemini": {"decision": verdict, "reason": reason},
        "cursor": {"permission": verdict, "user_message": reason, "agent_message": reason},
        "copilot": flat,
    }
    return json.dumps(replies.get(agent, {"hookSpecificOutput": {"hookEventName": "PreToolUse", **flat}})) + "\n"
