"""Streams, signals, the terminal and the exit status of `sbx run`, and what it leaves behind."""

import os
import signal
import termios
from pathlib import Path

import pytest

from support.live_runs import Shell, processes_with
from support.waiting import eventually


@pytest.fixture
def shell(box, closing):
    return closing(Shell(box))


def test_streams_arguments_and_the_exit_status_pass_through(box):
    done = box.run(
        "bash", "-c", 'cat; printf "[%s]" "$@" >&2; exit 42', "-", "a b", "", "--name", input="in", check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (42, "in", "[a b][][--name]")
    assert box("kill -KILL $$", check=False).returncode == 137
    done = box("yes | head -1; ls /proc/$$/fd; true")
    assert (done.stdout.split(), done.stderr) == (["y", "0", "1", "2"], "")


def test_a_closed_stream_is_not_filled_with_one_of_the_launchers_files(box):
    script = "sbx run --audit -- readlink /proc/self/fd/0 <&-"
    assert box.sbx.run("sh", "-c", script, cwd=box.workspace).stdout == "/dev/null\n"


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), ("/etc/hosts", 126)])
def test_a_command_that_cannot_start_is_explained(box, command, status):
    done = box.run("--", command, check=False)
    assert (done.returncode, done.stderr.startswith(f"error: '{command}' ")) == (status, True)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_a_signal_reaches_the_command(box, name):
    with box.start(f"trap 'echo caught; exit 7' {name}; echo; sleep 100 & wait") as process:
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert (process.communicate()[0], process.returncode) == ("caught\n", 7)


@pytest.mark.parametrize("killed", [False, True], ids=["exit", "kill"])
def test_nothing_is_left_behind(box, killed):
    marker, mounts = f"1000.{os.getpid()}", Path("/proc/self/mountinfo").read_text()
    script = f"setsid sleep {marker} & echo; echo $SANDBOX_NAME; read"
    with box.start(script, "--audit", named=False) as process:
        name = process.stdout.readline().strip()
        assert name in box.sbx("ls").stdout
        assert processes_with(marker)
        process.kill() if killed else process.stdin.write("\n")
        process.stdout.read()
    eventually(lambda: not processes_with(marker))
    eventually(lambda: name not in box.sbx.json("daemon", "status")["runs"])
    assert name not in box.sbx("ls").stdout
    assert Path("/proc/self/mountinfo").read_text() == mounts
    assert list((box.sbx.home / "run" / "stage").iterdir()) == []


def test_the_daemon_keeps_no_descriptor_of_a_sandbox_that_has_ended(lone_box):
    sbx = lone_box.sbx.start()

    def sockets():
        return sum(path.is_socket() for path in Path(f"/proc/{sbx.daemon.pid}/fd").iterdir())

    before = sockets()
    lone_box("curl -s https://denied.test; getent hosts denied.test; xdg-open x; exec 3<>/dev/tcp/127.0.0.1/53")
    eventually(lambda: sockets() == before)


def test_a_shell_inside_has_job_control_and_follows_the_window(box, shell):
    before = termios.tcgetattr(shell.terminal)
    shell.type(f"sbx run --name {box.name} -e PS1='box> ' -- bash --norc --noediting\n", r"\nbox> ")
    shell.type("sh -c 'echo $((6*7)); exec sed s/a/b/g'\n", "42\r\n")
    shell.type("\x1a", "Stopped.*box> ")
    shell.type("fg\n", "s/a/b/g'\r\n")
    # bash names the job before it hands over the terminal, so only an answer shows that the job has it.
    shell.type("aaa\n", "bbb")
    shell.type("\x03", "box> ")
    shell.type("echo status $?\n", "status 130")
    shell.resize(30, 100)
    shell.type("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; stty -echo; exit 3\n", "host> ")
    shell.type("echo status $?\n", "status 3")
    assert termios.tcgetattr(shell.terminal) == before


def test_the_whole_sandbox_is_a_job_of_the_users_shell(box, shell):
    shell.type(f"sbx run --name {box.name} -- sh -c 'echo $((6*7)); exec sed s/a/b/g'\n", "42\r\n")
    shell.type("\x1a", "Stopped.*host> ")
    shell.type("fg\n", "s/a/b/g'\r\n")
    shell.type("aaa\n", "bbb")
    shell.type("\x03", "host> ")
    shell.type("echo status $?\n", "status 130")


def test_in_a_pipeline_only_the_terminals_streams_are_terminals(box, shell):
    script = "for n in 0 1 2; do test -t $n && echo -n y || echo -n n; done; echo; read line; echo got $line"
    shell.type(f"sbx run --name {box.name} -- bash -c '{script}' | cat\n", "yny")
    shell.type("keys\n", "got keys.*host> ")


@pytest.mark.parametrize("caller", ["{}", "bash -c '{}'", "bash -c '{}' </dev/null"])
def test_ctrl_c_ends_the_loop_or_script_around_a_run(box, shell, caller):
    (box.workspace / "wait").write_text("echo waiting; exec sleep 100")
    loop = "for n in 1 2; do sbx run --audit -- sh wait; touch went-on; done"
    shell.type(caller.format(loop) + "\n", "waiting")
    shell.type("\x03", "host> ")
    shell.type("echo status $?\n", "status 130")
    assert not (box.workspace / "went-on").exists()
    assert "-once-" not in box.sbx("ls").stdout


def test_a_sandbox_cannot_interrupt_its_caller_unasked(box, shell):
    (box.workspace / "stop").write_text("kill -INT $$")
    shell.type(f"bash -c 'sbx run --name {box.name} -- sh stop; echo status $?'\n", "status 130")
