"""The readers of batches, gRPC messages and tokens, given input that is split, mutated or too large."""

import json
import random

import pytest

from sbx.apis.batches import MAX_BATCH_BYTES, MAX_REQUESTS
from sbx.apis.family import Setup
from sbx.apis.gcloud.family import FAMILY
from sbx.credentials.cloud_token_kind import CloudTokenKind
from sbx.policy.errors import SbxError
from support.cloud_calls import MULTIPART, json_batch, multipart, refusing_rule, request

GOOGLE, ARM = "POST storage.googleapis.com/batch/storage/v1", "POST management.azure.com/batch"
READ, DELETION = "GET /storage/v1/b/b HTTP/1.1", "DELETE /storage/v1/b/b HTTP/1.1"
PIECES = [b"\r", b"\n", b"\r\n", b"--cut", b"--", b" ", b"\0", b"\xff", b'"', b"{", b"[", b":", b";", b"/", b"%"]


def mutants(data, count=600):
    """`data` cut short at every byte, and then changed at random."""
    yield from (data[:end] for end in range(len(data)))
    chance = random.Random(16)
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(changed))
            changed[start : start + chance.choice([0, 1, 5])] = chance.choice([*PIECES, b"", chance.randbytes(1)])
        yield bytes(changed)


@pytest.mark.parametrize(
    ("line", "content_type", "body", "deletion"),
    [
        (GOOGLE, MULTIPART, multipart(READ, DELETION, READ), f"\r\n\r\n{DELETION}\r\n"),
        (
            "POST a.table.core.windows.net/$batch",
            "multipart/mixed; boundary=outer",
            f"--outer\r\nContent-Type: {MULTIPART}\r\n\r\n{multipart('DELETE /t(1) HTTP/1.1')}--outer--",
            "\r\n\r\nDELETE /t(1) HTTP/1.1\r\n",
        ),
        (
            ARM,
            "application/json",
            json_batch({"httpMethod": "GET", "url": "/a"}, {"httpMethod": "DELETE", "url": "/subscriptions/s/x/y"}),
            '"httpMethod": "DELETE"',
        ),
    ],
    ids=["multipart", "change set", "json"],
)
def test_a_damaged_batch_that_still_holds_its_deletion_is_refused(line, content_type, body, deletion):
    assert refusing_rule(request(line, body, content_type=content_type)) in ("gcloud_storage_delete", "az_delete")
    for mutant in mutants(body.encode()):
        rule = refusing_rule(request(line, mutant, content_type=content_type))
        # With a delimiter broken, the deletion is only the body of the request before it.
        assert rule or deletion.encode() not in mutant or mutant.count(b"--cut") < body.count("--cut"), mutant


def test_a_batch_may_be_as_large_as_the_limits_say():
    assert refusing_rule(request(GOOGLE, multipart(*[READ] * MAX_REQUESTS), content_type=MULTIPART)) is None
    assert refusing_rule(request(ARM, json_batch(*[{"url": "/a"}] * MAX_REQUESTS))) is None


@pytest.mark.parametrize(
    ("line", "body", "headers"),
    [
        (GOOGLE, multipart(*[READ] * (MAX_REQUESTS + 1)), {}),
        (GOOGLE, multipart(f"{READ}\r\n\r\n{'x' * MAX_BATCH_BYTES}"), {}),
        (GOOGLE, multipart(READ), {"content_encoding": "gzip"}),
        (GOOGLE, multipart(READ), {"content_type": f"{MULTIPART}; boundary=other"}),
        (GOOGLE, multipart(READ), {"content_type": "text/plain"}),
        (GOOGLE, multipart(READ) + DELETION, {}),
        (GOOGLE, "--cut\r\n" + "Content-Type: message/rfc822\r\n\r\n" * 5000, {}),
        (GOOGLE, '--cut\r\nContent-Type: multipart/mixed; a="' + ";" * 1_000_000, {}),
        (GOOGLE, multipart(READ).replace("http\r\n", "http\r\nContent-Transfer-Encoding: base64\r\n"), {}),
        (ARM, json_batch(*[{"url": "/a"}] * (MAX_REQUESTS + 1)), {"content_type": "application/json"}),
        (ARM, "[" * 100_000, {"content_type": "application/json"}),
    ],
    ids=range(11),
)
def test_a_batch_past_a_limit_is_refused(line, body, headers):
    assert refusing_rule(request(line, body, **{"content_type": MULTIPART, **headers})) == "api-unreadable"


def test_a_damaged_grpc_message_is_still_a_deletion_and_names_nothing_that_it_does_not_hold():
    def resource(body):
        one = request("POST pubsub.googleapis.com/google.pubsub.v1.Publisher/DeleteTopic", body)
        assert refusing_rule(one) == "gcloud_delete"
        return dict(FAMILY.recognise(one, Setup(False, bool)).parts[0].target)["resource"]

    body = b"\0\0\0\0\x15\n\x13projects/p/topics/t"
    assert resource(body) == "projects/p/topics/t"
    for mutant in mutants(body):
        assert (name := resource(mutant)) == "?" or mutant.endswith(name.encode())


@pytest.mark.parametrize(
    "document",
    [
        {"credential": {"access_token": "real-token", "token_expiry": "2096-10-02T07:06:40Z"}},
        {"accessToken": "real-token", "expiresOn": "2096-10-02 09:06:40.000000", "expires_on": 4000000000},
    ],
)
def test_a_damaged_token_gives_an_error_that_does_not_quote_it(document):
    text, errors = json.dumps(document, indent=2), []
    assert CloudTokenKind().token_in(text) == ("real-token", 4_000_000_000)
    for mutant in mutants(text.encode()):
        try:
            assert isinstance(CloudTokenKind().token_in(mutant.decode(errors="replace"))[0], str)
        except SbxError as error:
            errors.append(str(error))
    assert errors and "real-token" not in "".join(errors)
