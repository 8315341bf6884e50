"""`--drain` and `--health`."""

import signal
import threading
from contextlib import closing as closed_after
from http.client import HTTPConnection, HTTPSConnection

import pytest

from support.origins import TcpOrigin, echo
from support.pods import project
from support.teams import Admin, Collector, is_open, open_tunnel, policy_toml
from support.waiting import eventually


def health(sbx, path="/readyz", method="GET"):
    with closed_after(HTTPConnection(sbx.listeners["health"][0], timeout=30)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def is_listening(sbx):
    try:
        sbx.connect().close()
    except ConnectionError:
        return False
    return True


def test_a_download_finishes_after_the_signal_and_its_decision_is_exported(
    sbx, path_flags, tls_origin, authority, closing
):
    go_on, collector = threading.Event(), closing(Collector())

    def download(handler):
        handler.reply(b"first ", **{"Content-Length": 12})
        go_on.wait(60)
        handler.wfile.write(b"second")

    tls_origin.routes["/big"] = download
    sbx.write_policy(allow=["origin.test", "localhost"])
    # The collector is down until the daemon has only its export left to do.
    collector.status = 503
    sbx.start("--drain", "2m", *path_flags, env=collector.env)
    client = HTTPSConnection("127.0.0.1", sbx.port, timeout=60, context=authority.client_context())
    client.set_tunnel("origin.test", tls_origin.port)
    client.request("GET", "/big")
    response = client.getresponse()

    sbx.daemon.terminate()
    eventually(lambda: not is_listening(sbx))
    assert sbx.json("daemon", "status")["draining"] is True
    go_on.set()
    assert response.read() == b"first second"
    client.close()
    eventually(lambda: not (sbx.home / "run" / "control.sock").exists())
    collector.status = 200
    assert sbx.daemon.wait(60) == 0
    assert [record["sbx.resource"] for record in collector.unique()] == [f"origin.test:{tls_origin.port}"]
    assert "are cut" not in sbx.output()


@pytest.mark.parametrize(("time", "signals"), [("1s", 1), ("1h", 2)], ids=["time is up", "second signal"])
def test_a_connection_that_stays_open_is_cut_and_reported(sbx, closing, time, signals):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start("--drain", time)
    with open_tunnel(sbx, f"origin.test:{closing(TcpOrigin(echo)).port}") as tunnel:
        for _ in range(signals):
            sbx.daemon.send_signal(signal.SIGTERM)
            eventually(lambda: "draining" in sbx.output())
        assert sbx.daemon.wait(30) == 0
        assert not is_open(tunnel)
    assert 'are cut" connections=1' in sbx.output()


def test_a_deny_still_closes_a_connection_during_a_drain(sbx, closing):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start("--drain", "1h")
    with open_tunnel(sbx, f"origin.test:{closing(TcpOrigin(echo)).port}") as tunnel:
        sbx.daemon.terminate()
        eventually(lambda: not is_listening(sbx))
        assert is_open(tunnel)
        sbx.write_policy(deny=["origin.test"])
        eventually(lambda: not is_open(tunnel))
    assert sbx.daemon.wait(30) == 0


def test_a_daemon_is_ready_only_with_a_usable_policy_ca_and_secrets(sbx, tmp_path):
    admin, mount = Admin(tmp_path), tmp_path / "mount"
    project(sbx.home / "ca", {"ca.pem": "not a certificate", "ca-key.pem": ""})
    project(sbx.home / "mounted-secrets", {"secrets.toml": "[[secrets]]\n"})
    sbx.start("--health", "0", "--drain", "1h")
    assert health(sbx) == (503, "not ready: no policy\n")
    assert (health(sbx, "/healthz?verbose"), health(sbx, "/healthz", "HEAD")) == ((200, "ok\n"), (200, ""))
    assert health(sbx, "/metrics")[0] == 404

    project(sbx.home / "org", {"enrolment.toml": f'url = "file://{mount}/bundle"\nkeys = ["{admin.key}"]\n'})
    eventually(lambda: health(sbx) == (503, "not ready: governance-unresolved\n"))
    admin.publish(policy_toml(allow=["origin.test"]), poll=3600)
    project(mount, {"bundle": admin.bundle.read_bytes()})
    eventually(lambda: health(sbx) == (503, "not ready: the secrets cannot be loaded\n"), 30)
    project(sbx.home / "mounted-secrets", {})
    assert health(sbx) == (503, "not ready: the CA cannot be loaded\n")
    (sbx.home / "ca").rename(tmp_path / "aside")
    assert health(sbx) == (200, "ok\n")

    # A bundle that is refused leaves the last good one in force.
    project(mount, {"bundle": b"damaged"})
    eventually(lambda: sbx.json("org", "status")["last_synced_status"] == "failed")
    assert health(sbx) == (200, "ok\n")

    sbx.daemon.terminate()
    eventually(lambda: health(sbx) == (503, "not ready: draining\n"))
    assert health(sbx, "/healthz")[0] == 200


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--drain", "soon"], "length of time"),
        (["--health", "web"], "not an address"),
        (["-d", "--log-stdout"], "foreground"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(sbx, arguments, cause):
    done = sbx("daemon", "start", *arguments, check=False)
    assert done.returncode and cause in done.stderr
