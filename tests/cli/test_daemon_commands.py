"""`sbx daemon start`, `stop` and `status`."""

import socket
import stat

import pytest

from support.wire import connect


def test_a_background_daemon_starts_reports_and_stops(sbx, origin):
    assert sbx.json("daemon", "status", check=False)["running"] is False
    try:
        started = sbx(
            "daemon",
            "start",
            "-d",
            "--listen",
            "127.0.0.1:0",
            "--policy",
            "deny-all",
            "--resolver",
            sbx.resolver.address,
        )
        status = sbx.json("daemon", "status")
        assert f"export HTTPS_PROXY=http://{status['listen']}" in started.stdout
        assert sbx.json("env")["HTTPS_PROXY"] == f"http://{status['listen']}"
        assert "Blocked" in sbx.curl(origin.url(), proxy=status["listen"]).stdout
        again = sbx("daemon", "start", "-d", check=False)
        assert (again.returncode, again.stderr.splitlines()[0]) == (1, "error: the daemon is already running")
    finally:
        assert sbx("daemon", "stop").stdout == "Stopped the daemon.\n"
    assert len(sbx.rows("blocked")) == 1
    assert sbx("daemon", "status", check=False).returncode == 1
    for path in (sbx.home, *sbx.home.rglob("*")):
        assert not path.is_dir() or stat.S_IMODE(path.stat().st_mode) == 0o700, path


def test_nothing_is_lost_on_sigterm(sbx, path_flags):
    sbx.start(*path_flags)
    for _ in range(100):
        assert connect(sbx, "other.test:443")[1] == 403
    daemon = sbx.daemon
    sbx.stop()
    assert daemon.returncode == 0
    assert [row["count"] for row in sbx.rows("blocked")] == [100]


@pytest.mark.parametrize("detach", [(), ("-d",)])
def test_a_port_in_use_is_a_clear_error(sbx, detach):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = sbx("daemon", "start", *detach, "--listen", taken.getsockname()[1], check=False)
    assert done.returncode == 1
    assert "Address already in use\n  try: choose another address with --listen" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ("--listen", "nonsense"),
        ("--listen", "127.0.0.1:99999"),
        ("--upstream-proxy", "socks5://me:hush@proxy.test:1"),
        ("--upstream-ca", __file__),
    ],
)
def test_bad_options_are_clear_errors(sbx, flags):
    done = sbx("daemon", "start", "--listen", "127.0.0.1:0", *flags, check=False)
    assert done.returncode == 1
    assert "error: " in done.stderr
    assert "hush" not in done.stderr


def test_the_global_verbose_flag_reaches_a_daemon_that_is_started(sbx):
    sbx("--verbose", "daemon", "start", "-d", "--policy", "deny-all", "--listen", "127.0.0.1:0")
    try:
        sbx.curl("http://localhost:1/", proxy=f"http://{sbx.json('daemon', 'status')['listen']}")
    finally:
        sbx("daemon", "stop")
    assert any("event=decided" in file.read_text() for file in sbx.home.glob("daemon*") if file.is_file())
