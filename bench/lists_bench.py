"""What a list of a million denied hosts costs, beside a user who has the Balanced preset and no list."""

import http.client
import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from unittest import mock

from rig import BIN
from rounds import medians, milliseconds
from rows import Row

from sbx.egress.check import check_network
from sbx.policy.model import Subject
from sbx.policy.network.hosts import Target
from sbx.store.snapshot import PolicySource

HOSTS = 1_000_000
WITH, WITHOUT = f"{HOSTS:,} hosts", "none"
QUERIES = 5_000
COMMAND = "git status --short && terraform plan | tail -20"


def entry(number):
    """Mostly names, as in published blocklists, with some of every other kind of pattern."""
    others = (
        f"**.zone{number}.test",
        f"*.cdn{number}.test:443",
        f"node{number}-*.ads.test",
        f"{11 + (number >> 16)}.{number >> 8 & 255}.{number & 255}.0/24",
    )
    return others[number % 20] if number % 20 < len(others) else f"host{number}.tracker{number % 50_000}.test"


class User:
    """A user with the Balanced preset, a hook and a running daemon."""

    def __init__(self, rig):
        self.daemon = rig.sbx()
        self.state = rig.folder / f"sbx-{self.daemon.port}"
        home = rig.folder / f"home-{self.daemon.port}"
        (project := home / "project").mkdir(parents=True)
        variables = os.environ | {"SBX_HOME": str(self.state), "HOME": str(home), "SBX_PACKAGE_MANAGERS": ""}
        self._options = {"env": variables, "cwd": project, "text": True}
        self.run(BIN / "sbx", "policy", "init", "balanced")
        self.run(BIN / "safebox", "setup", "--agent", "claude", "--tool", "terraform")
        settings = json.loads((home / ".claude/settings.json").read_text())
        self._hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        about = {"cwd": str(project), "hook_event_name": "PreToolUse", "tool_name": "Bash"}
        self._request = json.dumps({**about, "tool_input": {"command": COMMAND}})

    def run(self, *command, text=""):
        return subprocess.run(command, input=text, check=True, capture_output=True, **self._options).stdout

    def hook(self):
        assert self.run("sh", "-c", self._hook, text=self._request) == ""

    def hook_in_sandbox(self, stack):
        """A function that has a running sandbox call its hook once."""
        script = f'while read -r request; do echo "$request" | {{ {self._hook}; }}; echo "$?"; done'
        command = [BIN / "sbx", "run", "--", "sh", "-c", script]
        shell = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **self._options)
        )

        def call():
            print(self._request, file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "0\n"

        return call

    def start_sandbox(self):
        self.run(BIN / "sbx", "run", "--", "true")

    def write_list(self, first):
        """Write a list beside the policies, and give a function that moves it in and waits until it holds."""
        lines = "".join(f'  "{entry(number)}",\n' for number in range(first, first + HOSTS))
        (draft := self.state / "list.new").write_text(f'[[network]]\ndecision = "deny"\nresources = [\n{lines}]\n')

        def move_in():
            draft.rename(self.state / "policies" / "list.toml")
            while json.loads(self.run(BIN / "sbx", "daemon", "status", "--json"))["policy_loading"]:
                time.sleep(0.5)
            assert b"denied by local" in self.get(f"http://{entry(first + HOSTS - 1)}/")

        return move_in

    def get(self, url):
        connection = http.client.HTTPConnection("127.0.0.1", self.daemon.port)
        connection.request("GET", url)
        with connection.getresponse() as response:
            return response.read()


def longest_wait(calls, work):
    """The seconds of the slowest of these calls, each of which is made again and again while `work` runs."""
    waits, done = [], threading.Event()

    def repeat(call):
        while not done.wait(0.05):
            started = time.perf_counter()
            call()
            waits.append(time.perf_counter() - started)

    with ThreadPoolExecutor(len(calls)) as pool:
        loops = [pool.submit(repeat, call) for call in calls]
        try:
            work()
        finally:
            done.set()
        for loop in loops:
            loop.result()
    return max(waits)


def open_stream(rig, user, stack):
    """A function that sends one more request down a connection that stays open."""
    connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", user.daemon.port)))
    connection.set_tunnel("localhost", rig.plain_port)

    def call():
        connection.request("GET", "/small")
        assert len(connection.getresponse().read()) == 1024

    return call


def decisions(user):
    """Works that give the microseconds to judge a name, in turn allowed, unknown and listed. None is remembered.

    The first makes the whole decision: it looks for changed files, and words the remedy. The second only matches.
    """
    as_user = partial(mock.patch.dict, os.environ, SBX_HOME=str(user.state))
    with as_user():
        source = PolicySource(large_files="background")
        view = source.current().engine.network(Subject())
    names = [("api.github.com", f"www.site{n}.test", entry(n * 20 + 7))[n % 3] for n in range(QUERIES)]
    targets = [Target(name, 443 if name != "api.github.com" else n + 1) for n, name in enumerate(names)]

    def microseconds(decide):
        with as_user():
            return milliseconds(lambda: list(map(decide, targets)), time.process_time)() / QUERIES * 1e3

    def whole(target):
        return check_network(source.current(), "default", target)

    return partial(microseconds, whole), partial(microseconds, view.decide)


def lists(rig):
    users = {WITH: User(rig), WITHOUT: User(rig)}
    listed = users[WITH]
    with ExitStack() as stack:
        inside = {name: user.hook_in_sandbox(stack) for name, user in users.items()}

        def request():
            assert len(listed.get(f"{rig.http}/small")) == 1024

        calls = [request, open_stream(rig, listed, stack), listed.hook, inside[WITH]]
        for call in calls:
            call()
        waits, memory = [], []
        for first in (0, 20, 40):
            waits.append(longest_wait(calls, listed.write_list(first)))
            # The list that was replaced is freed a second later.
            time.sleep(1.5)
            memory.append(listed.daemon.resident_mb())
        yield Row("Longest wait while a million hosts load", "s", {"sbx": max(waits)}, 1)
        yield Row("Memory with a million hosts, also after reloads", "MB", {"sbx": max(memory)}, 200)
        hooks = {name: milliseconds(user.hook) for name, user in users.items()}
        yield Row("A hook with a long list", "ms", medians(hooks, 41), 1.2)
        hooks = {name: milliseconds(call) for name, call in inside.items()}
        yield Row("A hook in a sandbox with a long list", "ms", medians(hooks, 41), 1.2)
    runs = {name: milliseconds(user.start_sandbox) for name, user in users.items()}
    yield Row("`sbx run -- true` with a long list", "ms", medians(runs, 11), 1.2)
    whole, matching = zip(*map(decisions, users.values()), strict=True)
    yield Row("A decision with a long list", "µs", medians(dict(zip(users, whole, strict=True)), 7), 1.2)
    yield Row("Its matching alone", "µs", medians(dict(zip(users, matching, strict=True)), 7), 1.2)
