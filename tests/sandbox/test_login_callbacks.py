"""A browser login that begins in a sandbox. The tests play the browser that the provider sends back."""

import json
import socket
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.proxy.sandbox_services.login_callbacks import MAX_LOGINS, Callback
from support.live_runs import UNPRIVILEGED, free_port, is_closed, ordinary_user, running
from support.runs import Box
from support.waiting import eventually

# It notes each request, and tries to send the browser on to a denied host.
PROGRAM = """
import json, subprocess, sys, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with open("requests", "a") as file:
            print(json.dumps([self.command, self.path, body, dict(self.headers)]), file=file)
        self.send_response(400 if "wrong" in self.path else 302)
        self.send_header("Location", "https://denied.test/" if self.path == "/done" else "/done")
        self.end_headers()
        self.wfile.write(b"<script>")
    do_POST = do_GET
threading.Thread(target=HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever, daemon=True).start()
opened = subprocess.run(["xdg-open", sys.argv[2]], capture_output=True, text=True)
open("opened", "w").write(f"{opened.returncode} {opened.stderr}")
print(flush=True)
sys.stdin.read()
"""


def login_url(port, state="s1", host="docs.test"):
    fields = {"redirect_uri": f"http://localhost:{port}/back", **({"state": state} if state else {})}
    return f"https://{host}/authorize?{urlencode(fields)}"


@contextmanager
def logging_in(box, port, *options, prefix=(), **how):
    if not prefix:
        box.policy(allow=["docs.test", "localhost:443"])
    (box.workspace / "login.py").write_text(PROGRAM)
    script = f"exec {sys.executable} login.py {port} '{login_url(port, **how)}'"
    with running(box, *options, script=script, prefix=prefix):
        yield (box.workspace / "opened").read_text()


def visit(port, target, body=None, address="127.0.0.1"):
    connection = HTTPConnection(address, port, timeout=30)
    connection.request("POST" if body else "GET", target, body, {"Cookie": "private", "Authorization": "private"})
    with connection.getresponse() as response:
        return response.status, response.getheader("Location"), response.read().decode()


def requests(box):
    file = box.workspace / "requests"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_the_callback_arrives_once_without_cookies_and_the_browser_gets_nothing_of_the_sandboxs(box, address):
    port = free_port()
    with logging_in(box, port) as opened:
        assert opened == "0 " and is_closed(port, "127.0.0.2")
        page = f"sbx: the sandbox {box.name} has the login's answer. Go back to its terminal.\n"
        assert visit(port, "/back?code=the-code&state=s1", address=address) == (200, None, page)
        eventually(lambda: is_closed(port))
    assert [one[:2] for one in requests(box)] == [["GET", "/back?code=the-code&state=s1"], ["GET", "/done"]]
    assert requests(box)[0][3]["Host"] == f"localhost:{port}" and "private" not in str(requests(box))
    assert "the-code" not in box.sbx.output() + str(box.sbx.events())


def test_other_requests_stay_outside_and_a_refused_answer_can_be_tried_again(box):
    port = free_port()
    with logging_in(box, port):
        for target in ("/", "/back", "/back?code=c", "/back?code=c&state=s2", "/other?code=c&state=s1"):
            assert visit(port, target)[0] == 404
        for text in (b"SSH-2.0\r\n\r\n", b"POST /back?state=s1 HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", port), timeout=30) as sock:
                sock.sendall(text)
                assert sock.recv(12) == b"HTTP/1.1 404"
        assert requests(box) == []
        assert "refused the login" in visit(port, "/back?code=wrong&state=s1")[2]
        assert visit(port, "/back", "code=c&state=s1")[0] == 200
    assert requests(box)[1][:3] == ["POST", "/back", "code=c&state=s1"]


def test_sandboxes_share_a_port_and_each_gets_its_own_answer(box, tmp_path):
    other, port = Box(box.sbx, f"{box.name}-other", tmp_path / "other"), free_port()
    with logging_in(box, port), logging_in(other, port, state=None):
        assert visit(port, "/back?code=first&state=s1")[0] == 200
        assert visit(port, "/back?code=second")[0] == 200
    assert (requests(box)[0][1], requests(other)[0][1]) == ("/back?code=first&state=s1", "/back?code=second")


def test_an_answer_that_two_sandboxes_claim_goes_to_neither(box, tmp_path):
    other, port = Box(box.sbx, f"{box.name}-other", tmp_path / "other"), free_port()
    with logging_in(box, port), logging_in(other, port):
        assert visit(port, "/back?code=c&state=s1")[0] == 404
    assert requests(box) == requests(other) == []
    eventually(lambda: is_closed(port))


def test_a_refused_url_opens_no_port(box):
    port = free_port()
    with logging_in(box, port, host="denied.test") as opened:
        assert opened.startswith("4 Blocked") and is_closed(port)


def test_a_taken_port_is_named_unless_it_is_published(box):
    with socket.create_server(("127.0.0.1", 0)) as taken, logging_in(box, port := taken.getsockname()[1]) as opened:
        assert opened.startswith("0 warning: ") and f"port {port}: Address already in use" in opened
    with logging_in(box, port, "--publish", port) as opened:
        assert opened == "0 " and visit(port, "/any")[:2] == (302, "/done")


def test_a_run_holds_only_a_few_ports_and_a_missing_listener_is_explained(box):
    box.policy(allow=["docs.test", "localhost:443"])
    ports = [free_port() for _ in range(MAX_LOGINS + 1)]
    with running(box, script="".join(f"xdg-open '{login_url(port)}'; " for port in ports) + "echo; read"):
        eventually(lambda: list(map(is_closed, ports)) == [True] + [False] * MAX_LOGINS)
        assert f"nothing listens on port {ports[1]}" in visit(ports[1], "/back?state=s1")[2]


@pytest.mark.daemon
def test_an_ordinary_user_with_no_browser_can_open_the_url_by_hand(tmp_path, closing):
    with (
        ordinary_user(tmp_path / "user", closing, BROWSER="false") as (box, machine),
        logging_in(box, 1455, prefix=machine.prefix(UNPRIVILEGED)) as opened,
        machine.network(),
    ):
        assert "browser exited with status 1" in opened
        assert visit(1455, "/back?code=c&state=s1")[0] == 200


@pytest.mark.parametrize(
    ("query", "callback"),
    [
        ("redirect_uri=http%3A%2F%2F127.0.0.1%3A4000%2Fa&state=x#y", ("127.0.0.1:4000", 4000, "/a", "x")),
        ("callback_url=HTTP://LocalHost:8484", ("localhost:8484", 8484, "/", None)),
        ("next=http://[::1]:2000/a&redirect_uri=http://[::1]:3000/b?c", ("[::1]:3000", 3000, "/b", None)),
        *((f"redirect_uri=http://{place}/", None) for place in ("localhost", "localhost:631", "localhost:65536")),
        *((f"redirect_uri=http://{place}/", None) for place in ("0.0.0.0:4000", "localhost:4000@docs.test")),
    ],
)
def test_which_urls_name_a_callback(query, callback):
    assert Callback.named_in(f"https://docs.test/?{query}") == callback


@given(st.text("0123456789:/%?&=#٣[]", max_size=16))
def test_any_url_names_an_unprivileged_port_or_none(ending):
    callback = Callback.named_in(f"https://docs.test/?redirect_uri=http://localhost:{ending}")
    assert callback is None or 1024 <= callback.port <= 65535
