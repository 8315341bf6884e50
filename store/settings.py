"""The few switches that are not rules, in `settings.toml`. A change applies to the next request, with no restart."""

from __future__ import annotations

import os
from typing import NamedTuple

from ..policy.errors import SbxError
from ..policy.network.hosts import HostError, split_url
from ..policy.network.patterns import HostPattern, parse_pattern
from . import files, paths
from .toml_reader import FileError, Table, read_toml, suggestion
from .watched import Watched

VERSION = 1
DECRYPT_CHOICES = ("run", "always", "never")

Value = bool | str | tuple[str, ...]

# Each key's meaning. The key `a.b` is the field `a_b` of `Settings`, whose default gives its type.
KEYS = {
    "browser.enabled": "Let a sandbox open allowed URLs in this machine's browser",
    "wire.decrypt": "Decrypt AWS endpoints, so that command rules stop API calls: run (in `sbx run`), always or never",
    "wire.aws_endpoints": "Further hosts that speak AWS's API, always decrypted",
    "wire.kubernetes_servers": "Kubernetes API servers, always decrypted",
}

_FLAGS = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


class Settings(NamedTuple):
    """The lists hold host patterns in normal form."""

    browser_enabled: bool = True
    wire_decrypt: str = "run"
    wire_aws_endpoints: tuple[str, ...] = ()
    wire_kubernetes_servers: tuple[str, ...] = ()

    def value(self, key: str) -> Value:
        value: Value = getattr(self, _field(key))
        return value


def path() -> str:
    return os.path.join(paths.config_dir(), "settings.toml")


def load() -> Settings:
    return _parse(files.read_text(path())) if os.path.exists(path()) else Settings()


def watch() -> Watched[Settings]:
    """For the daemon: `current()` gives the settings, and reads the file only when it has changed."""
    return Watched(path(), load)


def change(key: str, text: str | None) -> Value:
    """Set a key from text as a person types it, or with None put back its default. Comments in the file are kept."""
    import tomlkit

    key = key.strip().lower()
    if key not in KEYS:
        raise SbxError(f'there is no setting "{key}"', suggestion(key, KEYS))
    value = Settings().value(key) if text is None else _from_text(key, text)
    section, name = key.split(".")
    with files.locked(paths.config_dir()):
        source = files.read_text(path()) if os.path.exists(path()) else f"version = {VERSION}\n"
        _sections(source)
        document = tomlkit.parse(source)
        if text is None:
            document.get(section, {}).pop(name, None)
        else:
            document.setdefault(section, tomlkit.table())[name] = list(value) if isinstance(value, tuple) else value
        _parse(changed := tomlkit.dumps(document))
        files.write_atomic(path(), changed)
    return value


def host_pattern(text: str) -> HostPattern:
    """A host of a setting or a secret. Unlike a network rule's, it cannot be narrowed to some paths."""
    if (url := split_url(text.strip())) and url.rest not in ("", "/"):
        remedy = f'write "{url.authority.rpartition("@")[2]}"'
        raise HostError(url.authority, "is given as a URL with a path, but only a whole host can be named", remedy)
    return parse_pattern(text)


def _field(key: str) -> str:
    return key.replace(".", "_")


def _host(text: str) -> str:
    return str(host_pattern(text))


def _from_text(key: str, text: str) -> Value:
    default, word = Settings().value(key), text.strip().lower()
    if isinstance(default, tuple):
        return tuple(dict.fromkeys(map(_host, text.replace(",", " ").split())))
    if isinstance(default, bool):
        if word not in _FLAGS:
            raise SbxError(f'"{key}" cannot be "{text}"', "use true or false")
        return _FLAGS[word]
    if word in _FLAGS:
        return "always" if _FLAGS[word] else "never"
    if word not in DECRYPT_CHOICES:
        raise SbxError(f'"{key}" cannot be "{text}"', suggestion(word, DECRYPT_CHOICES))
    return word


def _sections(text: str) -> dict[str, Table]:
    top = read_toml(text, path())
    names = dict.fromkeys(key.partition(".")[0] for key in KEYS)
    top.only("version", *names)
    if top.values.get("version", VERSION) != VERSION:
        raise top.error("version", f"only version {VERSION} of this file can be read", "upgrade sbx")
    for name in names:
        if not isinstance(top.values.get(name, {}), dict):
            raise FileError(path(), 0, f'"{name}" must be a table', f"start it with [{name}]")
    return {name: Table(top.values.get(name, {}), path(), text, name) for name in names}


def _parse(text: str) -> Settings:
    sections, defaults = _sections(text), Settings()
    for name, table in sections.items():
        table.only(*(key.partition(".")[2] for key in KEYS if key.startswith(f"{name}.")))
    return Settings(
        browser_enabled=sections["browser"].flag("enabled", defaults.browser_enabled),
        wire_decrypt=sections["wire"].choice("decrypt", DECRYPT_CHOICES, defaults.wire_decrypt),
        wire_aws_endpoints=sections["wire"].each("aws_endpoints", _host, ()),
        wire_kubernetes_servers=sections["wire"].each("kubernetes_servers", _host, ()),
    )
