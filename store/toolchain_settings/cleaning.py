"""The one rule that decides which of a tool's settings may leave the host.

A setting passes if its name is listed for the tool, or if its value is a switch or a small number. Any other text may
be a login under a name that nobody foresaw, so it stays behind.
"""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from .logins import is_login_name, without_logins

_SWITCH = re.compile(r"true|false|yes|no|on|off|\d{1,6}(\.\d{1,3})?", re.IGNORECASE)
_CA_FILE = re.compile(r"cert|(https-)?ca-?file(-path)?|cainfo|ssl-verify|ssl-ca-cert")
# These are harmless, but make a tool fail unless a password or a token goes with them.
_LOGIN_COMPANION = re.compile(r"username|(npm-)?always-auth")
_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)(?::?-|\?)?\}|\$(\w+)|%(\w+)%")
_URL = re.compile(r"(?:\w+\+)?https?://[^\s,|]+", re.IGNORECASE)


class Keys(NamedTuple):
    """The names of one tool's settings, as regular expressions.

    A name is matched as `in-lower-case`, with the names of the tables above it and dots in front. A pattern may match
    the whole of that or its last parts. `texts` pass with any text, `urls` with a URL, and `flags` with those of their
    options that are known to be harmless. `never` do not pass even as a switch.
    """

    texts: str
    urls: str = ""
    flags: str = ""
    never: str = ""


_HARMLESS_FLAG = re.compile(
    r"-X(m[xsn]|ss)\d+\w?|-XX:([+-]\w+|\w+=[\d.]+\w?)|-D(file\.encoding|user\.(language|country|timezone))=[\w/-]+"
    r"|--add-(opens|exports)=[\w./=-]+|--max[-_](old|semi)[-_]space[-_]size=\d+|--openssl-legacy-provider"
    r"|-(mod|tags|buildvcs|p|count)=[\w,.]+|-(trimpath|modcacherw|race)"
    r"|--(with|without|enable|disable|use)-[\w-]+(=/[\w./-]+)?"
    r"|--no-[a-z-]+|-N|--(user-install|clear-sources|conservative)|--source[ =]https?://\S+"
)


class Cleaner:
    """Applies the rule to settings, and notes what it met in them.

    `variables` are those that a sandbox will have. A login that only refers to one of them passes, since the variable
    holds a placeholder there. Afterwards `urls` are the URLs that passed, `ca_files` are the
    files of certificates that were named, and `met_login` says whether a login was taken out.
    """

    def __init__(self, variables: Container[str] = ()) -> None:
        self.urls: list[str] = []
        self.ca_files: list[str] = []
        self.met_login = False
        self._variables = variables

    def table(self, settings: Mapping[Any, Any], keys: Keys, above: str = "") -> dict[Any, Any]:
        has_login = any(is_login_name(str(name)) and self.is_reference(value) for name, value in settings.items())
        kept = {}
        for name, value in settings.items():
            if has_login and _LOGIN_COMPANION.fullmatch(_normal(str(name))):
                kept[name] = value
            elif (cleaned := self.setting(str(name), value, keys, above)) is not None:
                kept[without_logins(name) if isinstance(name, str) else name] = cleaned
        return kept

    def setting(self, name: str, value: Any, keys: Keys, above: str = "") -> Any:
        """What passes of a setting's value, or None."""
        name = _normal(name)
        path = f"{above}.{name}" if above else name
        if isinstance(value, Mapping):
            return self.table(value, keys, path) or None
        if isinstance(value, list):
            items = [kept for item in value if (kept := self.setting(name, item, keys, above)) is not None]
            # An empty list is a setting too: it clears the tool's default.
            return items if items or (not value and _matches(keys.texts, path)) else None
        if value is None:
            return None
        if _matches(keys.texts, path):
            return self.text(value) if isinstance(value, str) else value
        if is_login_name(name) or _matches(keys.never, path):
            if self.is_reference(value):
                return value
            self.met_login |= bool(value) and str(value).lower() not in ("true", "false")
            return None
        return self._unlisted(name, path, value, keys)

    def _unlisted(self, name: str, path: str, value: Any, keys: Keys) -> Any:
        if isinstance(value, datetime.date) or _SWITCH.fullmatch(str(value)):
            # The sandbox has a proxy of its own.
            return None if "proxy" in name else value
        text = str(value)
        if _matches(keys.urls, path) and _URL.fullmatch(text):
            return self.text(text)
        if _matches(keys.flags, path):
            options = re.findall(r"--source[ =]\S+|\S+", text)
            return " ".join(self.text(option) for option in options if _HARMLESS_FLAG.fullmatch(option)) or None
        if _CA_FILE.fullmatch(name):
            self.ca_files.append(os.path.expanduser(text))
        self.met_login |= "://" in text and without_logins(text) != text
        return None

    def text(self, value: str) -> str:
        """A value with no login in its URLs."""
        # A variable that holds a mirror's address is not passed on, so its value takes its place.
        if (reference := _REFERENCE.match(value)) and _URL.match(known := os.environ.get(_name_in(reference), "")):
            value = known + value[reference.end() :]
        cleaned = without_logins(value)
        self.met_login |= cleaned != value
        self.urls += _URL.findall(cleaned)
        return cleaned

    def is_reference(self, value: object) -> bool:
        """Whether a value is nothing but a reference to one of the sandbox's variables."""
        reference = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
        return reference is not None and _name_in(reference) in self._variables


def _name_in(reference: re.Match[str]) -> str:
    return next(filter(None, reference.groups()))


def _normal(name: str) -> str:
    """`npmRegistryServer`, `NPM_REGISTRY_SERVER` and `:npm-registry-server` are one name."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", name).lower().removeprefix(":").removesuffix("[]")


def _matches(pattern: str, path: str) -> bool:
    return bool(pattern and re.fullmatch(rf"(?:.*\.)?(?:{pattern})", path))
