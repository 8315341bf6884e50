"""A new kind of credential needs only its class and an entry in the list."""

import hmac
import sys
from pathlib import Path

from sbx.apis.request import ApiRequest
from sbx.credentials.header_kind import HeaderKind
from sbx.credentials.model import Credential, Secret
from sbx.policy.network.hosts import Target

WITH_HMAC = (sys.executable, "-m", "support.hmac_kind")
KEY = "hmac-5c1e77d0"


def test_a_new_kind_is_checked_handed_out_and_applied(sbx, tls_origin, authority):
    sbx.env["PYTHONPATH"] = str(Path(__file__).parents[1])
    store = (*WITH_HMAC, "secret", "set-custom", "--host", "origin.test", "--env", "HMAC_KEY")
    assert "not an HMAC key" in sbx.run(*store, input="other", check=False).stderr
    sbx.run(*store, input=KEY)
    assert "export HMAC_DIGEST=sha256" in sbx.run(*WITH_HMAC, "env").stdout
    sbx.write_policy(allow=["origin.test", "localhost"])
    variables = sbx.start("--upstream-ca", authority.file, program=WITH_HMAC).json("env")

    def post(body, *options):
        asking = ("-H", f"X-Sign-With: {variables['HMAC_KEY']}")
        return sbx.curl(tls_origin.url(), "-d", body, *asking, *options, env=variables).stdout

    assert post("sign me") == "hello"
    for framing in ((), ("--http1.1", "-H", "Transfer-Encoding: chunked")):
        assert post("x" * 101, *framing) == "unsigned: its body is over the limit of 100 bytes"
    (seen,) = tls_origin.requests
    assert seen.headers["X-Signature"] == hmac.new(KEY.encode(), b"sign me", "sha256").hexdigest()
    assert "X-Sign-With" not in seen.headers
    assert sbx.logged("blocked", rule="cannot-sign")


def test_header_secrets_are_swapped_in_one_pass_and_other_bytes_are_kept():
    first, second = (Credential(Secret("custom", name, placeholder=name), (), (), ()) for name in ("first", "second"))
    headers = (("x-key", "first \udcff second"), ("x-key", "none"), ("accept", "*/*"))
    request = ApiRequest(Target("origin.test", 443), "GET", "/", headers)
    injection = HeaderKind().apply(request, {first: "has-second", second: "2"})
    assert injection.headers == {"x-key": ["has-second \udcff 2", "none"]}
    assert "has-second" not in repr(injection)
