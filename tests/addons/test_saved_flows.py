"""What a user's own mitmdump prints and saves can be read back, and holds placeholders and no secret."""

import json
import socket
import subprocess
import threading

import pytest
from mitmproxy.io import read_flows_from_paths

from support.boxes import Box
from support.origins import HttpOrigin
from support.programs import BIN, Process
from support.waiting import eventually

REAL = "real-key-4f9a1c77"
AWS_KEYS = KEY_ID, _, TOKEN = "AKIAREALKEYID", "real-secret-key", "real-session-token"
SCOPE = "SBXPROXYMANAGEDKEYID/20300101/us-east-1/{}/aws4_request"
SIGNED = (
    *("-H", f"Authorization: AWS4-HMAC-SHA256 Credential={SCOPE.format('sts')}, SignedHeaders=host, Signature=00"),
    *("-H", "X-Amz-Date: 20300101T000000Z"),
)
PRESIGNED = f"?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Date=20300101T000000Z&X-Amz-Credential={SCOPE.format('s3')}"


@pytest.fixture
def origin(closing, authority):
    """An origin that repeats the key in every way that it can, and never answers `/hang`."""
    origin, finished = closing(HttpOrigin(authority.server_context("localhost"))), threading.Event()
    origin.routes = {
        "/echo": lambda handler: handler.wfile.write(
            f"HTTP/1.1 401 {REAL}\r\nX-Echo: {REAL}\r\nContent-Length: {len(REAL)}\r\n\r\n{REAL}".encode()
        ),
        "/garbled": lambda handler: handler.wfile.write(f"{REAL}\r\n\r\n".encode()),
        "/hang": lambda handler: finished.wait(120),
    }
    yield origin
    finished.set()


def test_flows_are_saved_with_placeholders(sbx, origin, authority, closing):
    unverifiable = closing(HttpOrigin(authority.server_context("other.test")))
    with socket.create_server(("127.0.0.1", 0)) as free:
        sbx.port = free.getsockname()[1]
    box = Box(sbx, "box")
    box.allow("localhost")
    box.secret("set", "aws", "--host", "localhost", value=":".join(AWS_KEYS))
    key = box.key_for("localhost", value=REAL)
    login = box.env["HTTPS_PROXY"].partition("@")[0]
    box.env.update(dict.fromkeys(("https_proxy", "http_proxy"), f"{login}@127.0.0.1:{sbx.port}"))
    flows, har, printed = (sbx.folder / name for name in ("flows", "flows.har", "printed"))
    script = sbx("daemon", "script").stdout.strip()
    command = [BIN / "mitmdump", "--listen-host", "127.0.0.1", "-p", str(sbx.port), "-s", script, "-w", flows]
    with printed.open("w") as output:
        sbx.daemon = subprocess.Popen(
            [*command, "--set", f"hardump={har}", "--flow-detail", "4"],
            env={**sbx.env, "SSL_CERT_FILE": str(authority.file)},
            stdout=output,
            stderr=output,
        )

    def status(path, *options, port=origin.port):
        return box.fetch(f"https://localhost:{port}{path}", "-H", f"X-Key: {key}", *options)[0]

    eventually(lambda: status("/injected") == 200, 60)
    assert status("/streamed", "--http1.1", "-d", "body", "-u", f"me:{key}") == 200
    assert status("/held", "-d", "Action=GetCallerIdentity", *SIGNED) == 200
    assert status(f"/presigned{PRESIGNED}") == 200
    assert status("/echo") == 401
    assert status("/garbled") == 502
    assert status("/unreachable", port=unverifiable.port) == 502
    assert status("/unsignable", "-H", "Authorization: AWS SBXPROXYMANAGEDKEYID:00") == 403
    assert box.fetch(f"http://other.test:{origin.port}/refused")[0] == 403
    assert "403" in box.curl(origin.url(host="other.test")).stderr
    hanging = ["curl", "-s", "-H", f"X-Key: {key}", *SIGNED, origin.url("/hang", "localhost")]
    with Process(hanging, env={**sbx.env, **box.env}, stdout=subprocess.DEVNULL):
        eventually(lambda: origin.requests[-1].target == "/hang")
        sbx.stop()

    seen = {request.target.partition("?")[0]: request for request in origin.requests}
    assert {request.headers["X-Key"] for request in origin.requests} == {REAL}
    assert seen["/held"].headers["X-Amz-Security-Token"] == seen["/hang"].headers["X-Amz-Security-Token"] == TOKEN
    assert TOKEN in seen["/presigned"].target

    read_back = sbx.run(BIN / "mitmdump", "-nr", flows, "--flow-detail", "4").stdout
    saved = {flow.request.path.partition("?")[0]: flow for flow in read_flows_from_paths([flows])}
    assert set(saved) == {*seen, "/unreachable", "/unsignable", "/refused", ""}
    # A flow is saved when it fails, and not kept until mitmdump ends.
    assert list(saved).index("/unreachable") < list(saved).index("/unsignable")
    # The empty path is that of the refused CONNECT.
    assert [saved.pop(path).response.status_code for path in ("/refused", "")] == [403, 403]
    assert {flow.request.headers["X-Key"] for flow in saved.values()} == {key}
    assert saved["/held"].request.content == b"Action=GetCallerIdentity"
    assert saved["/presigned"].request.path == f"/presigned{PRESIGNED}"
    assert any(entry["request"]["url"].endswith("/refused") for entry in json.loads(har.read_text())["log"]["entries"])

    basic_login = seen["/streamed"].headers["Authorization"].split()[1]
    proxy_login = box._login()["Proxy-Authorization"].split()[1]
    for text in (flows.read_text("latin-1"), har.read_text(), printed.read_text(), read_back):
        assert key in text
        assert [secret for secret in (REAL, *AWS_KEYS, basic_login, proxy_login) if secret in text] == []
        assert "Addon error" not in text
        assert "internal error" not in text
