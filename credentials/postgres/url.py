"""Reading a `postgres://` URL. No error quotes it, as it holds the password."""

from __future__ import annotations

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode

from ...policy.errors import SbxError
from ...policy.network.hosts import Target, parse_target

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?(?:\+\w+)?)://(?:(?P<user>[^:/]*?)(?::(?P<password>.*))?@)?"
    r"(?P<host>[^@/?]*)(?:/(?P<database>[^?]*))?(?:\?(?P<query>[^@]*))?",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(r"(?:export\s+)?\w+\s*=\s*")
_FORM = "write postgres://USER:PASSWORD@HOST:5432/DATABASE"
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# These say how to reach the server, so they are the daemon's business and not the sandbox's.
_FOR_THE_DAEMON = re.compile(
    r"ssl.*|user|password|passfile|host|hostaddr|port|dbname|channel_binding|gss.*|require_auth"
)
_SSL_FILES = ("sslrootcert", "sslcert", "sslkey")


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
    found = _URL.fullmatch(
        _ASSIGNMENT.sub("", text, count=1).strip("\"'") if _ASSIGNMENT.match(text) else text.strip("\"'")
    )
    if not found or not text.isprintable():
        raise SbxError("the secret is not a Postgres URL on one line", _FORM)
    if re.search(r"\?\w+=", f"{found['user']}:{found['password']}"):
        raise SbxError("it is not clear where the URL's password ends", "write ? as %3F in it, and @ as %40 after it")
    pairs = parse_qsl((found["query"] or "").replace("+", "%2B"))
    options = {name: value for name, value in pairs if _FOR_THE_DAEMON.fullmatch(name)}
    user = options.get("user") or unquote(found["user"] or "")
    password = options.get("password") or unquote(found["password"] or "")
    database = options.get("dbname") or unquote(found["database"] or "") or user
    if not user or "\0" in user + password + database:
        raise SbxError("the URL names no user, or holds a zero byte", _FORM)
    # libpq does not read a plus sign as a space.
    query = urlencode([(name, value) for name, value in pairs if name not in options], quote_via=quote)
    return PostgresUrl(
        found["scheme"].lower(), _server(found["host"], options), user, password, database, _tls(options), query
    )


def _server(authority: str, options: dict[str, str]) -> Target:
    host = options.get("host") or unquote(authority)
    if not host or host.startswith(("/", "@", ":")) or "," in host or "hostaddr" in options:
        raise SbxError("the URL must name one host, and not a socket's folder or several hosts", _FORM)
    if "port" in options or not re.search(r":\d+$", host):
        host = re.sub(r":\d+$", "", host) + f":{options.get('port', 5432)}"
    try:
        return parse_target(host)
    except SbxError:
        raise SbxError(
            "the URL's host or port is not valid; write / ? and @ in a password as %2F %3F and %40", _FORM
        ) from None


def _tls(options: dict[str, str]) -> dict[str, str]:
    """Some drivers write `ssl` or `sslaccept` for the mode. To libpq, the system's roots imply `verify-full`."""
    if "sslmode" not in options and (other := options.get("ssl", "").lower()):
        options["sslmode"] = {"true": "verify-full", "1": "verify-full", "false": "disable", "0": "disable"}.get(
            other, other
        )
    if options.get("sslaccept") == "strict" and options.get("sslmode") != "disable":
        options["sslmode"] = "verify-full"
    if options.keys() & {"sslcrl", "sslcrldir", "sslidentity"} or options.get("gssencmode") == "require":
        raise SbxError(
            "the URL's sslcrl, sslcrldir, sslidentity or gssencmode=require is not supported", "leave it out"
        )
    if options.get("sslrootcert") == "system":
        options["sslmode"] = "verify-full"
        del options["sslrootcert"]
    if options.get("sslmode", "prefer") not in _SSL_MODES:
        raise SbxError("the URL's sslmode is not known", f"use one of {', '.join(_SSL_MODES)}")
    for name in (name for name in _SSL_FILES if name in options):
        options[name] = os.path.expanduser(options[name])
        if not os.path.isabs(options[name]) or not os.path.isfile(options[name]):
            raise SbxError(f"the URL's {name} is not the absolute path of a file")
    return options
