"""A stand-in for the vendors' servers, which real agents talk to: model APIs, token endpoints and account look-ups.

The model is scripted. `task(*steps)` gives a prompt, and the model answers it by calling one tool for each step. A step
is a shell command, or a tool's name with its input.
"""

import base64
import json
import re
import time
import uuid
from typing import NamedTuple
from urllib.parse import parse_qsl

from mitmproxy.net.encoding import decode

from support.origins import HttpOrigin

DONE = "The task is done."
HOSTS = (
    *("api.anthropic.com", "platform.claude.com", "claude.ai", "claude.com"),
    *("api.openai.com", "auth.openai.com", "chatgpt.com"),
    *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
    *("www.googleapis.com", "github.com", "api.github.com"),
    *("api.githubcopilot.com", *(f"api.{plan}.githubcopilot.com" for plan in ("individual", "business", "enterprise"))),
)
# The shell tool of each agent, with its input for a command.
_SHELLS = {
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "A step"},
    "exec_command": lambda command: {"cmd": command},
    "run_shell_command": lambda command: {"command": command},
}
_COPILOT_MODEL = {
    "id": "claude-sonnet-4.6",
    "name": "Claude Sonnet 4.6",
    "vendor": "Anthropic",
    "version": "1",
    "object": "model",
    "preview": False,
    "model_picker_enabled": True,
    "is_chat_default": True,
    "policy": {"state": "enabled"},
    "supported_endpoints": ["/v1/messages"],
    "capabilities": {
        "family": "claude-sonnet-4.6",
        "type": "chat",
        "limits": {"max_context_window_tokens": 200_000, "max_prompt_tokens": 160_000, "max_output_tokens": 32_000},
        "supports": {"tool_calls": True, "streaming": True},
    },
}


class Turn(NamedTuple):
    """One request for the model's next step in a task. `results` are what the agent's tools gave so far."""

    host: str
    credential: str
    body: str
    tools: list
    results: list


class Task:
    """A scripted task, with the turns that it has had."""

    def __init__(self, steps):
        self.steps, self.turns = steps, []
        self.prompt = f"task-{uuid.uuid4().hex[:12]}"

    @property
    def results(self):
        return self.turns[-1].results


def jwt(**claims):
    parts = (json.dumps({"alg": "none"}).encode(), json.dumps(claims).encode(), b"signature")
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Tokens:
    """An OAuth server's memory. As with the real ones, a refresh token works once, unless it is Google's."""

    def __init__(self):
        self.issued, self.refused, self._unused = [], [], set()

    def issue(self, lifetime=28_800):
        account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account", "chatgpt_user_id": "user"}
        claims = {"exp": int(time.time() + lifetime), "email": "user@example.com"}
        claims["https://api.openai.com/auth"] = account
        tokens = {
            "access_token": jwt(**claims, jti=uuid.uuid4().hex),
            "refresh_token": f"refresh-{uuid.uuid4().hex}",
            "id_token": jwt(**claims),
            "expires_in": lifetime,
            "token_type": "Bearer",
            "scope": "user:inference user:profile",
        }
        self.issued.append(tokens)
        self._unused.add(tokens["refresh_token"])
        return tokens

    def answer(self, request, *, rotates):
        if request.get("grant_type") == "refresh_token":
            if request["refresh_token"] not in self._unused:
                self.refused.append(request["refresh_token"])
                return None
            if rotates:
                self._unused.remove(request["refresh_token"])
        return self.issue()


class _EveryPath:
    def __init__(self, answer):
        self.get = lambda *_: answer


class ModelApis(HttpOrigin):
    """One origin for all of `HOSTS`."""

    def __init__(self, context, address):
        super().__init__(context, address, 443)
        self.routes, self.tokens, self._tasks = _EveryPath(self._answer), Tokens(), {}

    def task(self, *steps):
        task = Task(steps)
        self._tasks[task.prompt] = task
        return task

    def _answer(self, handler):
        path = handler.path.partition("?")[0]
        raw = decode(handler.body, handler.headers["Content-Encoding"] or "identity")
        if handler.headers["Upgrade"]:
            # Codex tries a WebSocket first, and takes this status as the sign to use plain requests.
            _send(handler, {}, 426)
        elif path.endswith("/messages"):
            self._anthropic(handler, json.loads(raw))
        elif path.endswith("/responses"):
            self._openai(handler, json.loads(raw))
        elif path.lower().endswith("generatecontent"):
            self._google(handler, json.loads(raw))
        elif path.endswith("/token"):
            request = json.loads(raw) if raw.startswith(b"{") else dict(parse_qsl(raw.decode()))
            tokens = self.tokens.answer(request, rotates="google" not in _host(handler))
            _send(handler, tokens or {"error": "invalid_grant"}, 200 if tokens else 400)
        elif (fixed := _FIXED.get(f"{_host(handler)}{path}")) is not None:
            _send(handler, fixed)
        else:
            _send(handler, {"error": {"type": "not_found_error", "message": "no such path"}}, 404)

    def _next_call(self, handler, body, history, tools, results_in):
        """The tool to call and its input, or None once the latest task in `history` is done."""
        prompts = [re.findall(r"task-[0-9a-f]{12}", json.dumps(item)) for item in history]
        start = max((n for n, found in enumerate(prompts) if found and not results_in(history[n])), default=None)
        if start is None or not tools:
            return None
        task = self._tasks[prompts[start][-1]]
        results = [json.dumps(result) for item in history[start:] for result in results_in(item)]
        names = ("x-api-key", "x-goog-api-key", "authorization")
        credential = next(filter(None, map(handler.headers.get, names)), "").split(" ")[-1]
        task.turns.append(Turn(_host(handler), credential, json.dumps(body), tools, results))
        if len(results) >= len(task.steps):
            return None
        if isinstance(step := task.steps[len(results)], str):
            shell = next(name for name in _SHELLS if name in tools)
            return shell, _SHELLS[shell](step)
        return step

    def _anthropic(self, handler, body):
        def results_in(message):
            parts = message["content"] if isinstance(message["content"], list) else []
            return [part.get("content") for part in parts if part["type"] == "tool_result"]

        tools = [tool["name"] for tool in body.get("tools", [])]
        call = self._next_call(handler, body, body["messages"], tools, results_in)
        message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": body["model"], "content": []}
        message["usage"] = {"input_tokens": 1, "output_tokens": 1}
        if not body.get("stream"):
            _send(handler, {**message, "content": [{"type": "text", "text": DONE}], "stop_reason": "end_turn"})
            return
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}, "end_turn"
        if call:
            block, reason = {"type": "tool_use", "id": _id("toolu"), "name": call[0], "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        _stream(
            handler,
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}},
            {"type": "message_stop"},
        )

    def _openai(self, handler, body):
        def results_in(item):
            return [item["output"]] if item.get("type", "").endswith("_call_output") else []

        # With its newer models, Codex offers one tool that runs JavaScript, from which the others are called.
        through_script = any(item.get("type") == "additional_tools" for item in body["input"])
        tools = ["exec_command"] if through_script else [tool.get("name") for tool in body.get("tools", [])]
        call = self._next_call(handler, body, body["input"], tools, results_in)
        if call is None:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
        elif through_script:
            script = f"text(JSON.stringify(await tools.{call[0]}({json.dumps(call[1])})))"
            item = {"type": "custom_tool_call", "call_id": _id("call"), "name": "exec", "input": script}
        else:
            item = {"type": "function_call", "call_id": _id("call"), "name": call[0], "arguments": json.dumps(call[1])}
        response = {"id": _id("resp"), "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
        item["id"] = _id("item")
        text = [
            {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
            {"type": "response.output_text.delta", "item_id": item["id"], "delta": DONE},
        ]
        _stream(
            handler,
            {"type": "response.created", "response": response},
            *(() if call else text),
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response},
        )

    def _google(self, handler, body):
        def results_in(content):
            return [part["functionResponse"]["response"] for part in content["parts"] if "functionResponse" in part]

        # The subscribers' API wraps the same request and answer.
        request = body.get("request", body)
        tools = [one["name"] for tool in request.get("tools", []) for one in tool.get("functionDeclarations", [])]
        call = self._next_call(handler, body, request["contents"], tools, results_in)
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": DONE}
        if request.get("generationConfig", {}).get("responseMimeType") == "application/json":
            # Gemini CLI first asks how hard the task is, to choose a model, and retries until it can read the answer.
            part = {"text": json.dumps({"complexity_reasoning": "Easy.", "complexity_score": 1})}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
        answer = {"response": answer} if "request" in body else answer
        (_stream if "stream" in handler.path else _send)(handler, answer)


_FIXED = {
    "api.anthropic.com/api/hello": {},
    "platform.claude.com/v1/oauth/hello": {},
    "api.github.com/user": {"login": "user", "id": 1},
    "api.github.com/copilot_internal/user": {
        "login": "user",
        "copilot_plan": "individual",
        "chat_enabled": True,
        "endpoints": {"api": "https://api.individual.githubcopilot.com"},
    },
    "api.individual.githubcopilot.com/models": {"data": [_COPILOT_MODEL]},
    "chatgpt.com/backend-api/wham/accounts/check": {
        "accounts": [
            {"id": "account", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}
        ]
    },
    "oauth2.googleapis.com/tokeninfo": {"expires_in": 3600, "scope": "email"},
    "www.googleapis.com/oauth2/v2/userinfo": {"email": "user@example.com"},
    "cloudcode-pa.googleapis.com/v1internal:loadCodeAssist": {
        "currentTier": {"id": "standard-tier"},
        "cloudaicompanionProject": "project",
    },
}


def _host(handler):
    return handler.headers["Host"].partition(":")[0]


def _id(kind):
    return f"{kind}_{uuid.uuid4().hex}"


def _send(handler, value, status=200):
    handler.reply(json.dumps(value).encode(), status, Content_Type="application/json")


def _stream(handler, *events):
    lines = (f"event: {one['type']}\n" if "type" in one else "" for one in events)
    text = "".join(f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True))
    handler.reply(text.encode(), Content_Type="text/event-stream")
