"""`sbx exec`."""

import os
import signal
import termios

import pytest

from support.live_runs import UNPRIVILEGED, Shell, ordinary_user, processes_with, running, spawn
from support.runs import Box, recording_stub
from support.waiting import eventually

CONFINEMENT = """
    readlink /proc/self/ns/*; id; umask; ulimit -a; ls /proc/$$/fd; cat /proc/self/mountinfo /proc/self/cgroup
    grep -E '^(Cap|Seccomp|NoNewPrivs|SigIgn|SigBlk)' /proc/self/status; env | sort; unshare --user true 2>&1
    true
"""


def inside(box, script, *options, **settings):
    return box.sbx("exec", *options, box.name, "bash", "-c", script, **settings)


def assert_same_confinement(box, **how):
    (box.workspace / "look").write_text(CONFINEMENT)
    with running(box, "-e", "GIVEN=1", script="bash look > first; echo; read", **how):
        joined = inside(box, "bash look; true", env={"HOST_ONLY": "private"}).stdout
    assert joined == (box.workspace / "first").read_text()
    for line in ("CapEff:\t0000000000000000", "Seccomp:\t2", "NoNewPrivs:\t1", "GIVEN=1", "Operation not permitted"):
        assert line in joined
    return joined


def test_the_command_has_the_very_same_confinement(box):
    assert_same_confinement(box)


@pytest.mark.daemon
def test_an_ordinary_user_can_join_and_stop(tmp_path, closing):
    with ordinary_user(tmp_path / "user", closing) as (box, machine):
        prefix = machine.prefix(UNPRIVILEGED)
        assert f"uid={UNPRIVILEGED}" in assert_same_confinement(box, prefix=prefix)
        with running(box, prefix=prefix) as run:
            assert inside(box, "tty", "-t").stdout == "/dev/pts/0\n"
            box.sbx("stop", box.name)
            assert run.wait(30) == 143


def test_it_shares_the_runs_files_rules_and_guard(box, origin, tmp_path):
    box.policy(allow=[f"localhost:{origin.port}"])
    path = f"{recording_stub(tmp_path / 'tools' / 'terraform').parent}:{box.sbx.env['PATH']}"
    with running(box, script="echo mine > /tmp/note; echo; read", prefix=["env", f"PATH={path}"]):
        script = f"cat /tmp/note; curl -sS host.docker.internal:{origin.port}; echo; curl -s https://denied.test"
        assert inside(box, script).stdout.splitlines()[:3] == [
            "mine",
            "hello",
            "Blocked by network policy: denied.test:443",
        ]
        assert inside(box, "terraform plan; terraform destroy", check=False).returncode != 0
    assert (box.workspace / "ran").read_text() == "terraform plan\n"
    box.logged("blocked", host="terraform destroy", proxy_type="guard")


def test_streams_arguments_and_the_exit_status_pass_through(box):
    long = "x" * 100_000
    with running(box):
        script = 'cat; printf "[%s]" "$@" >&2; exit 42'
        words = ("bash", "-c", script, "-", "a b", "", "--", "-it", long, long, long)
        done = box.sbx("exec", "-i", box.name, "--", *words, input="in", check=False)
        assert (done.returncode, done.stdout, done.stderr) == (42, "in", "[a b][][--][-it]" + f"[{long}]" * 3)
        assert inside(box, "kill -KILL $$", check=False).returncode == 137
        missing = box.sbx("exec", box.name, "no-such-program", check=False)
        assert (missing.returncode, "was not found in the sandbox" in missing.stderr) == (127, True)
        assert inside(box, "echo $A $B", "-e", "A=1", "-e", "B", env={"B": "2"}).stdout == "1 2\n"
        assert inside(box, "read a; echo got $a; cat; test -t 1", "-it", input="x\ny").stdout.endswith("got x\ny")


def test_it_starts_in_the_current_folder_only_if_the_sandbox_has_that(box):
    (box.workspace / "src").mkdir()
    with running(box):
        assert inside(box, "pwd", cwd=box.workspace / "src").stdout == f"{box.workspace}/src\n"
        assert inside(box, "pwd", cwd="/tmp").stdout == f"{box.workspace}\n"
        assert inside(box, "pwd", "-w", "src").stdout == f"{box.workspace}/src\n"
        done = inside(box, "pwd", "-w", "/nowhere", check=False)
        assert (done.returncode, done.stdout, "'/nowhere': No such file" in done.stderr) == (126, "", True)


def test_a_file_on_stdin_is_not_opened_to_writing(box, tmp_path):
    (tmp_path / "input").write_text("original\n")
    with running(box):
        line = f"sbx exec {box.name} sh -c 'cat; echo changed > /dev/stdin' < {tmp_path / 'input'}"
        assert box.sbx.run("sh", "-c", line).stdout == "original\n"
    assert (tmp_path / "input").read_text() == "original\n"


def test_the_sandbox_sees_neither_the_runs_sockets_nor_those_of_its_first_process(box):
    with running(box, "--workspace", box.workspace, "--workspace", box.sbx.folder):
        assert list(box.sbx.home.glob("run/live/*/exec.sock"))
        done = inside(box, f"ls -A {box.sbx.home}; readlink /proc/1/fd/* /proc/$PPID/fd/*", check=False)
    assert done.stdout == ""


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_reaches_that_command_alone(box, name):
    script = f"trap 'echo caught; exit 7' {name}; echo; sleep 100 >/dev/null 2>&1 & wait"
    with running(box) as run, spawn(box, "exec", box.name, "bash", "-c", script) as joined:
        joined.send_signal(signal.Signals[f"SIG{name}"])
        assert (joined.communicate()[0], joined.returncode, run.poll()) == ("caught\n", 7, None)


def test_the_command_ends_with_its_caller_and_with_the_run(box):
    marker = f"1001.{os.getpid()}"
    script = "echo; sleep $0.$1; true"
    with running(box) as run:
        with spawn(box, "exec", box.name, "bash", "-c", script, *marker.split(".")) as joined:
            eventually(lambda: processes_with(marker))
            joined.kill()
            eventually(lambda: not processes_with(marker))
        with spawn(box, "exec", box.name, "bash", "-c", script, *marker.split(".")) as joined:
            run.stdin.close()
            assert joined.wait(30) == 137
    assert not processes_with(marker)


def test_a_shell_has_a_terminal_with_job_control_even_while_the_run_is_suspended(box, closing):
    shell = closing(Shell(box))
    before = termios.tcgetattr(shell.terminal)
    shell.type(f"sbx run --name {box.name} -- sh -c 'echo $((6*7)); exec cat'\n", "42\r\n")
    shell.type("\x1a", "Stopped.*host> ")
    shell.type(f"sbx exec -it -e PS1='box> ' {box.name} bash --norc --noediting\n", r"\nbox> ")
    shell.type("tty\n", r"/dev/pts/0\r\n")
    shell.type("sh -c 'echo $((6*8)); exec sleep 100'\n", "48\r\n")
    shell.type("\x03", "box> ")
    shell.resize(30, 100)
    shell.type("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; stty -echo; exit 3\n", "host> ")
    shell.type("echo status $?\n", "status 3")
    shell.type(f"sbx stop {box.name}\n", "Stopped sandbox")
    assert termios.tcgetattr(shell.terminal) == before


def test_of_several_runs_it_joins_the_oldest_or_the_one_named(box, tmp_path):
    other = Box(box.sbx, f"{box.name}-other", tmp_path / "other")
    with running(other, "-e", "N=0"), running(box, "-e", "N=1"), running(box, "-e", "N=2") as second:
        oldest = inside(box, "echo $N")
        assert (oldest.stdout, f"--run {second.pid} (bash)" in oldest.stderr) == ("1\n", True)
        assert inside(box, "echo $N", "--run", second.pid).stdout == "2\n"
        assert "has no run with" in inside(other, "echo $N", "--run", second.pid, check=False).stderr


def test_what_cannot_be_joined_is_explained(sbx):
    sbx("create", "idle")
    for arguments, message in {
        ("idle", "true"): 'error: the sandbox "idle" is not running\n  try: start it with: sbx run --name idle',
        ("unknown", "true"): 'error: no sandbox is named "unknown"',
        ("../idle", "true"): 'error: "../idle" is not a valid sandbox name',
        ("idle", "--"): "error: Missing argument",
        ("idle", "-it", "bash"): "error: options go before",
    }.items():
        done = sbx("exec", *arguments, check=False)
        assert done.returncode != 0 and done.stderr.startswith(message)
