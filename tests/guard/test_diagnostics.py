import json
import os
import sys

import pytest

from sbx.guard.rules.judge import judge

# `safebox`, with one function made to raise an error whose message is a secret.
BROKEN = """
import importlib, sys
def broken(*arguments, **options):
    raise KeyError("hunter" + "2")
setattr(importlib.import_module(sys.argv.pop(1)), sys.argv.pop(1), broken)
from sbx.guard.main import main
main()
"""
FAULTS = [("sbx.guard.rules.judge", "findings"), ("sbx.guard.admission", "open_service")]
REQUEST = json.dumps({"tool_name": "Bash", "tool_input": {"command": "ls"}})
# A regular file whose first byte gives an input/output error, for any user.
FAILING_FILE = "/proc/self/mem"


def assert_reported(stderr):
    assert "safebox: internal error: KeyError" in stderr
    assert "in broken" in stderr
    assert "hunter2" not in stderr


@pytest.mark.parametrize("words", [("--verbose", "check"), ("check", "--verbose")])
def test_verbose_adds_each_step_to_stderr_without_secrets(sbx, words):
    command = "git status; terraform destroy -var password=hunter2"
    plain, verbose = (sbx.run("safebox", *before, command, check=False) for before in (["check"], words))
    assert (verbose.returncode, verbose.stdout) == (1, plain.stdout)
    assert "safebox: deny by terraform_destroy: terraform destroy -var" in verbose.stderr
    assert ": git status\n" in verbose.stderr
    assert "safebox: " not in plain.stderr
    assert "hunter2" not in verbose.stderr


def test_a_hook_traces_by_the_variable_and_keeps_its_reply_clean(sbx):
    result = sbx.run("safebox", "hook", "claude", input=REQUEST, env={"SBX_VERBOSE": "1"})
    assert result.stdout == ""
    assert ": ls\n" in result.stderr


@pytest.mark.parametrize("fault", FAULTS)
def test_an_internal_error_blocks_and_shows_its_type_and_frames_only(sbx, fault):
    check = sbx.run(sys.executable, "-c", BROKEN, *fault, "check", "ls", check=False)
    hook = sbx.run(sys.executable, "-c", BROKEN, *fault, "hook", "claude", input=REQUEST)
    assert (check.returncode, check.stdout[:5]) == (1, "BLOCK")
    assert json.loads(hook.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "hunter2" not in check.stdout + hook.stdout
    assert_reported(check.stderr)
    assert_reported(hook.stderr)


def test_an_error_outside_the_decision_gives_the_status_that_agents_refuse_on(sbx):
    fault = ("sbx.guard.integrations.hooks", "run_hook")
    result = sbx.run(sys.executable, "-c", BROKEN, *fault, "hook", "claude", input=REQUEST, check=False)
    assert result.returncode == 2
    assert_reported(result.stderr)


@pytest.mark.skipif(not os.path.exists(FAILING_FILE), reason="/proc is not mounted")
class TestAFileThatFailsToRead:
    @pytest.mark.parametrize("command", ["bash {}", "source {}", "sh < {}", "cat {} | sh", "psql -f {}", "mysql < {}"])
    def test_is_refused_as_code(self, command):
        assert judge(command.format(FAILING_FILE)).decision.rule == "unreadable_file"

    @pytest.mark.parametrize("command", ["cat {}", "wc -c < {}", "echo a >> {}", "bash {}/below"])
    def test_is_no_obstacle_as_data(self, command):
        assert judge(command.format(FAILING_FILE)).decision.allowed

    def test_has_its_cause_in_the_trace(self, sbx):
        result = sbx.run("safebox", "check", "--verbose", f"bash {FAILING_FILE}", check=False)
        assert f"cannot read {FAILING_FILE}: Input/output error" in result.stderr
