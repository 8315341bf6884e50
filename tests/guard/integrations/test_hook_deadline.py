"""A hook whose time runs out. Its deadline is cut to a second, and the wait is a real one."""

import json
import subprocess
import sys

import pytest

from support.runs import MOUNT_ALL, Box, need_sandboxes

HURRIED = """
import sys, time
from sbx.guard import admission
from sbx.guard.integrations import hooks
hooks._DEADLINE_SECONDS = 1
admission.open_service = lambda **_: time.sleep(60)
sys.argv[1:] = ["hook", "claude"]
from sbx.guard.main import main
main()
"""
REQUEST = json.dumps({"tool_name": "Bash", "tool_input": {"command": "mysql -phunter2 -e 'select 1'"}})


def assert_out_of_time(reply):
    answer = json.loads(reply)["hookSpecificOutput"]
    assert answer["permissionDecision"] == "deny"
    assert "Not run (limit_exceeded): the guard ran out of time" in answer["permissionDecisionReason"]


def rows(sbx):
    events = (event for event in sbx.events() if event["type"] == "command")
    return [(event["sandbox_id"], event["host"], event["rule"]) for event in events]


@pytest.mark.slow
def test_a_hook_that_is_stuck_refuses_and_logs_the_command(sbx):
    done = sbx.run(sys.executable, "-c", HURRIED, input=REQUEST, env={"SANDBOX_NAME": "build"})
    assert_out_of_time(done.stdout)
    assert "in admit" in done.stderr
    assert "internal" not in done.stdout + done.stderr
    assert rows(sbx) == [("build", "mysql -p*** -e 'select 1'", "limit_exceeded")]


@pytest.mark.slow
def test_a_hook_whose_request_never_ends_refuses_and_logs_that(sbx):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HURRIED], env=sbx.env, **pipes) as hook:
        assert_out_of_time(hook.stdout.read())
        assert hook.wait() == 0
    assert rows(sbx) == [("default", "<request not read>", "limit_exceeded")]


@pytest.mark.daemon
def test_in_a_sandbox_the_row_goes_to_the_daemon(sbx, tmp_path):
    need_sandboxes()
    sbx.write_policy("mounts", text=MOUNT_ALL)
    box = Box(sbx.start(), "lone", tmp_path / "project")
    assert_out_of_time(box.run("--", sys.executable, "-c", HURRIED, input=REQUEST).stdout)
    box.logged("blocked", host="mysql -p*** -e 'select 1'", rule="limit_exceeded")
