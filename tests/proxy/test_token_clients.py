"""Clients that give an OIDC token to a running daemon."""

import base64
import json
import sys
import time

import pytest

from support.issuer import TokenIssuer, identity_toml
from support.origins import TcpOrigin, echo
from support.teams import Admin, is_open, policy_toml
from support.waiting import eventually

pytestmark = pytest.mark.daemon


@pytest.fixture
def issuer(closing, authority):
    return closing(TokenIssuer(authority))


def login(token):
    return f"Basic {base64.b64encode(f'oidc:{token}'.encode()).decode()}"


def connect(sbx, port, token):
    """A socket that has asked for a tunnel, and the proxy's answer."""
    sock = sbx.connect()
    sock.sendall(f"CONNECT origin.test:{port} HTTP/1.1\r\nProxy-Authorization: {login(token)}\r\n\r\n".encode())
    answer = sock.recv(4096).decode()
    while " 200 " not in answer.partition("\r")[0] and not answer.rpartition("\r\n\r\n")[2].endswith("\n"):
        answer += (more := sock.recv(4096).decode())
        assert more, answer
    return sock, answer


def answer_to(sbx, port, token):
    sock, answer = connect(sbx, port, token)
    sock.close()
    return answer


def test_a_clusters_tokens_choose_the_sandbox_and_profile(
    sbx, path_flags, cluster, namespace, origin, tls_origin, authority
):
    def token(space, account, audience="sbx"):
        path = cluster.create("serviceaccounts", space, account)
        return json.loads(cluster.send("POST", f"{path}/token", {"spec": {"audiences": [audience]}}))["status"]["token"]

    def fetch(url, token):
        return sbx.curl("--cacert", authority.file, url, proxy=f"http://oidc:{token}@127.0.0.1:{sbx.port}")

    agents, others = namespace("agents"), namespace("others")
    (own := sbx.folder / "token").write_text(cluster.service_account_token(f"gateway-{agents}"))
    keys = {
        "keys": f"https://127.0.0.1:{cluster.port}/openid/v1/jwks",
        "ca_file": cluster.authority.file,
        "token_file": str(own),
    }
    accounts = f"system:serviceaccount:{agents}"
    sbx.write_policy(
        text=identity_toml("https://origin.test", **keys, subject=f"{accounts}:*", sandbox="agents", profile="web")
        + identity_toml("https://origin.test", **keys, subject=f"{accounts}:intern", sandbox="intern")
    )
    sbx.write_policy("web", text='applies_to = "profile:web"', allow=["origin.test", "localhost"])
    sbx.start(*path_flags, "--verbose")
    coder, intern = token(agents, "coder"), token(agents, "intern")
    refused = {
        "another audience": token(agents, "other", "vault"),
        "no identity has the subject": token(others, "coder"),
        "not signed with a key": f"{coder.rpartition('.')[0]}.{intern.rpartition('.')[2]}",
    }

    assert [fetch(url, coder).stdout for url in (tls_origin.url(), tls_origin.url(), origin.url())] == ["hello"] * 3
    assert "403" in fetch(tls_origin.url(), intern).stderr
    for reason, wrong in refused.items():
        assert "407" in fetch(tls_origin.url(), wrong).stderr
        assert reason in fetch(origin.url(), wrong).stdout

    assert (len(tls_origin.requests), len(origin.requests)) == (2, 1)
    assert "Proxy-Authorization" not in origin.requests[0].headers
    (status,) = sbx.json("daemon", "status")["issuers"]
    assert (status["issuer"], status["keys"], status["error"]) == ("https://origin.test", 1, None)
    sbx.stop()
    decided = {(event["sandbox_id"], event["verdict"]) for event in sbx.events() if event["type"] == "network"}
    assert decided == {("agents", "allow"), ("intern", "deny"), ("<unknown>", "deny")}
    written = b"".join(file.read_bytes() for file in sbx.folder.rglob("*") if file.is_file() and file != own)
    for secret in (coder, intern, own.read_text(), *refused.values()):
        assert not any(part.encode() in written for part in (*secret.split(".")[1:], login(secret)[-60:]))


def test_keys_rotate_and_open_tunnels_follow_the_mapping(sbx, path_flags, issuer, closing):
    port = closing(TcpOrigin(echo)).port
    sbx.write_policy(allow=["origin.test", "localhost"], text=issuer.toml())
    sbx.start(*path_flags)
    assert not issuer.requests
    assert "has expired" in answer_to(sbx, port, issuer.token(exp=time.time() - 1))
    old, _ = connect(sbx, port, old_token := issuer.token())
    assert is_open(closing(old))

    issuer.keys.clear()
    issuer.add_key("second")
    new, _ = connect(sbx, port, issuer.token())
    assert is_open(closing(new))
    eventually(lambda: not is_open(old))
    assert "not signed with a key" in answer_to(sbx, port, old_token)
    assert is_open(new)

    sbx.write_policy(allow=["origin.test", "localhost"], text=issuer.toml(subject="repo:acme/site:*"))
    eventually(lambda: not is_open(new))
    assert "level=error" not in sbx.output()


def test_under_governance_only_the_bundles_identities_count(sbx, issuer, origin):
    admin = Admin(sbx.folder)
    assert admin.publish(policy_toml(allow=["origin.test", "localhost"], text=issuer.toml())).beyond_first_release
    sbx.write_policy(text=issuer.toml(subject="repo:mine/*", sandbox="mine"))
    sbx("org", "join", admin.bundle, "--key", admin.key)
    sbx.start()
    assert answer_to(sbx, origin.port, issuer.token()).startswith("HTTP/1.1 200")
    assert answer_to(sbx, origin.port, issuer.token(sub="repo:mine/x")).startswith("HTTP/1.1 407")
    assert sbx.curl(origin.url()).stdout == "hello"


def test_a_tokens_sandbox_gets_its_secret_and_its_refusal_inside_tls(sbx, issuer, tls_origin, authority):
    sbx.write_policy(allow=["origin.test", "localhost"], text=issuer.toml(trusts_ca=True))
    sbx(
        "secret",
        "set-custom",
        "--sandbox",
        "ci",
        "--host",
        "origin.test",
        "--env",
        "KEY",
        "--placeholder",
        "stand-in-for-the-key",
        input="the-real-key",
    )
    sbx.start("--upstream-ca", authority.file)
    roots = sbx.json("env")["SSL_CERT_FILE"]
    options = "--cacert", roots, "-H", "Authorization: Bearer stand-in-for-the-key"
    proxy = f"http://oidc:{issuer.token()}@127.0.0.1:{sbx.port}"
    assert sbx.curl(*options, tls_origin.url(), proxy=proxy, check=True).stdout == "hello"
    assert tls_origin.requests[0].headers["Authorization"] == "Bearer the-real-key"
    assert "--sandbox ci" in sbx.curl(*options, tls_origin.url(host="other.test"), proxy=proxy).stdout


# Tests listen on loopback only, so this daemon is told to act as one that does not.
AS_A_GATEWAY = "from sbx.proxy import token_keys; token_keys.is_gateway = bool; from sbx.cli.main import main; main()"


def test_a_gateway_asks_for_a_token_and_git_then_gives_it(sbx, issuer, tls_origin, authority):
    sbx.write_policy(allow=["origin.test", "localhost"], text=issuer.toml())
    sbx.start(program=[sys.executable, "-c", AS_A_GATEWAY])
    eventually(lambda: issuer.fetches)
    assert "407" in sbx.curl(tls_origin.url()).stderr
    assert not tls_origin.connections
    proxy = f"http://oidc:{issuer.token()}@127.0.0.1:{sbx.port}"
    sbx.run("git", "ls-remote", tls_origin.url(), env={"https_proxy": proxy, "GIT_SSL_CAINFO": authority.file})
    sbx.stop()
    assert [row["sandbox_id"] for row in sbx.rows("allowed")] == ["ci"]
