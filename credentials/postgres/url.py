"""Reading a `postgres://` URL. No error quotes it, as it holds the password."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode

from ...policy.errors import SbxError
from ...policy.network.hosts import Target, parse_target
from .parameters import sorted_out

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?(?:\+\w+)?)://(?:(?P<user>[^:/]*?)(?::(?P<password>.*))?@)?"
    r"(?P<host>[^@/?]*)(?:/(?P<database>[^?]*))?(?:\?(?P<query>[^@]*))?",
    re.IGNORECASE,
)
_ENV_LINE = re.compile(r"""(?:(?:export\s+)?\w+\s*=\s*)?(?P<quote>["']?)(?P<url>.*?)(?P=quote)(?:\s+#.*)?""")
_FORM = "write postgres://USER:PASSWORD@HOST:5432/DATABASE"


class PostgresUrl(NamedTuple):
    """A server with its login. `options` are the parameters for the daemon, and `query` those for the client."""

    scheme: str
    server: Target
    user: str
    password: str
    database: str
    options: dict[str, str]
    query: str

    @property
    def ssl_mode(self) -> str:
        return self.options.get("sslmode", "prefer")

    def accepts_login(self, method: str) -> bool:
        """`require_auth` lists the methods that are accepted, or each with a `!` those that are not."""
        listed = self.options.get("require_auth", "!").split(",")
        return f"!{method}" not in listed if listed[0].startswith("!") else method in listed

    def __repr__(self) -> str:
        return "PostgresUrl(…)"


def parse_url(text: str) -> PostgresUrl:
    """It may be a line of a .env file."""
    line = _ENV_LINE.fullmatch(text.strip())
    if line and line["url"].endswith(";"):
        raise SbxError("the URL ends in a semicolon", "leave it out, or write it as %3B")
    if not line or not line["url"].isprintable() or not (found := _URL.fullmatch(line["url"])):
        raise SbxError("the secret is not a Postgres URL on one line", _FORM)
    if re.search(r"\?\w+=", f"{found['user']}:{found['password']}"):
        raise SbxError("it is not clear where the URL's password ends", "write ? as %3F in it, and @ as %40 after it")
    # Whatever a wrong separator joins to these parts, such as a password, would be shown to the sandbox.
    if re.search(r"""[;#&="'\s]""", found["database"] or "") or re.search(r"[;#?]", found["query"] or ""):
        raise SbxError(
            "the URL's database or parameters hold a stray character, such as ; or #",
            "write ?a=1&b=2 for parameters, and percent-encode such a character in a name or value",
        )
    try:
        return _from_parts(found)
    except UnicodeDecodeError:
        raise SbxError("a % in the URL does not encode a character", "write a percent sign as %25") from None


def _from_parts(found: re.Match[str]) -> PostgresUrl:
    # libpq does not read a plus sign as a space.
    pairs = parse_qsl((found["query"] or "").replace("+", "%2B"), keep_blank_values=True, errors="strict")
    options, for_client = sorted_out(pairs)
    user = options.get("user") or unquote(found["user"] or "", errors="strict")
    password = options.get("password") or unquote(found["password"] or "", errors="strict")
    database = options.get("dbname") or unquote(found["database"] or "", errors="strict") or user
    if not user or "\0" in user + password + database:
        raise SbxError("the URL names no user, or holds a zero byte", _FORM)
    query = urlencode(for_client, quote_via=quote)
    return PostgresUrl(
        found["scheme"].lower(), _server(found["host"], options), user, password, database, options, query
    )


def _server(authority: str, options: dict[str, str]) -> Target:
    host = options.get("host") or unquote(authority)
    if not host or host.startswith(("/", "@", ":")) or "," in host:
        raise SbxError("the URL must name one host, and not a socket's folder or several hosts", _FORM)
    if "port" in options or not re.search(r":\d+$", host):
        host = re.sub(r":\d+$", "", host) + f":{options.get('port', 5432)}"
    try:
        return parse_target(host)
    except SbxError:
        raise SbxError(
            "the URL's host or port is not valid; write / ? and @ in a password as %2F %3F and %40", _FORM
        ) from None
