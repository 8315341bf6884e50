"""The few switches that are not rules, in `settings.toml`. A change applies to the next request, with no restart."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ..policy.api_families import API_FAMILIES
from ..policy.durations import parse_wait
from ..policy.errors import SbxError
from ..policy.model import Governance
from ..policy.network.hosts import HostError, split_url
from ..policy.network.patterns import HostPattern, parse_pattern
from . import files, paths
from .state_files import NewerVersionError
from .toml_reader import FileError, Table, read_toml, suggestion
from .watched import Watched

VERSION = 1
DECRYPT_CHOICES = ("run", "always", "never")

Value = bool | str | tuple[str, ...]

DEFAULT_DECRYPT = "run"
WEBHOOK = "notify.webhook"
_WAIT = "approvals.wait"

_FLAGS = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


class Settings(NamedTuple):
    """The settings as they are stored. `api_hosts` has the patterns of each API family's setting, in normal form."""

    browser_enabled: bool = True
    wire_decrypt: str = DEFAULT_DECRYPT
    api_hosts: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    dns_stand_ins: bool = False
    # In seconds. With 0, nothing waits.
    approvals_wait: float = 0
    notify_desktop: bool = False
    notify_webhook: str = ""

    @property
    def notifies(self) -> bool:
        return self.notify_desktop or bool(self.notify_webhook)

    def value(self, key: str) -> Value:
        """A value as it may be shown or logged. The webhook's URL is a secret, so it only says whether there is one."""
        switches: dict[str, Value] = {
            _WAIT: f"{self.approvals_wait:g}s" if self.approvals_wait else "off",
            "notify.desktop": self.notify_desktop,
            WEBHOOK: "(hidden)" if self.notify_webhook else "off",
            "browser.enabled": self.browser_enabled,
            "dns.stand_ins": self.dns_stand_ins,
            "wire.decrypt": self.wire_decrypt,
        }
        return switches[key] if key in switches else self.api_hosts.get(key, ())

    def in_force(self, governance: Governance | None) -> Settings:
        """The settings that count. Under an organisation, decryption cannot be off, and its API hosts are added."""
        if governance is None:
            return self
        decrypt = DEFAULT_DECRYPT if self.wire_decrypt == "never" else self.wire_decrypt
        return self._replace(wire_decrypt=decrypt).with_api_hosts(governance.api_hosts)

    def with_api_hosts(self, further: Sequence[tuple[str, str]]) -> Settings:
        """`further` are hosts, each after the name of the setting that it adds to."""
        if not further:
            return self
        api_hosts = dict(self.api_hosts)
        for setting, host in further:
            api_hosts[setting] = (*api_hosts.get(setting, ()), host)
        return self._replace(api_hosts=api_hosts)

    def inactive(self, governance: Governance | None) -> dict[str, str]:
        """The keys whose stored value does not count, each with a sentence that says so."""
        if governance is None:
            return {}
        # The organisation's hosts only add to the stored ones, which all still count.
        in_force = self.in_force(governance)._replace(api_hosts=self.api_hosts)
        return {
            key: f"{key} = {self.value(key)} is inactive, as {governance.organization} manages this machine; "
            f"it counts as {in_force.value(key)}"
            for key in meanings()
            if self.value(key) != in_force.value(key)
        }


def meanings() -> dict[str, str]:
    """Each setting's key and meaning."""
    return {
        _WAIT: "How long an `ask` or an unmatched host waits for its answer: off, or up to 10m",
        "browser.enabled": "Let a sandbox open allowed URLs in this machine's browser",
        "dns.stand_ins": "Give a made-up address for a name that no rule allows, so that an approval names the port",
        "notify.desktop": "Show a desktop notification when a request needs approval",
        WEBHOOK: "Send that notification to this URL, which is kept secret",
        "wire.decrypt": "Decrypt the API endpoints known by name, such as AWS's: run (in `sbx run`), always or never",
        **{family.setting: family.meaning for family in API_FAMILIES},
    }


def path() -> str:
    return os.path.join(paths.config_dir(), "settings.toml")


def load() -> Settings:
    return _parse(files.read_text(path())) if files.exists(path()) else Settings()


def watch() -> Watched[Settings]:
    """For the daemon: `current()` gives the settings, and reads the file only when it has changed."""
    return Watched(path(), load)


def change(key: str, text: str | None, check: Callable[[Settings, Settings], None] | None = None) -> Value:
    """Set a key from text as a person types it, or with None put back its default. Comments in the file are kept.

    `check` is given the settings before and after, and may raise to prevent the change.
    """
    import tomlkit

    key = key.strip().lower()
    if key not in meanings():
        raise SbxError(f'there is no setting "{key}"', suggestion(key, meanings()))
    value = Settings().value(key) if text is None else _from_text(key, text)
    section, name = key.split(".")
    with files.locked(paths.config_dir()):
        source = files.read_text(path()) if files.exists(path()) else f"version = {VERSION}\n"
        _sections(source)
        document = tomlkit.parse(source)
        if text is None:
            document.get(section, {}).pop(name, None)
        else:
            document.setdefault(section, tomlkit.table())[name] = list(value) if isinstance(value, tuple) else value
        after = _parse(changed := tomlkit.dumps(document))
        if check:
            check(_parse_or_defaults(source), after)
        files.write_atomic(path(), changed)
    return after.value(key)


def host_pattern(text: str) -> HostPattern:
    """A host of a setting or a secret. Unlike a network rule's, it cannot be narrowed to some paths."""
    if (url := split_url(text.strip())) and url.rest not in ("", "/"):
        remedy = f'write "{url.authority.rpartition("@")[2]}"'
        raise HostError(url.authority, "is given as a URL with a path, but only a whole host can be named", remedy)
    return parse_pattern(text)


def _host(text: str) -> str:
    return str(host_pattern(text))


def _from_text(key: str, text: str) -> Value:
    default, word = Settings().value(key), text.strip().lower()
    if key in (_WAIT, WEBHOOK) and not _FLAGS.get(word, True):
        return "off"
    if key == _WAIT:
        return f"{parse_wait(word):g}s"
    if key == WEBHOOK:
        from ..system.notifications import webhook

        webhook(url := text.strip().lstrip("\ufeff"))
        return url
    if key == "notify.desktop" and _FLAGS.get(word):
        from ..system.notifications import desktop_command

        desktop_command()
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
    names = dict.fromkeys(key.partition(".")[0] for key in meanings())
    version = top.values.get("version", VERSION)
    if type(version) is int and version > VERSION:
        raise NewerVersionError(path(), version, VERSION)
    if version != VERSION:
        raise top.error("version", f'"version" must be {VERSION}')
    top.only("version", *names)
    for name in names:
        if not isinstance(top.values.get(name, {}), dict):
            raise FileError(path(), 0, f'"{name}" must be a table', f"start it with [{name}]")
    return {name: Table(top.values.get(name, {}), path(), text, name) for name in names}


def _parse_or_defaults(text: str) -> Settings:
    """A file that does not load has no settings in force, and a change must be able to mend it."""
    try:
        return _parse(text)
    except FileError:
        return Settings()


def _text_unless_off(table: Table, key: str) -> str:
    text = "" if table.values.get(key) is False else table.text(key, "")
    return "" if text.lower() == "off" else text


def _wait(table: Table) -> float:
    text = _text_unless_off(table, "wait")
    try:
        return parse_wait(text) if text else 0
    except SbxError as error:
        raise table.error("wait", str(error), error.remedy) from None


def _parse(text: str) -> Settings:
    sections, defaults = _sections(text), Settings()
    for name, table in sections.items():
        table.only(*(key.partition(".")[2] for key in meanings() if key.startswith(f"{name}.")))
    return Settings(
        browser_enabled=sections["browser"].flag("enabled", defaults.browser_enabled),
        dns_stand_ins=sections["dns"].flag("stand_ins", defaults.dns_stand_ins),
        wire_decrypt=sections["wire"].choice("decrypt", DECRYPT_CHOICES, defaults.wire_decrypt),
        approvals_wait=_wait(sections["approvals"]),
        notify_desktop=sections["notify"].flag("desktop", defaults.notify_desktop),
        notify_webhook=_text_unless_off(sections["notify"], "webhook"),
        api_hosts={
            one.setting: sections["wire"].each(one.setting.partition(".")[2], _host, ()) for one in API_FAMILIES
        },
    )
