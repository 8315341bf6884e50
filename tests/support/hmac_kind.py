"""`sbx` with one more kind of credential, made up for tests: a key that signs each request's body."""

import hmac

from sbx.apis.denials import Denial
from sbx.cli.main import main
from sbx.credentials.kind import CredentialKind, Injection, ParsedValue
from sbx.credentials.registry import KINDS
from sbx.policy.errors import SbxError


class HmacKind(CredentialKind):
    def handles(self, secret):
        return secret.name == "HMAC_KEY"

    def parse(self, secret, value):
        if not value.startswith("hmac-"):
            raise SbxError("that is not an HMAC key")
        return ParsedValue((value,))

    def sandbox_env(self, credentials, variables):
        return {**super().sandbox_env(credentials, variables), "HMAC_DIGEST": "sha256"}

    def is_used_by(self, request, credential):
        return request.values("x-sign-with") == [credential.secret.placeholder]

    def body_limit(self, request):
        return 100

    def apply(self, request, values):
        (key,) = values.values()
        return Injection(
            {"x-sign-with": [], "X-Signature": [hmac.new(key.encode(), request.body, "sha256").hexdigest()]}, {}
        )

    def denial(self, request, error):
        return Denial(422, {}, f"unsigned: {error}".encode())


if __name__ == "__main__":
    KINDS.insert(0, HmacKind())
    main()
