"""A fault in our own code refuses the request. So does a user's own mitmdump with the addons loaded."""

import re
import socket
import subprocess
import sys

import pytest

from support.programs import BIN
from support.waiting import eventually
from support.wire import client_hello, read_to_end, tunnel

SABOTAGE = """
import importlib, sys
module, owner, name = sys.argv.pop(1).rsplit(".", 2)
def broken(*_, **__):
    raise RuntimeError("quotes-a-secret")
setattr(getattr(importlib.import_module(module), owner), name, broken)
from sbx.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("broken", "logged"),
    [
        ("sbx.policy.network.view.NetworkView._connect", True),
        ("sbx.egress.gate.EgressGate.check_addresses", True),
        ("sbx.addons.dial_judged.DialJudgedAddress.server_connect", False),
        ("sbx.addons.internals.root_layer.RootLayer.handle_event", False),
    ],
)
def test_a_hook_that_raises_refuses(sbx, origin, broken, logged):
    sbx.write_policy(allow=["localhost"])
    sbx.start("--no-fast-path", program=[sys.executable, "-c", SABOTAGE, broken])
    for flags in ((), ("--proxytunnel",)):
        assert sbx.curl("-f", "-m", "10", *flags, origin.url(host="localhost")).returncode != 0
    assert origin.requests == []
    if logged:
        assert sbx.logged("blocked", rule="internal-error", reason="could not decide: RuntimeError", count=2)
    assert 'event="internal error" error=RuntimeError frames=' in sbx.output()
    assert re.search(r"\.py:\d+ in \S+ \| <string>:5 in broken", sbx.output())
    assert "quotes-a-secret" not in sbx.output()


def test_an_error_on_the_first_bytes_closes_the_tunnel(sbx, path_flags, tls_origin):
    sbx.write_policy(allow=["localhost"])
    script = SABOTAGE.replace(
        "getattr(importlib.import_module(module), owner)", "importlib.import_module(module + '.' + owner)"
    )
    sbx.start(*path_flags, program=[sys.executable, "-c", script, "sbx.egress.routing.require_agreement"])
    sock = tunnel(sbx, f"localhost:{tls_origin.port}")
    sock.sendall(client_hello("localhost"))
    assert read_to_end(sock) == b""
    assert sbx.logged("blocked", rule="internal-error")


@pytest.mark.parametrize("options", [(), ("--ignore-hosts", ".*"), ("--allow-hosts", "nothing"), ("--tcp-hosts", ".*")])
def test_the_addons_enforce_inside_mitmdump(sbx, origin, tls_origin, authority, options):
    sbx.write_policy(allow=["localhost"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        sbx.port = free.getsockname()[1]
    script = sbx("daemon", "script").stdout.strip()
    command = [BIN / "mitmdump", "--listen-host", "127.0.0.1", "-p", str(sbx.port), "-s", script, *options]
    sbx.daemon = subprocess.Popen(command, env=sbx.env, stdout=subprocess.DEVNULL)
    eventually(lambda: sbx.curl(origin.url(host="localhost")).stdout == "hello", 60)
    assert sbx.curl("--cacert", authority.file, tls_origin.url(host="localhost")).stdout == "hello"
    assert "Blocked by network policy" in sbx.curl(origin.url(host="other.test")).stdout
    assert "403" in sbx.curl(tls_origin.url(host="other.test")).stderr
    sbx("policy", "deny", "network", "localhost", "--method", "POST")
    decrypted = ("--cacert", sbx.json("env")["SSL_CERT_FILE"], tls_origin.url(host="localhost"))
    assert "Blocked by network policy" in sbx.curl("-d", "x", *decrypted).stdout
    assert "Certificate verify failed" in sbx.curl(*decrypted).stdout
    sbx.stop()
    assert {row["proxy_type"] for row in sbx.rows("allowed")} == {"forward", "forward-bypass"}
    assert len(sbx.rows("blocked")) == 3
    assert len(tls_origin.requests) == 1


@pytest.mark.parametrize("host", ["daemon", "mitmdump"])
def test_roots_that_cannot_be_read_stop_the_proxy_from_starting(sbx, tmp_path, host):
    sbx.write_policy(allow=["localhost"])
    junk = tmp_path / "junk.pem"
    junk.write_text("junk")
    script = sbx("daemon", "script").stdout.strip()
    mitmdump = [BIN / "mitmdump", "--listen-host", "127.0.0.1", "-p", "0", "-s", script]
    daemon = [BIN / "sbx", "daemon", "start", "--listen", "127.0.0.1:0"]
    own = {**sbx.env, "SSL_CERT_FILE": str(junk)}
    done = subprocess.run(daemon if host == "daemon" else mitmdump, env=own, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "junk.pem holds no certificate" in done.stderr + done.stdout
    assert "listening" not in done.stdout
