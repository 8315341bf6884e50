"""Calls that a sandbox's shims pass without the guard, and what ends that. Every tool here is a stub."""

import os
import signal
import time
from contextlib import contextmanager

import pytest

from support.runs import write_program

# The guard's process ignores SIGPIPE and SIGXFSZ until it becomes the tool, so only it resets what the caller ignored.
STUB = """
case $(grep SigIgn /proc/self/status) in *1???) echo directly;; *) echo through the guard;; esac
"""
DENY_STATUS = '[[rules]]\nid = "no_status"\naction = "block"\ncommand = ["helm", "status"]\n'


@contextmanager
def session(box, folder):
    """A running sandbox. It yields a function that runs one line of shell in it, and gives the first line printed."""
    write_program(folder / "helm", STUB)
    before = box.sbx.env["PATH"]
    box.sbx.env["PATH"] = f"{folder}:{before}"
    try:
        process = box.start("trap '' PIPE; echo ready; while read -r line; do eval \"$line\" 2>&1 | sed -n 1p; done")
    finally:
        box.sbx.env["PATH"] = before

    def run(line):
        process.stdin.write(f"{line}\n")
        return process.stdout.readline().strip()

    try:
        yield run
    finally:
        process.communicate(timeout=30)


def until(run, line, start):
    """Repeat a line until what it prints has that start. The bound is wide, as the machine may be busy."""
    deadline = time.monotonic() + 20
    while not (printed := run(line)).startswith(start):
        assert time.monotonic() < deadline, printed
        time.sleep(0.05)


def logged(box):
    return [
        event["host"] for event in box.sbx.events() if event["type"] == "command" and event["sandbox_id"] == box.name
    ]


@pytest.mark.parametrize("place", ["tools", "project/bin"])
def test_an_unmatched_call_starts_no_guard_and_leaves_no_row(box, tmp_path, place):
    with session(box, tmp_path / place) as run:
        until(run, "helm list", "directly")
        assert run("helm status web") == "directly"
        assert run("SBX_VERBOSE=1 helm history web").startswith("safebox: ")
        assert run("helm uninstall web").startswith("BLOCK")
    box.logged("blocked", host="helm uninstall web")
    assert [text for text in logged(box) if text != "helm list"] == ["helm history web", "helm uninstall web"]


def test_the_sandbox_cannot_change_its_tables(box, tmp_path):
    with session(box, tmp_path / "tools") as run:
        for change in ("echo >> helm", "touch .lease", "touch .changed", "rm helm", "mv helm other", "mkdir new"):
            assert "Read-only file system" in run(f"(cd /run/sbx/tables && {change})")


def test_a_rule_in_a_file_holds_within_two_seconds_and_ends_when_it_is_removed(box, tmp_path):
    with session(box, tmp_path / "tools") as run:
        until(run, "helm status", "directly")
        box.policy(text=DENY_STATUS)
        time.sleep(2)
        assert run("helm status") == "BLOCK: Blocked by policy rule: no_status"
        until(run, "helm list", "directly")
        box.policy()
        until(run, "helm status", "directly")


def test_a_rule_that_a_command_adds_holds_at_once(box, tmp_path):
    with session(box, tmp_path / "tools") as run:
        for verb in ("status", "list", "history"):
            until(run, f"helm {verb}", "directly")
            box.sbx("policy", "deny", "command", f"helm {verb}", "--sandbox", box.name)
            assert run(f"helm {verb}").startswith("BLOCK")


def test_audit_mode_logs_every_call(box, tmp_path):
    with session(box, tmp_path / "tools") as run:
        box.sbx("policy", "audit", box.name, "on")
        time.sleep(2)
        assert run("helm list") == "through the guard"
    box.logged("allowed", host="helm list")


@pytest.mark.daemon
@pytest.mark.parametrize("fault", ["broken policy", "removed sandbox", "stopped daemon"])
def test_what_refuses_every_command_refuses_an_unmatched_one_too(lone_box, tmp_path, fault):
    sbx = lone_box.sbx.start()
    with session(lone_box, tmp_path / "tools") as run:
        until(run, "helm list", "directly")
        if fault == "broken policy":
            sbx.write_policy("broken", text="[[rules")
        elif fault == "removed sandbox":
            (sbx.home / "sandboxes" / "lone.json").unlink()
        else:
            os.kill(pid := sbx.json("daemon", "status")["pid"], signal.SIGSTOP)
        try:
            time.sleep(2)
            assert run("helm list").startswith("BLOCK: Not run (policy-error)")
        finally:
            if fault == "stopped daemon":
                os.kill(pid, signal.SIGCONT)
        if fault == "stopped daemon":
            until(run, "helm list", "directly")
