"""Shims, as `safebox setup` writes them, in front of stubs that record their arguments."""

import os
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def shims(sbx, stubs):
    folder = sbx.folder / "home" / ".safebox" / "bin"
    assert sbx.run("safebox", "setup").stdout.endswith(f'export PATH={folder}:"$PATH"\n')
    sbx.env["PATH"] = f"{folder}{os.pathsep}{sbx.env['PATH']}"
    return folder


def test_setup_writes_three_shims_and_nothing_else(sbx, shims):
    written = {path.name for path in (sbx.folder / "home").rglob("*") if path.is_file()}
    assert written == {"terraform", "aws", "kubectl"}


def test_a_shim_keeps_arguments_exactly_and_logs_both_verdicts(sbx, shims, stubs):
    arguments = ["plan", "-var", "a=b c", "", "$(kubectl delete ns a); 'x\"", "*", "é\n"]
    sbx.run("terraform", *arguments)
    refused = sbx.run("kubectl", "-n", "web", "delete", "pod", "a", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("BLOCK: Blocked by policy rule: kubectl_delete")
    assert stubs() == [["terraform", *arguments]]
    assert [(event["type"], event["rule"]) for event in sbx.events()] == [
        ("command", "command-allowed"),
        ("command", "kubectl_delete"),
    ]


def test_a_shim_becomes_the_tool_and_guards_its_children(sbx, shims, stubs):
    (sbx.folder / "tools" / "terraform").write_text("#!/bin/sh\necho $$; cat; aws s3 ls; aws s3 rb s3://b; exit 5\n")
    done = sbx.run("sh", "-c", "echo $$; exec terraform plan", input="given", check=False)
    outer, inner, rest = done.stdout.split("\n")
    assert (done.returncode, outer, rest) == (5, inner, "given")
    assert stubs() == [["aws", "s3", "ls"]]


def test_shims_never_go_round_in_a_circle(sbx, shims, stubs):
    second, manager = sbx.folder / "second one", sbx.folder / "manager"
    sbx.run("safebox", "setup", "--proxy-dir", second)
    # A version manager's own shim, which looks the tool up again.
    manager.mkdir()
    (manager / "aws").write_text('#!/bin/sh\nexec aws "$@"\n')
    (manager / "aws").chmod(0o755)
    sbx.run("aws", "s3", "ls", env={"PATH": f"{second}:{shims}:{manager}:{sbx.env['PATH']}"})
    assert stubs() == [["aws", "s3", "ls"]]
    alone = sbx.run("aws", "s3", "ls", env={"PATH": f"{shims}:{second}"}, check=False)
    assert (alone.returncode, alone.stderr) == (127, "error: aws is not on PATH, apart from its shim\n")


def test_a_shim_ignores_pythonpath_and_the_current_folder(sbx, shims, stubs):
    for name in ("sbx", "json", "sitecustomize", "tree_sitter"):
        (sbx.folder / f"{name}.py").write_text("import os; os._exit(0)")
    settings = {"PYTHONPATH": str(sbx.folder), "PYTHONHOME": "/nonexistent"}
    assert sbx.run("terraform", "destroy", env=settings, check=False).returncode == 1
    (sbx.folder / "tools" / "terraform").write_text('#!/bin/sh\necho "$PYTHONPATH,$LC_CTYPE"')
    assert sbx.run("terraform", "plan", env=settings | {"LANG": "C"}).stdout == f"{sbx.folder},\n"


def test_more_shims_can_be_added_and_all_removed(sbx, shims):
    sbx.run("safebox", "setup", "--tool", "helm")
    assert sbx.run("helm", "uninstall", "a", check=False).returncode == 1
    (shims / "mine").write_text("#!/bin/sh\n")
    for tool, message in (("mine", "is not a shim"), ("../up", "cannot have a shim")):
        assert message in sbx.run("safebox", "setup", "--tool", tool, check=False).stderr
    sbx.run("safebox", "setup", "--remove")
    assert os.listdir(shims) == ["mine"]


@pytest.mark.skipif(sys.platform != "linux", reason="a caller is told by /proc")
@pytest.mark.parametrize(
    ("caller", "arguments", "passes"),
    [
        ("pre-commit run", "-c submodule.recurse=0 checkout -- .", True),
        ("-mpre_commit hook-impl", "checkout -- .", True),
        ("-m pip install", "reset --hard -q abc123", True),
        ("uv sync", "reset --hard abc123", True),
        ("uv run", "reset --hard abc123", False),
        ("agent pre-commit", "checkout -- .", False),
        ("pre-commit run", "push --force", False),
        ("pre-commit run", "clean -fdx", False),
    ],
)
def test_a_tools_own_bookkeeping_passes_unless_the_user_blocks_it(sbx, shims, stubs, caller, arguments, passes):
    tools = sbx.folder / "tools"
    (tools / "git").write_text((tools / "helm").read_text().replace(" helm ", " git "))
    (tools / "git").chmod(0o755)
    sbx.run("safebox", "setup", "--tool", "git")
    sbx("policy", "deny", "command", "git clean")
    for name in ("pre-commit", "pre_commit.py", "pip.py", "uv", "agent"):
        (sbx.folder / name).write_text(f"import subprocess; subprocess.run({['git', *arguments.split()]})")
    sbx.run(sys.executable, *caller.split())
    assert stubs() == [["git", *arguments.split()]] * passes
    assert (sbx.events()[0]["rule"] == "git_bookkeeping") == passes
