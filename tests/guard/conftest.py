import os

import pytest

from sbx.guard.rules.judge import judge
from sbx.store.policies.parse import parse_policy


@pytest.fixture
def project(state, tmp_path):
    """The repository that the agent works in."""
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    return folder


@pytest.fixture
def judged(project):
    """`judged(text, rules, NAME=value)` gives the report on a text. Nothing is run."""

    def judged(text, rules="", **variables):
        environment = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin", **variables}
        return judge(text, [parse_policy(rules, "own.toml")], folder=str(project), environment=environment)

    return judged


@pytest.fixture
def stubs(sbx):
    """Stand-ins for the guarded tools, ahead of any real ones on PATH. `stubs()` gives the calls that they got."""
    folder, calls = sbx.folder / "tools", sbx.folder / "calls"
    folder.mkdir()
    calls.touch()
    for name in ("terraform", "aws", "kubectl", "helm", "psql", "mysql", "curl"):
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s\\037" {name} "$@" >> {calls}\nprintf "\\036" >> {calls}\n')
        (folder / name).chmod(0o755)
    sbx.env["PATH"] = f"{folder}{os.pathsep}{sbx.env['PATH']}"
    return lambda: [call.split("\037")[:-1] for call in calls.read_text().split("\036")[:-1]]
