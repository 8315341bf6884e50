"""Secrets for programs in `sbx run` that ignore the proxy variables."""

import socket
from pathlib import Path

import pytest

from support.aws_origin import KEY_ID, SECRET_KEY, TOKEN, is_verified
from support.clients import FETCHERS, fetcher
from support.namespaces import need
from support.origins import NAMES, HttpOrigin, TcpOrigin

KEY = "real-key-77c1e0"
CURL = """curl -sS --noproxy '*' -H "Authorization: Bearer $API_KEY" """
AWS_SDK = Path(__file__).parents[2] / ".venv-programs" / "aws-sdk" / "node_modules"


@pytest.fixture
def box(box):
    """A sandbox with a secret for origin.test alone."""
    box.policy(allow=["origin.test", "other.test", "localhost"])
    box.sbx("create", box.name)
    box.sbx("secret", "set-custom", "--sandbox", box.name, "--host", "origin.test", "--env", "API_KEY", input=KEY)
    return box


def keys_seen(origin):
    return [KEY in seen.headers["Authorization"] for seen in origin.requests]


@pytest.mark.parametrize("client", FETCHERS)
def test_the_origin_gets_the_key_and_the_client_never_does(box, tls_origin, client):
    done = box(f"{fetcher(client, box.workspace)} {tls_origin.url()}; env")
    assert done.stdout.startswith("hello\n")
    assert tls_origin.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in done.stdout + str(box.sbx.events())
    box.logged("allowed", host=f"origin.test:{tls_origin.port}", proxy_type="transparent")


def test_the_aws_sdk_for_javascript_is_signed_for_and_guarded(box, authority, closing):
    need("node")
    if not AWS_SDK.exists():
        pytest.skip("needs @aws-sdk/client-sqs, which .ci/install-programs installs")
    endpoint = "sqs.us-east-1.amazonaws.com"
    mock = closing(HttpOrigin(authority.server_context(endpoint)))
    mock.routes["/"] = lambda handler: handler.reply(b'{"QueueUrls": ["jobs"]}')
    box.sbx.resolver.records[endpoint] = ["127.0.0.1"]
    box.policy(allow=[endpoint, "localhost"])
    box.sbx("secret", "set", "aws", "--sandbox", box.name, input=f"{KEY_ID}:{SECRET_KEY}:{TOKEN}")
    (box.workspace / "queues.js").write_text("""
        const sqs = new (require("@aws-sdk/client-sqs").SQS)({region: "us-east-1", endpoint: process.argv[2]});
        sqs.listQueues({})
            .then(found => { console.log(found.QueueUrls[0]); return sqs.deleteQueue({QueueUrl: process.argv[2]}); })
            .catch(error => console.log(error.message));
    """)
    sdk = AWS_SDK.resolve()
    script = f"NODE_USE_ENV_PROXY= NODE_PATH={sdk} node queues.js {mock.url(host=endpoint)}"
    listed, refused = box(script, "--workspace", ".", "--workspace", f"{sdk}:ro").stdout.splitlines()
    assert listed == "jobs"
    assert "aws:sqs:DeleteQueue is blocked" in refused
    (seen,) = mock.requests
    assert is_verified("POST", "/", {name.lower(): value for name, value in seen.headers.items()}, seen.body)
    box.logged("blocked", host="api:aws:sqs:DeleteQueue", proxy_type="transparent")


def test_the_key_follows_neither_a_host_header_nor_cleartext(box, tls_origin, origin):
    other = tls_origin.url(host="other.test")
    script = f"""
        {CURL} -H 'Host: other.test' {tls_origin.url()} | grep -c 'the Host header names other.test'
        {CURL} -H 'Host: origin.test' {other}
        {CURL} {origin.url()}
    """
    assert box(script).stdout == "1\nhellohello"
    assert (keys_seen(tls_origin), keys_seen(origin)) == ([False], [False])


def test_a_host_with_no_secret_is_not_decrypted(box, tls_origin):
    issuers = (f"{CURL} -v {tls_origin.url(host=host)} 2>&1 | grep issuer:" for host in ("origin.test", "other.test"))
    assert ["sbx-policy CA" in line for line in box("; ".join(issuers)).stdout.splitlines()] == [True, False]


def test_an_origin_that_is_not_the_named_host_gets_nothing(box, authority, closing):
    heard = []
    impostor = closing(TcpOrigin(lambda sock: heard.append(sock.recv(100)), authority.server_context("other.test")))
    script = f"""
        {CURL} https://origin.test:{impostor.port}
        echo PING | openssl s_client -quiet -connect origin.test:{impostor.port}
    """
    assert "the certificate is for another host" in box(script, check=False).stdout
    assert not any(heard)


@pytest.mark.parametrize(("greeting", "alpn"), [(b"", ""), (b"* OK\n", ""), (b"", "postgresql")])
def test_another_protocol_on_a_secrets_host_still_works(box, authority, closing, greeting, alpn):
    need("openssl")

    def serve(sock):
        sock.sendall(greeting)
        sock.sendall(f"{sock.selected_alpn_protocol() or ''}:".encode() + sock.recv(100))
        sock.shutdown(socket.SHUT_WR)

    context = authority.server_context(*NAMES)
    context.set_alpn_protocols(["postgresql"])
    port = closing(TcpOrigin(serve, context)).port
    client = f"openssl s_client -quiet -verify_return_error {alpn and f'-alpn {alpn}'} -connect origin.test:{port}"
    done = box(f"(sleep {1 if greeting else 0}; echo PING $API_KEY) | {client}; echo $API_KEY")
    placeholder = done.stdout.splitlines()[-1]
    assert done.stdout == f"{greeting.decode()}{alpn}:PING {placeholder}\n{placeholder}\n"
    box.logged("allowed", host=f"origin.test:{port}", proxy_type="transparent")


def test_a_new_http_rule_closes_a_connection_that_might_go_unread(box, authority, closing):
    heard = []
    server = closing(TcpOrigin(lambda sock: heard.append(sock.recv(100)), authority.server_context(*NAMES)))
    client = f"openssl s_client -connect origin.test:{server.port} 2>&1"
    with box.start(f"{client} | grep --line-buffered 'Verify return code'") as process:
        rule = '[[network]]\ndecision = "deny"\nresources = ["origin.test"]\nmethods = ["DELETE"]'
        box.policy(allow=["origin.test", "localhost"], text=rule)
        process.wait(30)
    assert not any(heard)
