"""An internal error shows its type and frames, and never its message."""

import asyncio
import sys

import pytest

from sbx.cli.dashboard.app import Dashboard

SABOTAGE = """
import threading
from sbx.store.daemon import info
def broken():
    try:
        {}["quotes-a-secret"]
    except KeyError as error:
        raise RuntimeError("quotes-a-secret") from error
def in_a_thread():
    thread = threading.Thread(target=broken)
    thread.start()
    thread.join()
info.read = %s
from sbx.cli.main import main
main()
"""


@pytest.mark.parametrize("how", ["broken", "in_a_thread"])
def test_a_command_reports_type_and_frames(sbx, how):
    done = sbx.run(sys.executable, "-c", SABOTAGE % how, "daemon", "status", check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("error: internal error (RuntimeError)")
    assert "  <string>:8 in broken\n  caused by KeyError\n  <string>:6 in broken\n" in done.stderr
    assert "quotes-a-secret" not in done.stderr + done.stdout


def test_the_dashboard_keeps_its_error_and_prints_no_values(monkeypatch, tmp_path, capfd):
    def broken(self):
        raise RuntimeError("quotes-a-secret")

    monkeypatch.setenv("SBX_HOME", str(tmp_path))
    monkeypatch.setattr(Dashboard, "compose", broken)
    app = Dashboard(None)
    asyncio.run(app.run_async(headless=True))
    assert isinstance(app.crash, RuntimeError)
    assert "quotes-a-secret" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("place", [0, 1, 3])
def test_verbose_is_taken_anywhere_and_traces_the_guard(sbx, place):
    words = ["policy", "check", "command", "ls"]
    assert sbx(*words).stderr == ""
    said = sbx(*words[:place], "--verbose", *words[place:]).stderr
    assert f"state in {sbx.home}" in said and "safebox: allow by no-rule: ls" in said


def test_verbose_hides_no_command_from_the_guard(sbx):
    for text in ("sbx --verbose policy allow network a.test", "sbx run --verbose --audit -- ls"):
        assert "guard_loosen" in sbx("policy", "check", "command", text, check=False).stdout
