"""What `sbx ls` says of live runs, and the commands that end them."""

import os
import signal
from pathlib import Path

from sbx.system.processes import Process
from support.live_runs import processes_with, running, spawn
from support.runs import Box


def listed(box):
    return next((one for one in box.sbx.json("ls")["sandboxes"] if one["name"] == box.name), None)


def test_ls_counts_the_live_runs_and_not_a_killed_one(box):
    def status():
        return next(line for line in box.sbx("ls").stdout.splitlines() if line.split()[0] == box.name)

    with running(box) as first, running(box) as second:
        assert [(run["pid"], run["program"]) for run in listed(box)["runs"]] == [
            (first.pid, "bash"),
            (second.pid, "bash"),
        ]
        assert " running (2) " in status()
        first.kill()
        first.wait()
        assert (listed(box)["status"], len(listed(box)["runs"])) == ("running", 1)
    assert (listed(box)["status"], listed(box)["runs"], " stopped " in status()) == ("stopped", [], True)
    box("true")
    assert list((box.sbx.home / "run" / "live").iterdir()) == []


def test_stop_lets_each_run_of_that_sandbox_finish_and_leaves_the_others(box, tmp_path):
    other = Box(box.sbx, f"{box.name}-other", tmp_path / "other")
    tidy = "trap 'sleep 0.3; touch tidied; exit 5' TERM; echo; sleep 100 & wait"
    with running(box, script=tidy) as first, running(box) as second, running(other) as bystander:
        second.send_signal(signal.SIGSTOP)
        assert box.sbx("stop", box.name).stdout == f"Stopped sandbox {box.name}\n"
        assert (first.poll(), second.poll(), bystander.poll()) == (5, 143, None)
    assert (box.workspace / "tidied").exists() and listed(box)["status"] == "stopped"
    assert box.sbx("stop", box.name).stdout == f"Sandbox {box.name} is not running\n"


def test_a_command_that_ignores_it_is_killed_with_all_that_it_started(box):
    marker = f"1002.{os.getpid()}"
    with running(box, script=f"trap '' TERM; setsid sleep {marker} & echo; read") as run:
        box.sbx("stop", box.name)
        assert (run.poll(), processes_with(marker)) == (137, [])


def test_a_mistyped_name_stops_nothing(box):
    with running(box) as run:
        assert 'no sandbox is named "typo"' in box.sbx("stop", box.name, "typo", check=False).stderr
        assert run.poll() is None


def test_rm_refuses_a_running_sandbox_and_with_force_stops_it(box):
    with running(box) as run:
        refused = box.sbx("rm", box.name, check=False)
        assert (refused.returncode, "is running" in refused.stderr, listed(box)["status"]) == (1, True, "running")
        assert box.sbx("rm", "-f", box.name).stdout == f"Removed sandbox {box.name}\n"
        assert (run.poll(), listed(box)) == (143, None)


def test_a_sandbox_for_one_run_is_gone_once_stopped(box):
    with spawn(box, "run", "--audit", "--", "bash", "-c", "echo; echo $SANDBOX_NAME; read") as run:
        name = run.stdout.readline().strip()
        box.sbx("stop", name)
        assert name not in box.sbx("ls").stdout


def test_resetting_the_policy_stops_what_it_let_run_even_with_no_daemon(lone_box):
    sbx = lone_box.sbx.start()
    lone_box.name = "default"
    with running(lone_box) as run:
        sbx.stop()
        assert listed(lone_box)["status"] == "running"
        assert "Stopped default\n" in sbx("policy", "reset", "-f").stdout
        assert run.poll() == 143


def test_a_later_process_with_the_same_id_is_not_taken_for_a_run():
    ours = Process.of(os.getpid())
    unused = int(Path("/proc/sys/kernel/pid_max").read_text())
    assert [one.is_alive() for one in (ours, ours._replace(started=0), ours._replace(pid=unused))] == [
        True,
        False,
        False,
    ]
