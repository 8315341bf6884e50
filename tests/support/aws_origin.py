"""A moto server over TLS that, as AWS does, serves only requests whose signature is right."""

import base64
import hashlib
import hmac
import io
import posixpath
import re
import threading
from typing import NamedTuple
from urllib.parse import parse_qsl, quote

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from .aws_calls import make_client
from .origins import NAMES

KEY_ID, SECRET_KEY, TOKEN = "ASIAREALKEY7Q2X9TEST", "real/secret+key/5d1f0c7e9b3a4862realtest", "real+session/token=e41"
DEV, PROD = "444455556666", "111122223333"
AWS_NAMES = ("*.us-east-1.amazonaws.com", "*.s3.us-east-1.amazonaws.com")


def keys_of(account):
    """An account's key id, with the account in it as AWS writes that, and its secret key."""
    digits = base64.b32encode(((1 << 40 | int(account)) << 39).to_bytes(10)).decode()
    return f"AKIA{digits}", f"real/secret+key/of/{account}/realtest"


# Each key id that is accepted, with its secret key, its session token and its account.
_LOGINS = {
    KEY_ID: (SECRET_KEY, TOKEN, "123456789012"),
    **{keys_of(account)[0]: (keys_of(account)[1], None, account) for account in (DEV, PROD)},
}


class Call(NamedTuple):
    """`verified` is true if the request was signed with the real keys."""

    target: str
    headers: dict
    body: bytes
    verified: bool


class AwsOrigin:
    def __init__(self, authority):
        # Importing moto takes seconds, which a run that only collects these tests should not pay.
        from moto.server import DomainDispatcherApplication, create_backend_app

        self.calls = []
        self._authority = authority
        self._moto = DomainDispatcherApplication(create_backend_app)
        context = authority.server_context(*NAMES, *AWS_NAMES)
        self._server = make_server("127.0.0.1", 0, self._answer, True, request_handler=_Quiet, ssl_context=context)
        self.port = self._server.port
        self.url = f"https://origin.test:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def direct(self, session, service, account=None):
        """A client with the real keys, which does not go through the proxy."""
        options = {"endpoint": f"https://127.0.0.1:{self.port}", "verify": self._authority.file, "proxies": {}}
        return make_client(session, service, *(keys_of(account) if account else (KEY_ID, SECRET_KEY, TOKEN)), **options)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, environ, respond):
        request = Request(environ)
        headers, body = {name.lower(): value for name, value in request.headers}, request.get_data()
        verified = is_verified(request.method, environ["RAW_URI"], headers, body)
        self.calls.append(Call(environ["RAW_URI"], headers, body, verified))
        if not verified:
            error = "<Error><Code>SignatureDoesNotMatch</Code><Message>wrong signature</Message></Error>"
            return Response(error, 403)(environ, respond)
        # Moto would take the first label of a test name for a bucket's.
        host = headers["host"] if ".amazonaws.com" in headers["host"] else "localhost"
        signature = headers.get("authorization", "") + environ["RAW_URI"]
        account = next(account for key_id, (_, _, account) in _LOGINS.items() if key_id in signature)
        changes = {"wsgi.input": io.BytesIO(body), "HTTP_HOST": host, "HTTP_X_MOTO_ACCOUNT_ID": account}
        return self._moto(environ | changes, respond)


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


def is_verified(method, target, headers, body):
    """Signature Version 4, worked out here so that the proxy's signer is not checked against itself."""
    path, _, query = target.partition("?")
    parameters = parse_qsl(query, keep_blank_values=True)
    fields = dict(re.findall(r"(\w+)=([^, ]+)", headers.get("authorization", "")))
    if presigned := not fields:
        fields = {name.removeprefix("X-Amz-"): value for name, value in parameters}
    else:
        fields |= {"Date": headers.get("x-amz-date"), "Security-Token": headers.get("x-amz-security-token")}
    key_id, _, scope = fields.get("Credential", "").partition("/")
    if key_id not in _LOGINS or fields.get("Security-Token") != _LOGINS[key_id][1]:
        return False
    is_s3, signed = scope.split("/")[2] == "s3", fields["SignedHeaders"].split(";")
    if not {"host", *(name for name in headers if name.startswith("x-amz-"))} <= set(signed) <= set(headers):
        return False
    digest = hashlib.sha256(body).hexdigest()
    payload = headers.get("x-amz-content-sha256", "UNSIGNED-PAYLOAD" if presigned and is_s3 else digest)
    if payload != digest and "UNSIGNED" not in payload:
        return False
    pairs = sorted((quote(name, ""), quote(value, "")) for name, value in parameters if name != "X-Amz-Signature")
    canonical = [
        method,
        path if is_s3 else quote(posixpath.normpath(path).rstrip("/") + "/" * path.endswith("/")),
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in signed),
        fields["SignedHeaders"],
        payload,
    ]
    text = "\n".join(
        ["AWS4-HMAC-SHA256", fields["Date"], scope, hashlib.sha256("\n".join(canonical).encode()).hexdigest()]
    )
    key = f"AWS4{_LOGINS[key_id][0]}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == fields["Signature"]
