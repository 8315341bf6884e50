"""An OpenID Connect issuer whose keys a test can rotate, and the policy text that trusts an issuer."""

import json
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from .origins import HttpOrigin

SUBJECT = "repo:acme/shop:ref:refs/heads/main"


def identity_toml(issuer="https://issuer.test", **values):
    values = {"issuer": issuer, "audience": "sbx", "subject": "repo:acme/*", "sandbox": "ci", **values}
    return "[[identities]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def public_jwk(key, algorithm="ES256", **more):
    return {**jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True), "alg": algorithm, **more}


class TokenIssuer(HttpOrigin):
    """It publishes all of `keys`, and signs with the newest. `status` is that of its key set."""

    def __init__(self, authority):
        super().__init__(authority.server_context("127.0.0.1"))
        self.name, self.ca_file, self.keys, self.status = self.url("", "127.0.0.1"), authority.file, {}, 200
        self.discovery = {"issuer": self.name, "jwks_uri": f"{self.name}/keys"}
        self.routes["/.well-known/openid-configuration"] = lambda asked: asked.reply(
            json.dumps(self.discovery).encode()
        )
        self.routes["/keys"] = lambda asked: asked.reply(self.key_set().encode(), self.status)
        self.add_key("first")

    def add_key(self, name):
        self.keys[name] = ec.generate_private_key(ec.SECP256R1())

    def key_set(self):
        return json.dumps({"keys": [public_jwk(key, kid=name) for name, key in list(self.keys.items())]})

    def claims(self, **claims):
        claims = {"iss": self.name, "aud": "sbx", "sub": SUBJECT, "exp": time.time() + 600, **claims}
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, **claims):
        name, key = list(self.keys.items())[-1]
        return jwt.encode(self.claims(**claims), key, "ES256", {"kid": name})

    def toml(self, **values):
        return identity_toml(self.name, **{"ca_file": self.ca_file, **values})

    @property
    def fetches(self):
        return sum(seen.target == "/keys" for seen in self.requests)
