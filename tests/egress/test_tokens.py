import asyncio
import base64
import json
import threading
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from hypothesis import given, settings
from hypothesis import strategies as st

from sbx.egress import issuer_keys, key_cache, tokens
from sbx.egress.attempt import Refused
from sbx.egress.identity import await_keys, identify, lapsed
from sbx.policy.engine import Engine
from sbx.policy.errors import SbxError
from sbx.policy.identities import Issuer
from sbx.policy.network.hosts import Target
from sbx.proxy.token_keys import is_gateway
from sbx.store.daemon.outbound import OutboundRoute
from sbx.store.policies.parse import parse_policy
from sbx.store.sandboxes import Sandbox
from sbx.store.snapshot import Snapshot
from support.issuer import TokenIssuer, identity_toml, public_jwk
from support.waiting import eventually

DIRECT = OutboundRoute(lambda _: None)


@pytest.fixture
def issuer(closing, authority, state, monkeypatch):
    monkeypatch.setattr(key_cache, "SPACING_SECONDS", 0)
    return closing(TokenIssuer(authority))


class Door:
    """The steps by which the proxy identifies a client, with no socket."""

    def __init__(self, text, *sandboxes):
        self.snapshot = Snapshot(Engine([parse_policy(text, "p.toml")]), {one.name: one for one in sandboxes})
        self.tokens = tokens.TokenVerifier()
        self.tokens.route = DIRECT

    async def ask(self, token):
        authorization = f"Basic {base64.b64encode(f'oidc:{token}'.encode()).decode()}"
        await await_keys(lambda: self.snapshot, self.tokens, authorization)
        return identify(self.snapshot, "192.0.2.7", authorization, tokens=self.tokens)

    def caller(self, token):
        return asyncio.run(self.ask(token))

    def refusal(self, token):
        with pytest.raises(Refused) as refused:
            self.caller(token)
        assert refused.value.status == 407
        return refused.value.decision.reason


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"exp": 1}, "has expired"),
        ({"exp": float("nan")}, "has expired"),
        ({"exp": float("inf")}, "has expired"),
        ({"exp": None}, "lacks"),
        ({"exp": "9999999999"}, "lacks"),
        ({"nbf": 9999999999}, "not valid yet"),
        ({"aud": None}, "lacks"),
        ({"aud": ["sbx2", {}]}, "another audience"),
        ({"sub": None}, "lacks"),
        ({"sub": "repo:acme-fork/shop"}, "no identity has the subject"),
        ({"iss": "https://issuer.test"}, "no identity has the token's issuer"),
        ({"iss": None}, "names no issuer"),
        ({"padding": "x" * 20_000}, "larger than the limit"),
    ],
)
def test_wrong_claims_are_refused(issuer, claims, reason):
    assert reason in Door(issuer.toml()).refusal(issuer.token(**claims))


def test_a_token_must_be_signed_by_the_key_with_its_algorithm(issuer):
    door, stranger = Door(issuer.toml()), ec.generate_private_key(ec.SECP256R1())
    for key, algorithm in ((None, "none"), ("s" * 32, "HS256"), (stranger, "ES256")):
        for headers in ({}, {"kid": "first"}, {"jwk": public_jwk(stranger), "jku": f"{issuer.name}/other"}):
            assert "not signed" in door.refusal(jwt.encode(issuer.claims(), key, algorithm, headers))
    assert door.caller(issuer.token(aud=["vault", "sbx"], nbf=time.time() + 30)).sandbox == "ci"
    assert "/other" not in {seen.target for seen in issuer.requests}


def test_no_header_or_claim_gets_past_without_a_signature(issuer, tmp_path):
    (file := tmp_path / "keys.json").write_text(issuer.key_set())
    door = Door(identity_toml(issuer.name, keys=str(file)))
    values = st.recursive(st.none() | st.floats() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=2))
    fields = st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "iss", "sub", "exp"]), values, max_size=2)

    @settings(max_examples=50)
    @given(fields, fields)
    def check(header, claims):
        parts = ({"alg": "ES256", **header}, {**issuer.claims(), **claims}, "signature")
        token = b".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
        assert "acme" not in door.refusal(token.decode())

    check()


def test_a_connection_outlasts_its_token_by_an_hour(issuer, monkeypatch):
    door, now = Door(issuer.toml()), time.time()
    caller = door.caller(token := issuer.token(exp=now + 600))
    monkeypatch.setattr(time, "time", lambda: now + 600)
    assert "has expired" in door.refusal(token)
    assert lapsed(door.snapshot, door.tokens, caller) is None
    monkeypatch.setattr(time, "time", lambda: now + 4201)
    assert "over an hour ago" in lapsed(door.snapshot, door.tokens, caller).reason


def test_clients_share_one_fetch_after_a_rotation(issuer):
    door = Door(issuer.toml())
    before = door.caller(issuer.token())
    issuer.add_key("second")

    async def crowd():
        return await asyncio.gather(*(door.ask(issuer.token()) for _ in range(20)))

    assert {caller.sandbox for caller in asyncio.run(crowd())} == {"ci"}
    assert issuer.fetches == 2
    assert lapsed(door.snapshot, door.tokens, before) is None


def test_a_key_may_be_replaced_under_its_old_name(issuer):
    door = Door(issuer.toml())
    door.caller(issuer.token())
    issuer.add_key("first")
    assert door.caller(issuer.token() + "\r\n").sandbox == "ci"
    assert door.caller(issuer.token()).sandbox == "ci"
    assert issuer.fetches == 2


def test_a_fetch_from_before_a_rotation_is_not_the_last_word(issuer):
    door, old, rotated = Door(issuer.toml()), issuer.key_set(), threading.Event()
    answers = iter([lambda: rotated.wait(60) and old, issuer.key_set])
    issuer.routes["/keys"] = lambda asked: asked.reply(next(answers)().encode())

    async def clients():
        first = asyncio.create_task(door.ask(issuer.token()))
        await asyncio.to_thread(eventually, lambda: issuer.fetches)
        issuer.add_key("second")
        asyncio.get_running_loop().call_soon(rotated.set)
        return await door.ask(issuer.token()), await first

    assert [caller.sandbox for caller in asyncio.run(clients())] == ["ci", "ci"]


def test_the_last_keys_serve_for_a_while_when_the_issuer_fails(issuer, monkeypatch):
    door, token = Door(issuer.toml()), issuer.token()
    door.caller(token)
    issuer.status = 503
    issuer.add_key("second")
    assert "cannot be fetched" in door.refusal(issuer.token())
    assert door.tokens.status() == [
        {"issuer": issuer.name, "source": "discovery", "keys": 1, "error": "the server answered 503"}
    ]
    assert door.caller(token).sandbox == "ci"
    monkeypatch.setattr(key_cache, "MAX_AGE_SECONDS", 0)
    assert "cannot be fetched" in door.refusal(token)


def test_a_withdrawn_key_is_noticed_with_no_new_token(issuer, monkeypatch):
    door = Door(issuer.toml())
    caller = door.caller(issuer.token())
    issuer.keys.clear()
    monkeypatch.setattr(key_cache, "REFRESH_SECONDS", 0)

    async def sweep():
        while not (refusal := lapsed(door.snapshot, door.tokens, caller)):
            door.tokens.keep_fresh(door.snapshot.engine.identities)
            await asyncio.sleep(0.02)
        return refusal

    assert "no longer known" in asyncio.run(asyncio.wait_for(sweep(), 60)).reason


def test_two_clusters_of_one_name_stay_apart(issuer, tmp_path):
    text, signed = "", {}
    for name in ("staging", "production"):
        issuer.add_key("first")
        (file := tmp_path / name).write_text("\ufeff" + issuer.key_set() + "\r\n")
        text += identity_toml(issuer.name, keys=str(file), sandbox=name)
        signed[name] = issuer.token()
    door = Door(text)
    assert [door.caller(token).sandbox for token in signed.values()] == list(signed)


def test_one_issuer_s_keys_may_be_named_in_two_ways(issuer):
    narrow = issuer.toml(keys=f"{issuer.name}/keys", subject=["repo:acme/untrusted", "repo:other/*"], sandbox="narrow")
    door = Door(issuer.toml() + narrow)
    for name in ("first", "second"):
        issuer.add_key(name)
        subjects = ("repo:acme/untrusted", "repo:other/a", "repo:acme/shop")
        assert [door.caller(issuer.token(sub=one)).sandbox for one in subjects] == ["narrow", "narrow", "ci"]


def test_a_wider_identity_does_not_stand_in_for_one_whose_keys_cannot_be_fetched(issuer):
    door = Door(
        issuer.toml() + identity_toml(issuer.name, keys="/nonexistent", subject="repo:acme/a", sandbox="narrow")
    )
    assert "cannot be fetched" in door.refusal(issuer.token(sub="repo:acme/a"))
    assert door.caller(issuer.token(jti=5)).sandbox == "ci"


def test_a_registered_sandbox_cannot_loosen_an_identity(issuer):
    assert Door(issuer.toml(), Sandbox("ci")).caller(issuer.token()).sandbox == "ci"
    for other in (Sandbox("ci", audit=True), Sandbox("ci", profile="loose")):
        assert "also named" in Door(issuer.toml(), other).refusal(issuer.token())


@pytest.mark.parametrize(
    ("hosts", "text", "is_served"),
    [
        (["0.0.0.0"], identity_toml(), False),
        (["192.0.2.1", "::"], identity_toml(), False),
        (["0.0.0.0"], "", True),
        (["127.0.0.1", "192.0.2.1"], identity_toml(), True),
    ],
)
def test_a_gateway_serves_nobody_without_a_token(hosts, text, is_served):
    door = Door(text)
    door.tokens.is_gateway = is_gateway(Target(host, 3128) for host in hosts)
    for peer in ("192.0.2.7", *(() if is_served else ("127.0.0.6",))):
        with pytest.raises(Refused) as refused:
            identify(door.snapshot, peer, tokens=door.tokens)
        assert refused.value.status == 407
    if is_served:
        assert identify(door.snapshot, "127.0.0.1", tokens=door.tokens).sandbox == "default"


def test_only_strong_public_signing_keys_are_taken(issuer, tmp_path):
    strong, edwards = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()
    listed = [
        public_jwk(strong, "RS256", kid="RS256"),
        public_jwk(edwards, "EdDSA", kid="EdDSA"),
        public_jwk(strong, "RS256", use="enc"),
        public_jwk(strong, "RS256", d="AQAB"),
        public_jwk(rsa.generate_private_key(65537, 1024), "RS256"),
        {"kty": "oct", "k": "c2VjcmV0"},
        {"kty": "RSA", "alg": "none"},
        {"kty": "EC", "crv": "P-256", "x": 1, "y": []},
        "text",
    ]
    (file := tmp_path / "keys.json").write_text(json.dumps({"keys": listed}))
    door = Door(identity_toml(issuer.name, keys=str(file)))
    for key, algorithm in ((strong, "RS256"), (edwards, "EdDSA")):
        assert door.caller(jwt.encode(issuer.claims(), key, algorithm, {"kid": algorithm})).sandbox == "ci"
    assert door.tokens.status()[0]["keys"] == 2


def test_keys_come_only_from_a_verified_server(issuer, tmp_path):
    def failure(*where):
        with pytest.raises(SbxError) as error:
            issuer_keys.fetch(Issuer(issuer.name, *where), DIRECT)
        return str(error.value)

    (notes := tmp_path / "notes").write_text("a password")
    assert "certificate verify failed" in failure()
    assert "no PEM certificate" in failure("", str(notes))
    assert "missing" in failure(str(tmp_path / "missing"))
    assert "no JSON Web Token" in failure(f"{issuer.name}/keys", issuer.ca_file, str(notes))
    issuer.routes["/moved"] = lambda asked: asked.reply(b"", 302, Location="/keys")
    assert "302" in failure(f"{issuer.name}/moved", issuer.ca_file)
    issuer.discovery["jwks_uri"] = f"http://127.0.0.1:{issuer.port}/keys"
    assert "no https" in failure("", issuer.ca_file)
    issuer.discovery["issuer"] += "/other"
    assert "another issuer" in failure("", issuer.ca_file)
    assert issuer.fetches == 0


def test_a_pod_reads_its_own_clusters_keys(cluster, state, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.service_account_token("key-reader"))
    (tmp_path / "ca.crt").symlink_to(cluster.authority.file)
    monkeypatch.setattr(issuer_keys, "_SERVICE_ACCOUNT", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    own = {"audience": "https://origin.test", "subject": "system:serviceaccount:default:*"}
    door = Door(identity_toml("https://origin.test", keys="kubernetes", **own))
    assert door.caller(cluster.service_account_token("key-holder")).sandbox == "ci"
