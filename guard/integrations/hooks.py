"""Answering an agent's pre-tool hook: a JSON request on standard input, and a JSON reply on standard output.

The agent's record gives the form of both. A refusal is a reply with exit status 0, which every agent honours.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from ...policy.model import Verdict, built_in_refusal
from ...system import quick_json
from ...system.quick_signal import signal
from ..admission import admit, explanation, headline
from ..diagnostics import report_internal_error, report_out_of_time, trace
from ..policy_client import log_refusal
from ..redact import summary
from ..rules.judge import Report, refused
from ..shell.values import MAX_TEXT
from .agents import Agent, Hook, RequestFormat, fill_in

# Agents let a command run when its hook times out, so the hook gives up well before they do.
TIMEOUT_SECONDS = 30
_DEADLINE_SECONDS = 20
# A wait for an approval ends in time to judge the command once more before that.
_PATIENCE_SECONDS = 17
_LOGGING_SECONDS = 5
# What the log shows in place of the command, if the agent never finished sending it.
_UNREAD = "<request not read>"
_MAX_PAYLOAD = 16 * MAX_TEXT


def run_hook(agent: Agent) -> int:
    deadline = _Deadline(agent.hook)
    payload, report = _decide(agent, deadline)
    deadline.cancel()
    sys.stdout.write(_reply(agent.hook, report, payload))
    return 0


class _Deadline:
    """The timer that refuses `command` and ends the process when the hook's time is up, whatever it is waiting for."""

    def __init__(self, hook: Hook) -> None:
        self.command = _UNREAD
        self._hook = hook
        signal.signal(signal.SIGALRM, self._give_up)
        signal.alarm(_DEADLINE_SECONDS)

    def cancel(self) -> None:
        signal.alarm(0)

    def _give_up(self, _signal: int, frame: FrameType | None) -> None:
        reason = f"the guard ran out of time after {_DEADLINE_SECONDS} seconds"
        decision = built_in_refusal("limit_exceeded", reason, "run it again, or split it into smaller commands")
        try:
            os.write(1, _reply(self._hook, refused(decision), {}).encode())
            # The log may be stuck as well, and the agent reads the reply only once the hook has ended.
            signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
            signal.alarm(_LOGGING_SECONDS)
            report_out_of_time(frame)
            log_refusal(decision, summary(self.command))
        except Exception as error:
            report_internal_error(error)
        finally:
            os._exit(0)


def _decide(agent: Agent, deadline: _Deadline) -> tuple[dict[str, Any], Report]:
    """Read the request, and give it with the report on its command."""
    try:
        payload = quick_json.loads(sys.stdin.buffer.read(_MAX_PAYLOAD))
        request = _shell_request(payload, agent.hook.request)
    except Exception as error:
        # JSON of the wrong shape can raise nearly anything, and the reply must still be a refusal.
        trace(f"the request could not be read: {type(error).__name__}")
        return {}, refused(built_in_refusal("invalid_hook_input", f"the input is not a hook request of {agent.name}"))
    if request is None:
        trace("the tool is not a shell, so there is nothing to judge")
        return payload, Report([])
    deadline.command, folder = request
    return payload, admit(deadline.command, folder=folder, is_last_act=True, patience=_PATIENCE_SECONDS)


def _shell_request(payload: Any, form: RequestFormat) -> tuple[str, str | None] | None:
    """The command and its folder; None for a tool that is not a shell."""
    tool = _first_present(payload, form.tool_keys)
    is_sometimes_shell = tool is not None and tool.lower() in form.sometimes_shell_tools
    if tool is not None and tool.lower() not in form.shell_tools and not is_sometimes_shell:
        return None
    tool_input = _first_present(payload, form.input_keys, default=payload)
    if isinstance(tool_input, str):
        tool_input = quick_json.loads(tool_input)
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
        return quick_json.dumps(hook.allowance) + "\n" if hook.allowance else ""
    can_ask = hook.can_ask and not any(key in payload for key in hook.cannot_ask_with_keys)
    verdict = Verdict.ASK if report.decision.verdict is Verdict.ASK and can_ask else Verdict.DENY
    reason = "\n".join([f"safebox {headline(report.decision)}", *explanation(report)])
    return quick_json.dumps(fill_in(hook.refusal, {"verdict": verdict, "reason": reason})) + "\n"
