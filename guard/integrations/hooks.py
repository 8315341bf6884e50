"""Answering an agent's pre-tool hook: a JSON request on standard input, and a JSON reply on standard output.

The agent's record gives the form of both. A refusal is a reply with exit status 0, which every agent honours.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Iterable
from types import FrameType, TracebackType
from typing import Any

from ...policy.model import Verdict, built_in_refusal, failure
from ..admission import admit, explanation, headline
from ..diagnostics import report_internal_error, trace
from ..rules.judge import Report, refused
from ..shell.values import MAX_TEXT
from .agents import Agent, Hook, RequestFormat, fill_in

# Agents let a command run when its hook times out, so the hook gives up well before they do.
TIMEOUT_SECONDS = 30
_DEADLINE_SECONDS = 20
_MAX_PAYLOAD = 16 * MAX_TEXT


def run_hook(agent: Agent) -> int:
    def give_up(_signal: int, frame: FrameType | None) -> None:
        error = _timeout_at(frame)
        try:
            os.write(1, _reply(agent.hook, refused(failure(error)), {}).encode())
            report_internal_error(error)
        finally:
            os._exit(0)

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_DEADLINE_SECONDS)
    payload, report = _decide(agent)
    signal.alarm(0)
    sys.stdout.write(_reply(agent.hook, report, payload))
    return 0


def _timeout_at(frame: FrameType | None) -> TimeoutError:
    """An error whose frames show what the guard was doing when its time ran out."""
    traceback = None
    while frame is not None:
        traceback = TracebackType(traceback, frame, frame.f_lasti, frame.f_lineno or 0)
        frame = frame.f_back
    return TimeoutError().with_traceback(traceback)


def _decide(agent: Agent) -> tuple[dict[str, Any], Report]:
    """Read the request, and give it with the report on its command."""
    try:
        payload = json.loads(sys.stdin.buffer.read(_MAX_PAYLOAD))
        request = _shell_request(payload, agent.hook.request)
    except Exception as error:
        # JSON of the wrong shape can raise nearly anything, and the reply must still be a refusal.
        trace(f"the request could not be read: {type(error).__name__}")
        return {}, refused(built_in_refusal("invalid_hook_input", f"the input is not a hook request of {agent.name}"))
    if request is None:
        trace("the tool is not a shell, so there is nothing to judge")
        return payload, Report([])
    command, folder = request
    return payload, admit(command, folder=folder)


def _shell_request(payload: Any, form: RequestFormat) -> tuple[str, str | None] | None:
    """The command and its folder; None for a tool that is not a shell."""
    tool = _first_present(payload, form.tool_keys)
    is_sometimes_shell = tool is not None and tool.lower() in form.sometimes_shell_tools
    if tool is not None and tool.lower() not in form.shell_tools and not is_sometimes_shell:
        return None
    tool_input = _first_present(payload, form.input_keys, default=payload)
    if isinstance(tool_input, str):
        tool_input = json.loads(tool_input)
    command = _first_present(tool_input, form.command_keys)
    if command is None and is_sometimes_shell:
        return None
    if isinstance(command, list):
        import shlex

        command = shlex.join(command)
    if not isinstance(command, str):
        raise TypeError("the command is not text")
    folder = next(filter(None, map(payload.get, form.folder_keys)), "")
    subfolder = next(filter(None, map(tool_input.get, form.subfolder_keys)), "")
    return command, os.path.join(folder, subfolder) or None


def _first_present(values: Any, keys: Iterable[str], default: Any = None) -> Any:
    return next((values[key] for key in keys if key in values), default)


def _reply(hook: Hook, report: Report, payload: dict[str, Any]) -> str:
    if report.decision.allowed:
        return json.dumps(hook.allowance) + "\n" if hook.allowance else ""
    can_ask = hook.can_ask and not any(key in payload for key in hook.cannot_ask_with_keys)
    verdict = Verdict.ASK if report.decision.verdict is Verdict.ASK and can_ask else Verdict.DENY
    reason = "\n".join([f"safebox {headline(report.decision)}", *explanation(report)])
    return json.dumps(fill_in(hook.refusal, {"verdict": verdict, "reason": reason})) + "\n"
