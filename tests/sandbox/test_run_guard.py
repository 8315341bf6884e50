"""The command guard inside `sbx run`. Every guarded tool here is a stand-in that only records its arguments."""

import json
import sys

import pytest

from support.programs import BIN
from support.runs import recording_stub, write_program

BLOCKED = "BLOCK: Blocked by policy rule: terraform_destroy"


@pytest.fixture
def tools(tmp_path):
    return recording_stub(tmp_path / "tools" / "terraform").parent


@pytest.fixture
def run(box, tools):
    def run(script, *first):
        path = ":".join(map(str, [*first, tools, box.sbx.env["PATH"]]))
        return box(script, env={"PATH": path}, check=False)

    return run


def ran(box):
    return (box.workspace / "ran").read_text().splitlines()


def test_a_tool_is_guarded_by_name_by_path_and_with_no_environment(box, run, tools):
    calls = ("terraform", f"{tools}/terraform", f"env -i {tools}/terraform")
    done = run("; ".join(f"{call} {verb}" for verb in ("plan", "destroy") for call in calls))
    assert (done.returncode, done.stderr.count(BLOCKED)) == (1, 3)
    assert ran(box) == ["terraform plan"] * 3
    box.logged("blocked", type="command", host="terraform destroy", rule="terraform_destroy", count=3)
    assert "shim" not in (tools / "terraform").read_text()


@pytest.mark.parametrize("kind", ["link", "link in the workspace", "shim", "copy in the workspace"])
def test_each_call_is_judged_once_whatever_comes_first_on_path(box, run, tools, tmp_path, kind):
    first = box.workspace / "bin" if "workspace" in kind else tmp_path / "first"
    if kind == "shim":
        box.sbx.run("safebox", "setup", "--proxy-dir", first)
    elif "link" in kind:
        first.mkdir()
        (first / "terraform").symlink_to(tools / "terraform")
    else:
        recording_stub(first / "terraform")
    assert BLOCKED in run("terraform plan; terraform state list; terraform destroy", first).stderr
    assert ran(box) == ["terraform plan", "terraform state list"]
    box.logged("blocked", host="terraform destroy")
    assert box.logged("allowed", host="terraform state list")["count"] == 1


def test_a_tool_finds_its_parts_and_one_that_is_not_installed_stays_missing(run, tmp_path):
    prefix = tmp_path / "prefix"
    write_program(prefix / "bin" / "helm", 'exec "$(dirname "$0")/../lib/part"')
    write_program(prefix / "lib" / "part", "echo found")
    assert run("helm list; command -v keydb-cli", prefix / "bin").stdout == "found\n"


def test_the_users_own_rules_and_approvals_apply(box, run, tools):
    recording_stub(tools / "deploy")
    rules = [("ask", '"deploy", "prod"'), ("block", '"python", "wipe.py"'), ("block", '"sh", "wipe.sh"')]
    box.policy(
        text="".join(f'[[rules]]\nid = "r{n}"\naction = "{a}"\ncommand = [{c}]\n' for n, (a, c) in enumerate(rules))
    )
    done = run("deploy test; deploy prod; python wipe.py; sh wipe.sh; python -c 'import sys; print(sys.prefix)'")
    assert [line[-2:] for line in done.stderr.splitlines() if "policy rule" in line] == ["r0", "r1", "r2"]
    assert done.stdout == f"{sys.prefix}\n"
    (waiting,) = box.sbx.json("policy", "approval", "ls", box.name)["approvals"]
    box.sbx("policy", "approval", "respond", waiting["id"], "--once")
    run("deploy prod; deploy prod")
    assert ran(box) == ["deploy test", "deploy prod"]


def test_sbx_inside_reaches_neither_the_policy_nor_the_log(box, run, origin):
    script = f"""
        terraform destroy
        sbx policy allow network localhost
        SBX_HOME={box.sbx.home} {BIN}/sbx policy allow network localhost >/dev/null
        SBX_HOME={box.sbx.home} {BIN}/sbx policy log | grep -c terraform
        curl -sS host.docker.internal:{origin.port}
    """
    done = run(script)
    assert done.stdout.startswith("0\nBlocked by network policy")
    assert "error: this is a sandbox" in done.stderr
    assert origin.connections == 0
    assert box.sbx("policy", "check", "network", f"localhost:{origin.port}", check=False).returncode == 1


@pytest.fixture
def claude(tools):
    agent = """
import json, os, subprocess
hook = json.load(open(os.path.expanduser("~/.claude/settings.json")))["hooks"]["PreToolUse"][0]["hooks"][0]
request = {"tool_name": "Bash", "tool_input": {"command": "terraform destroy"}}
subprocess.run(hook["command"], shell=True, input=json.dumps(request), text=True)
"""
    return write_program(tools / "claude", f"exec {sys.executable} -c '{agent}'")


def test_an_agent_on_path_gets_its_hook(box, run, claude):
    assert json.loads(run("claude").stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
    box.logged("blocked", host="terraform destroy", proxy_type="guard")


def test_mounted_settings_that_lack_the_hook_are_warned_of(box, claude, tmp_path):
    (settings := tmp_path / "home" / ".claude").mkdir(parents=True)
    variables = {"HOME": str(settings.parent), "PATH": f"{claude.parent}:{box.sbx.env['PATH']}"}
    assert "safebox setup --agent claude" in box("true", "--workspace", settings, env=variables).stderr
    box.sbx.run("safebox", "setup", "--agent", "claude", env=variables)
    done = box("claude", env=variables)
    assert (json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"], done.stderr) == ("deny", "")
    box.logged("blocked", host="terraform destroy", proxy_type="guard")


def test_verbose_reaches_the_guard_inside(box):
    trace = "safebox: allow by no-rule: ls"
    assert trace in box("safebox check ls", "--verbose").stderr
    assert trace not in box("safebox check ls").stderr
