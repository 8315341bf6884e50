"""The files that decisions depend on, and what each holds, in words that are fit for the log.

Those words leave the machine with an export. So they have no value or placeholder of a secret, and no path of a URL,
which for a webhook is its password. A difference in what is left out shows only in an item's digest.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from ...credentials import index as secret_index
from ...policy.errors import SbxError
from ...policy.model import CommandRule, Policy
from ...store import files, paths, sandboxes, settings
from ...store.log.changes import Topic
from ...store.org import enrolment as org_enrolment
from ...store.policies.parse import policy_of
from ...store.toml_reader import read_toml

_SHOWN_NAMES = 5
_RULE_SECTIONS = ("network", "filesystem", "rules", "git")
_URL = re.compile(r"(\w+://)(?:[^\s/]*@)?([^\s/?#]*)\S*")
# Hosts and ports, or a switch, a number or a short word. Other values of settings may be secrets.
_HOST_SETTINGS = "wire."
_PLAIN_VALUE = re.compile(r"[a-z0-9.]{1,12}")


class Item(NamedTuple):
    """One thing in a file, such as a rule. `key` is the same for each version of it, and `digest` is not."""

    key: str
    text: str
    digest: str
    sandbox: str = ""


class Source(NamedTuple):
    """A file to watch. `read` gives its items, and raises an `SbxError` if it does not load."""

    path: str
    topic: Topic
    title: str
    read: Callable[[str], Iterator[Item]]


def sources() -> list[Source]:
    """The files that may be there now."""
    folders = ((paths.policies_dir(), ".toml"), (sandboxes.kits_folder(), ".toml"), (sandboxes.folder(), ".json"))
    listed = [path for folder, suffix in folders for path in files.listing(folder, suffix)]
    return [*map(source_of, listed), *_single_files()]


def source_of(path: str) -> Source:
    """This works for a file that has gone, too."""
    folder, name = os.path.split(path)
    stem = os.path.splitext(name)[0]
    if folder == sandboxes.folder():
        return Source(path, "policy", f"sandbox {stem}", _sandbox)
    in_folder = Source(path, "policy", f"kit {stem}" if folder == sandboxes.kits_folder() else name, _policy)
    return next((one for one in _single_files() if one.path == path), in_folder)


def _single_files() -> list[Source]:
    return [
        Source(settings.path(), "settings", "settings", _settings),
        Source(secret_index.path(), "secret", "secrets", _secrets),
        Source(org_enrolment.MACHINE_FILE, "policy", "organisation", _enrolment),
        Source(org_enrolment.user_file(), "policy", "organisation", _enrolment),
        Source(org_enrolment.bundle_file(), "policy", "organisation", _bundle),
    ]


def _item(key: str, text: str, value: object, sandbox: str = "") -> Item:
    return Item(key, text, hashlib.sha256(ascii(value).encode()).hexdigest()[:16], sandbox)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more


def _policy(path: str) -> Iterator[Item]:
    if files.is_large(files.stamp(path)):
        # To parse it would take seconds.
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            yield _item("large", f"a large policy of {file.tell():,} bytes (SHA-256 {digest[:16]})", digest)
        return
    table = read_toml(files.read_text(path), path)
    policy = policy_of(table, "local")
    sandbox = policy.scope.removeprefix("sandbox:") if policy.scope.startswith("sandbox:") else ""
    for text, rule in _rules(policy):
        # A rule with no id of its own is given one by its place, which changes when a rule is put before it.
        item = _item("", text, rule, sandbox)
        yield item._replace(key=item.digest)
    if policy.scope != "all":
        yield _item("scope", f"scope {policy.scope}", policy.scope, sandbox)
    for key, value in table.values.items():
        if key not in (*_RULE_SECTIONS, "version", "name", "description", "applies_to"):
            yield _item(key, f"preset {value}" if key == "preset" else f'the section "{key}"', value, sandbox)


def _rules(policy: Policy) -> Iterator[tuple[str, object]]:
    """Each rule in words, and all of it but its id."""
    for network in policy.network:
        paths_text = f" on {len(network.paths)} path{'s' * (len(network.paths) > 1)}" if network.paths else ""
        # The paths may be secret, so a digest tells two rules apart.
        paths_text += f" #{_item('', '', network.paths).digest[:6]}" if network.paths else ""
        limits = f" ({','.join(network.methods)}{paths_text})" if network.methods else ""
        # Hosts are items of their own, so that one which is added to a long rule is named.
        for host in network.resources:
            yield f"{network.decision} network {host}{limits}", (network.decision, host, network.methods, network.paths)
    for mount in policy.filesystem:
        for path in mount.resources:
            yield (
                f"{mount.decision} filesystem {path} ({','.join(mount.actions)})",
                (mount.decision, path, mount.actions),
            )
    for command in policy.commands:
        yield _command_rule(command), command._replace(id="")
    for git in policy.git:
        yield f"confine git {git.repository} ({_some(git.branches)})", git._replace(id="")


def _command_rule(rule: CommandRule) -> str:
    from ...guard.redact import summary

    words = _URL.sub(r"\1\2", summary(" ".join(rule.command), limit=200))
    covered = f"writes {rule.writes}" if rule.writes else f"command {words}"
    conditions = "".join(f" when {name}={_some(patterns)}" for name, patterns in rule.when)
    narrowing = (("with", rule.requires_any), ("unless", rule.unless), ("and on the wire", rule.api))
    conditions += "".join(f" {word} {summary(_some(listed), limit=100)}" for word, listed in narrowing if listed)
    others = f" and {len(rule.also)} more" if rule.also and not rule.writes else ""
    return f"{rule.verdict} {covered}{others}{conditions}"


def _sandbox(path: str) -> Iterator[Item]:
    """Only what bears on the sandbox's rules, so an ordinary `sbx run` is no change. Kits have files of their own."""
    sandbox = sandboxes.load(path)
    facts = {
        "audit": sandbox.audit and "audit mode",
        "profile": sandbox.profile and f"profile {sandbox.profile}",
        "sources": sandbox.sources and f"source {_some(sandbox.sources)}",
        "trusts_ca": sandbox.trusts_ca and "trust in the proxy's CA",
    }
    return (_item(key, text, getattr(sandbox, key), sandbox.name) for key, text in facts.items() if text)


def _settings(path: str) -> Iterator[Item]:
    stored, defaults = settings.load(), settings.Settings()
    written = read_toml(files.read_text(path), path).values
    for key in settings.meanings():
        if (value := stored.value(key)) != defaults.value(key):
            text = _some(value) if isinstance(value, tuple) else str(value).lower()
            is_plain = key.startswith(_HOST_SETTINGS) or _PLAIN_VALUE.fullmatch(text)
            # A webhook's value is hidden already, so only the file shows that it has become another.
            section, _, name = key.partition(".")
            yield _item(key, f"{key} = {text if is_plain else '***'}", written.get(section, {}).get(name))


def _secrets(_path: str) -> Iterator[Item]:
    index = secret_index.load()
    for secret in index.secrets:
        hosts = f" for {_some(secret.hosts)}" if secret.hosts else ""
        yield _item(ascii(secret.identity), f"secret {secret.title}{hosts}", secret, secret.sandbox)
    for binding in index.bindings:
        text = f"use of the secret {binding.service} on {_some(binding.hosts)}"
        yield _item(ascii(binding), text, binding, binding.sandbox)


def _enrolment(path: str) -> Iterator[Item]:
    values = read_toml(files.read_text(path), path).values
    try:
        server = urlsplit(str(values.get("url", ""))).hostname or "a file"
    except ValueError:
        raise SbxError("the enrolment's URL is malformed") from None
    whose = "the machine's" if path == org_enrolment.MACHINE_FILE else "the user's"
    yield _item("enrolment", f"{whose} enrolment with {server}", values)


def _bundle(path: str) -> Iterator[Item]:
    from ...store.org import bundle as org_bundle

    if (enrolment := org_enrolment.load()) and (bundle := org_bundle.load_stored(path, enrolment)):
        yield _item("bundle", f"bundle {bundle.serial} of {bundle.organization}", (bundle.key, bundle.serial))
