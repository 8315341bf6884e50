"""`--quick` and `--fail-on-skip`, tried on a small suite of their own."""

import re
import shutil
import sys
from pathlib import Path

import pytest

SUITE = """
import pytest
from support.programs import Sbx

class StandIn:
    def start(self): pass

def helper(): StandIn().start()

@pytest.fixture
def running(): StandIn().start()

@pytest.fixture
def above_running(running): pass

def test_plain(): pass
def test_in_its_body(): StandIn().start()
def test_by_a_helper(): helper()
def test_by_a_fixture(above_running): pass
@pytest.mark.daemon
def test_marked(): pass
@pytest.mark.slow
def test_slow(): pass
def test_unseen(): getattr(Sbx, "start")(None)
def test_by_a_program(tmp_path):
    (tmp_path / "state/run").mkdir(parents=True)
    (tmp_path / "state/run/daemon.lock").touch()
def test_skipped(): pytest.skip("needs a program")
"""


@pytest.fixture
def outcomes(sbx):
    """`outcomes(*options)` runs the small suite, and gives each test's outcome and all that pytest printed."""
    tests = sbx.folder / "tests"
    shutil.copytree(Path(__file__).parent, tests / "support")
    (tests / "test_small.py").write_text(SUITE)

    def run(*options):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "support.selection",
            "-v",
            "--basetemp=../tmp",
            "test_small.py",
            *options,
        ]
        printed = sbx.run(*command, cwd=tests, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, check=False).stdout
        return dict(re.findall(r"::test_(\w+) ([A-Z]+)", printed)), printed

    return run


@pytest.mark.daemon
def test_quick_leaves_out_daemons_and_fails_a_test_that_hides_one(outcomes):
    found, printed = outcomes("--quick")
    assert found == {"plain": "PASSED", "unseen": "FAILED", "by_a_program": "ERROR", "skipped": "SKIPPED"}
    assert "needs @pytest.mark.daemon" in printed


def test_a_skip_fails_when_asked_to(outcomes):
    found, printed = outcomes("--fail-on-skip", "-k", "plain or skipped or fixture")
    assert found == {"plain": "PASSED", "by_a_fixture": "PASSED", "skipped": "FAILED"}
    assert "needs a program" in printed


def test_a_skipped_module_fails_too(sbx, outcomes):
    (sbx.folder / "tests" / "test_small.py").write_text("import pytest\npytest.importorskip('no_such_library')\n")
    assert "ERROR collecting test_small.py" in outcomes("--fail-on-skip")[1]
