"""A large body that is held to be signed leaves in pieces, and the origin still gets exactly what the client sent."""

import hashlib
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sbx.addons.internals.held_bodies import PIECE_BYTES
from support.aws_origin import KEY_ID, SECRET_KEY, TOKEN, is_verified
from support.boxes import Box, ask
from support.h2_origin import H2Origin
from support.origins import NAMES, TcpOrigin
from support.real_origins import Nginx
from support.waiting import eventually

MIB = 1 << 20
PATH = "/2015-03-31/functions"
# More than the sockets between the daemon and an origin can take in.
BODY = random.Random(1).randbytes(24 * MIB)
# A daemon that holds one such body at a time.
SMALL_LIMITS = """
from sbx.addons import inject
from sbx.cli.main import main
from sbx.credentials.aws import kind

inject.MAX_HELD_BYTES = kind.MAX_BODY_BYTES = 30 << 20
main()
"""


@pytest.fixture
def box(sbx, authority):
    box = Box(sbx, "box")
    box.allow("origin.test", "localhost")
    box.secret("set", "aws", "--host", "origin.test", value=f"{KEY_ID}:{SECRET_KEY}:{TOKEN}")
    sbx.start("--upstream-ca", authority.file, program=[sys.executable, "-c", SMALL_LIMITS])
    yield box
    assert "level=error" not in sbx.output()


@pytest.fixture
def scripted(closing, authority):
    """An origin that calls `answer(sock, reader, length)` after the head of each request."""

    def serve(answer, sock):
        with sock.makefile("rb") as reader:
            while head := list(iter(lambda: reader.readline().strip(), b"")):
                [length] = [int(line.split()[1]) for line in head if line.lower().startswith(b"content-length")]
                answer(sock, reader, length)

    return lambda answer: closing(TcpOrigin(lambda sock: serve(answer, sock), authority.server_context(*NAMES)))


def reply(sock, status, text):
    sock.sendall(f"HTTP/1.1 {status} Whatever\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())


def read_all(sock, reader, length):
    reply(sock, 200, str(len(reader.read(length))))


def signature(box):
    scope = f"{box.env['AWS_ACCESS_KEY_ID']}/20260101/us-east-1/lambda/aws4_request"
    claim = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host;x-amz-date, Signature={'0' * 64}"
    return {"Authorization": claim, "X-Amz-Date": "20260101T000000Z"}


def post(box, connection, body):
    return ask(connection, "POST", PATH, body, **signature(box))


def upload(box, url, body, *flags):
    (file := box.sbx.folder / "body").write_bytes(body)
    login = f"{box.env['AWS_ACCESS_KEY_ID']}:{box.env['AWS_SECRET_ACCESS_KEY']}"
    return box.fetch(url, "--aws-sigv4", "aws:amz:us-east-1:lambda", "-u", login, "--data-binary", f"@{file}", *flags)


def test_the_body_arrives_whole_and_signed(box, tls_origin):
    connection = box.https(tls_origin.port)
    for size in (PIECE_BYTES, PIECE_BYTES + 1, 2 * PIECE_BYTES, 2 * PIECE_BYTES + 1, 40 * PIECE_BYTES - 1):
        # An iterator is sent chunked.
        for body in (BODY[:size], iter([BODY[:1000], BODY[1000:size]])):
            assert post(box, connection, body) == (200, "hello")
            seen = tls_origin.requests.pop()
            assert hashlib.sha256(seen.body).digest() == hashlib.sha256(BODY[:size]).digest()
            assert is_verified("POST", PATH, {k.lower(): v for k, v in seen.headers.items()}, seen.body)
    assert tls_origin.connections == 1


def test_over_http2_it_keeps_to_the_origins_window(box, closing, authority):
    origin = closing(H2Origin(authority))
    assert upload(box, origin.url(PATH), BODY[: 5 * MIB], "--http2") == (200, f"{5 * MIB}\n")
    assert KEY_ID in origin.requests[0]["authorization"]


def test_an_early_refusal_arrives_and_the_next_request_is_not_taken_for_the_rest(box, scripted):
    done = threading.Event()

    def answer(sock, reader, length):
        if length > MIB:
            reply(sock, 413, "too large")
            done.wait(20)
            raise ConnectionAbortedError
        reply(sock, 200, reader.read(length).decode())

    connection = box.https(scripted(answer).port)
    assert post(box, connection, BODY) == (413, "too large")
    assert post(box, connection, b"next") == (200, "next")
    done.set()


def test_an_origin_that_says_yes_at_once_still_gets_it_all(box, scripted):
    digests = []

    def answer(sock, reader, length):
        reply(sock, 202, "yes")
        digests.append(hashlib.sha256(reader.read(length)).digest())

    connection = box.https(scripted(answer).port)
    assert [post(box, connection, body) for body in (BODY, b"next")] == [(202, "yes")] * 2
    eventually(lambda: digests == [hashlib.sha256(body).digest() for body in (BODY, b"next")])


@pytest.mark.parametrize("origin_hangs_up", [False, True])
def test_a_body_counts_until_its_request_ends(box, scripted, origin_hangs_up):
    arrived, go_on = threading.Event(), threading.Event()

    def answer(sock, reader, length):
        is_first = not arrived.is_set()
        arrived.set()
        go_on.wait(20)
        if is_first and origin_hangs_up:
            raise ConnectionAbortedError
        read_all(sock, reader, length)

    port = scripted(answer).port
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, box, box.https(port), BODY)
        assert arrived.wait(20)
        status, text = post(box, box.https(port), BODY)
        go_on.set()
        assert (status, "too many large bodies" in text) == (503, True)
        assert first.result()[0] == (502 if origin_hangs_up else 200)
    assert post(box, box.https(port), BODY) == (200, str(len(BODY)))


def test_a_client_that_leaves_ends_the_upload_and_frees_its_share(box, scripted):
    arrived, go_on = threading.Event(), threading.Event()

    def answer(sock, reader, length):
        arrived.set()
        go_on.wait(20)
        read_all(sock, reader, length)

    leaving = box.https(scripted(answer).port)
    leaving.request("POST", PATH, BODY, signature(box))
    assert arrived.wait(20)
    leaving.close()
    eventually(lambda: post(box, box.https(scripted(read_all).port), BODY)[0] == 200)
    go_on.set()


def test_bodies_that_a_goaway_turned_away_are_sent_again_whole(box, closing, authority, tmp_path):
    origin = closing(Nginx(tmp_path, authority, requests_per_connection=1))
    urls = [origin.url(f"{PATH}/f{number}/code") for number in range(4)]
    for number in range(4):
        (origin.root / f"{PATH[1:]}/f{number}").mkdir(parents=True)
    flags = ("--http2", "--parallel", "-X", "PUT", *urls[1:])
    assert upload(box, urls[0], BODY[: 3 * MIB], *flags)[0] == 201
    assert [file.read_bytes() == BODY[: 3 * MIB] for file in origin.root.rglob("code")] == [True] * 4
