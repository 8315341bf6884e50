"""Those who answer a request: a person at the command line, and an organisation's endpoint."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sbx.store.approvals import queue
from sbx.store.snapshot import load_snapshot

from .origins import NAMES, HttpOrigin
from .waiting import eventually

ALLOW = {"decision": "allow", "approver": "oncall@acme.example"}


def ask_rule(rule_id, *words, severity="high"):
    return f'[[rules]]\nid = "{rule_id}"\naction = "ask"\nseverity = "{severity}"\ncommand = {json.dumps(words)}\n'


@contextmanager
def meanwhile(call, *arguments, **options):
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(call, *arguments, **options)


def held(sandbox="default"):
    """This and `answer` need SBX_HOME to be set in the test's own process."""
    return [one for one in queue.held(load_snapshot()) if one.sandbox == sandbox]


def answer(word, sandbox="default"):
    """Wait until a request is held, answer it, and give its title."""
    request = eventually(lambda: held(sandbox), 40)[0]
    queue.respond(load_snapshot(), request, word)
    return request.resource


class Endpoint(HttpOrigin):
    """Gives each of `replies` in turn, and then repeats the last. A number is a status."""

    def __init__(self, authority):
        super().__init__(authority.server_context(*NAMES))
        self.replies = [ALLOW]
        self.routes["/approve"] = self._reply
        self.address = f"https://sbx:endpoint-password@127.0.0.1:{self.port}/approve"

    @property
    def asked(self):
        return [json.loads(seen.body) for seen in self.requests]

    def table(self, wait="30s"):
        return f'[approvals]\nendpoint = "{self.address}"\nwait = "{wait}"\n'

    def _reply(self, handler):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, int):
            handler.reply(json.dumps(ALLOW).encode(), reply, Location="/approve")
        else:
            handler.reply(json.dumps(reply).encode())
