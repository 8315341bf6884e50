"""Commands that need the daemon say what is wrong with one that does not answer, and how to mend it."""

import os
import shutil
import signal
import socket

import pytest

from sbx.policy.errors import SbxError
from sbx.store.daemon import control_client
from sbx.store.daemon import info as daemon_info
from sbx.system.process_state import is_suspended
from support.waiting import eventually


@pytest.fixture
def fetch(sbx, tls_origin, authority):
    return lambda: sbx.curl("--cacert", authority.file, tls_origin.url()).stdout


@pytest.fixture
def suspended(sbx, fetch):
    """A daemon that was stopped with its whole process group, as by Ctrl-Z."""
    sbx("policy", "init", "deny-all")
    sbx.write_policy(allow=["origin.test", "localhost"])
    pid = sbx.start(process_group=0).daemon.pid
    assert fetch() == "hello"
    os.killpg(pid, signal.SIGSTOP)
    eventually(lambda: is_suspended(pid))
    yield pid
    if sbx.daemon.poll() is None:
        os.killpg(pid, signal.SIGCONT)


def test_each_command_names_the_cause_and_its_advice_works(sbx, suspended, fetch):
    commands = [("daemon", "status"), ("daemon", "status", "--json"), ("daemon", "start", "-d"), ("doctor",)]
    (project := sbx.folder / "project").mkdir()
    for command in commands + [("run", "--", "true")] * bool(shutil.which("bwrap")):
        done = sbx(*command, check=False, cwd=project)
        said = " ".join((done.stdout + done.stderr).split())
        assert done.returncode != 0
        assert "is suspended" in said and f"kill -CONT {suspended}" in said, said
    os.kill(suspended, signal.SIGCONT)
    assert sbx.json("daemon", "status")["status"] == "running"
    assert fetch() == "hello"


def test_it_can_be_stopped(sbx, suspended):
    assert sbx("daemon", "stop").stdout == "Stopped the daemon.\n"
    assert sbx.daemon.wait(30) == 0


# This test takes the daemon's lock, which a quick run reads as a sign that a daemon was started.
@pytest.mark.daemon
def test_one_that_hangs_is_named_with_the_way_to_restart_it(state):
    with daemon_info.claim(), socket.socket(socket.AF_UNIX) as deaf:
        daemon_info.publish(daemon_info.DaemonInfo(os.getpid(), 1.0, {}))
        with control_client.socket_path(control_client.control_path()) as path:
            deaf.bind(path)
        deaf.listen()
        with pytest.raises(SbxError, match="silent for") as caught, control_client.held_call({}, timeout=0.3):
            pass
    assert f"kill -9 {os.getpid()}; sbx daemon start -d" in caught.value.remedy
