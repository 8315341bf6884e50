"""Sorting a Postgres URL's parameters into the daemon's and the client's. No error quotes any of them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ...policy.errors import SbxError

Pairs = list[tuple[str, str]]

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_SWITCH = {"true": "verify-full", "1": "verify-full", "false": "disable", "0": "disable"}
_SSL_FILES = ("sslrootcert", "sslcert", "sslkey")
_LOGINS = ("password", "md5", "scram-sha-256", "none", "gss", "sspi", "oauth")
_CHOICES = {
    "sslmode": _SSL_MODES,
    "ssl": (*_SSL_SWITCH, *_SSL_MODES),
    "requiressl": ("0", "1"),
    "sslaccept": ("strict", "accept_invalid_certs"),
    "ssl_min_protocol_version": ("tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3"),
    "sslsni": ("0", "1"),
    "sslcompression": ("0", "1"),
    "sslnegotiation": ("postgres",),
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
}
# These say how to reach the server, so they are the daemon's business and not the sandbox's.
_FOR_THE_DAEMON = (*_CHOICES, *_SSL_FILES, "sslpassword", "require_auth", "user", "password", "host", "port", "dbname")
# Drivers differ in letter case and separators, as in `sslMode` and `ssl-mode`, so a name is looked up without them.
_NAMES = {name.replace("_", ""): name for name in _FOR_THE_DAEMON} | dict.fromkeys(
    ("pwd", "pass", "passwd"), "password"
)
_FROM_ELSEWHERE = ("passfile", "service", "hostaddr")
_ABOUT_SECURITY = re.compile(r"ssl|^tls|^gss|passw|pwd|secret|token")


def sorted_out(pairs: Iterable[tuple[str, str]]) -> tuple[dict[str, str], Pairs]:
    """The daemon's options, checked and under libpq's names, and the parameters that a sandbox may see."""
    options: dict[str, str] = {}
    for_client = []
    for written, value in pairs:
        folded = re.sub(r"[\s_-]", "", written.lower())
        if name := _NAMES.get(folded):
            checked = _checked(name, value)
            if options.setdefault(name, checked) != checked:
                raise SbxError(f"the URL gives {name} twice", "keep one")
        elif folded in _FROM_ELSEWHERE:
            raise SbxError(f"the URL's {folded} is not supported", "write the host and the password in the URL itself")
        elif _ABOUT_SECURITY.search(folded):
            raise SbxError(
                "the URL has a parameter for TLS or the login that is not supported",
                "use only sslmode, sslrootcert, sslcert, sslkey, sslpassword, channel_binding and require_auth",
            )
        elif value:
            for_client.append((written, value))
    _settle_ssl_mode(options)
    return options, for_client


def _checked(name: str, value: str) -> str:
    if name in _CHOICES:
        if (value := value.lower()) not in _CHOICES[name]:
            raise SbxError(f"the URL's {name} is not known or not supported", f"use one of {', '.join(_CHOICES[name])}")
    elif name == "require_auth":
        value = value.lower()
        sign = "!" if value.startswith("!") else ""
        if not {*value.split(",")} <= {sign + login for login in _LOGINS}:
            raise SbxError(
                "the URL's require_auth is not known", f"list some of {', '.join(_LOGINS)}, or each with a !"
            )
    elif name in _SSL_FILES and (name, value) != ("sslrootcert", "system"):
        value = value if "\0" in value else os.path.expanduser(value)
        if not os.path.isabs(value) or not os.path.isfile(value):
            raise SbxError(f"the URL's {name} is not the absolute path of a file")
    return value


def _settle_ssl_mode(options: dict[str, str]) -> None:
    """Some drivers have another name for the mode. To libpq, the system's roots imply `verify-full`."""
    if other := options.get("ssl"):
        options.setdefault("sslmode", _SSL_SWITCH.get(other, other))
    if options.get("requiressl") == "1":
        options.setdefault("sslmode", "require")
    if options.get("sslaccept") == "strict" and options.get("sslmode") != "disable":
        options["sslmode"] = "verify-full"
    if options.get("sslrootcert") == "system":
        options["sslmode"] = "verify-full"
        del options["sslrootcert"]
