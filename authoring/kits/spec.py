"""The network and credential parts of Docker's kit files, in schemas 1, 2 and 3."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ...policy.model import NetworkRule
from ...policy.network.http_rules import parse_method, parse_path_pattern
from ...policy.network.patterns import parse_pattern
from ...store.policies.parse import check_name
from ...store.toml_reader import FileError
from .yaml_reader import Document, Value

NETWORK_POLICY = "com.docker.sandbox/network-policy@"
_CREDENTIAL = "com.docker.sandbox/credential@"

_USUAL_NAMES = ("spec", "kit")
_READ = ("schemaVersion", "kind", "name", "args", "network", "permissions", "credentials", "capabilities")
_HOLDS_DENIES = ("network", "permissions", "capabilities", "deny", "denieddomains", "network-policy")
_DESCRIPTIVE = ("displayName", "description", "version", "author", "sourceUrl", "sourceURL", "licenses", "iconUrl")


class SecretRequest(NamedTuple):
    """A kit's request to have a service's secret sent to some hosts."""

    service: str
    hosts: tuple[str, ...]
    headers: tuple[str, ...]
    variable: str


class Kit(NamedTuple):
    """`skipped` names the parts that were not used, and `arguments` those that the kit declares."""

    name: str
    network: tuple[NetworkRule, ...]
    wishes: tuple[SecretRequest, ...]
    skipped: tuple[str, ...]
    arguments: tuple[str, ...]


def load(path: str, arguments: Mapping[str, str]) -> Kit:
    """Read a kit's file, or the one in a kit's folder."""
    document = Document(_locate(os.path.expanduser(path)))
    root = document.root()
    version = root["schemaVersion"]
    if not version:
        raise root.error('"schemaVersion" is missing, so this is not a kit', 'add schemaVersion: "3", or "2" or "1"')
    if version.literal() not in ("1", "2", "3"):
        raise version.error(f'schema "{version.literal()}" is not supported', 'use "1", "2" or "3"')
    document.arguments = {name: _argument(name, spec, arguments) for name, spec in root["args"].entries().items()}
    # The schemas keep these parts under different keys, so all are looked for: a deny under an older key still counts.
    reader = _Reader()
    for key, value in root.entries().items():
        if key not in (*_READ, *_DESCRIPTIVE):
            reader.skip(value, key)
    reader.schema_1(root)
    reader.schema_2(root)
    reader.schema_3(root["capabilities"])
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", root["name"].text() or _name_from(document.file)).strip("-._")[:64]
    skipped = tuple(dict.fromkeys(reader.skipped))
    return Kit(name or "kit", tuple(reader.rules()), tuple(reader.wishes), skipped, tuple(document.arguments))


def _locate(path: str) -> str:
    if not os.path.exists(path):
        raise FileError(path, 0, "no such kit", "give a kit's folder or YAML file; fetch a remote kit first")
    if not os.path.isdir(path):
        return path
    stems = (os.path.basename(os.path.abspath(path)), "kit", "spec")
    candidates = (os.path.join(path, stem + suffix) for stem in stems for suffix in (".yaml", ".yml"))
    if (found := next(filter(os.path.isfile, candidates), None)) is None:
        raise FileError(path, 0, f"holds no spec.yaml, kit.yaml or {stems[0]}.yaml", "name the kit's file")
    return found


def _name_from(file: str) -> str:
    folder, name = os.path.split(os.path.abspath(file))
    stem = os.path.splitext(name)[0]
    return os.path.basename(folder) if stem in _USUAL_NAMES else stem


def _argument(name: str, spec: Value, given: Mapping[str, str]) -> str | None:
    if name not in given:
        return spec["default"].literal() if "default" in spec.entries() else None
    choices = [choice.literal() for choice in spec["enum"].items()]
    if choices and given[name] not in choices:
        raise spec.error(f'the argument "{name}" cannot be "{given[name]}"', "use one of: " + ", ".join(choices))
    return given[name]


def _host(text: str) -> str:
    """Kits may write `*` for every host and `:*` for every port."""
    text = text.removesuffix(":*")
    return str(parse_pattern(f"*{text}" if text.partition(":")[0] == "*" else text))


def _hosts(values: list[Value]) -> tuple[str, ...]:
    """An entry that an argument left empty stands for nothing."""
    return tuple(dict.fromkeys(value.parsed(_host) for value in values if value.text()))


def _service(text: str) -> str:
    return check_name(text, "service").lower()


class _Reader:
    def __init__(self) -> None:
        self.skipped: list[str] = []
        self.wishes: list[SecretRequest] = []
        self._hosts: dict[tuple[Literal["allow", "deny"], tuple[str, ...], tuple[str, ...]], list[str]] = {}

    def rules(self) -> Iterator[NetworkRule]:
        """One rule for each decision and bound."""
        for (decision, methods, paths), hosts in self._hosts.items():
            if hosts:
                yield NetworkRule("", decision, tuple(dict.fromkeys(hosts)), "", methods, paths)

    def skip(self, part: Value, name: str, prefix: str = "") -> None:
        """Pass over a part, unless its name suggests network rules that are misspelt or in the wrong place."""
        word = name.lower().rpartition("/")[2].partition("@")[0]
        if difflib.get_close_matches(word, _HOLDS_DENIES, cutoff=0.85):
            raise part.error(f'unknown key "{name}", which may hold denies', "check its spelling and its indentation")
        self.skipped.append(prefix + name)

    def schema_1(self, root: Value) -> None:
        network = root["network"].only(
            "allowedDomains", "deniedDomains", "serviceDomains", "serviceAuth", "publishedPorts"
        )
        self._entries("allow", network["allowedDomains"])
        self._entries("deny", network["deniedDomains"])
        self.skipped += ["network.publishedPorts"] * bool(network["publishedPorts"])
        hosts: dict[str, list[str]] = {}
        for host, service in network["serviceDomains"].entries().items():
            service.parsed(_service)
            hosts.setdefault(service.text(), []).append(service.parsed(_host, host))
        credentials = root["credentials"]
        for name, found in hosts.items():
            variables = credentials["sources"][name]["env"].one_or_more() if credentials.is_mapping else []
            header = network["serviceAuth"][name]["headerName"].text()
            variable = variables[0].text() if variables else ""
            self.wishes.append(SecretRequest(name.lower(), tuple(found), (header.lower(),) * bool(header), variable))

    def schema_2(self, root: Value) -> None:
        for key, value in root["permissions"].entries().items():
            if key != "network":
                self.skip(value, key, "permissions.")
        self._lists(root["permissions"]["network"])
        if not root["credentials"].is_mapping:
            for credential in root["credentials"].items():
                self._credential(credential)

    def schema_3(self, capabilities: Value, *, in_group: bool = False) -> None:
        for capability in capabilities.items():
            if (group := capability["group"]) and not in_group:
                self.schema_3(group["capabilities"], in_group=True)
                continue
            kind, config = capability["type"].text().lower(), capability["config"]
            if kind in (f"{NETWORK_POLICY}1", f"{NETWORK_POLICY}2"):
                self._lists(config.only("install", "runtime")["runtime"])
                # Nothing is installed here, and these grants are meant to close before the agent starts.
                self.skipped += ["hosts of the install phase"] * bool(config["install"])
            elif kind.startswith(NETWORK_POLICY) or not kind:
                raise capability.error(f'the capability "{kind}" cannot be read, and may hold denies')
            elif kind in (f"{_CREDENTIAL}1", f"{_CREDENTIAL}2"):
                phases = [phase.text().lower() for phase in config["phase"].one_or_more()]
                if phases and "runtime" not in phases:
                    self.skipped.append("credentials of the install phase")
                else:
                    self._credential(config)
            else:
                self.skip(capability, kind.removeprefix("com.docker.sandbox/"))

    def _lists(self, lists: Value) -> None:
        self._entries("allow", lists.only("allow", "deny")["allow"])
        self._entries("deny", lists["deny"])

    def _entries(self, decision: Literal["allow", "deny"], entries: Value) -> None:
        for entry in entries.items():
            if not entry.is_mapping:
                self._hosts.setdefault((decision, (), ()), []).extend(_hosts([entry]))
                continue
            for key, value in entry.only("hosts", "methods", "paths").entries().items():
                if not value.items():
                    raise value.error(f'"{key}" is empty', "add an entry, or leave the key out")
            if not entry["hosts"]:
                raise entry.error('"hosts" is missing')
            hosts = _hosts(entry["hosts"].items())
            methods = tuple(method.parsed(parse_method) for method in entry["methods"].items())
            paths = tuple(path.parsed(parse_path_pattern) for path in entry["paths"].items())
            if paths and not methods:
                raise entry["paths"].error('"paths" needs "methods"', "add methods: [ANY], or those that you mean")
            if methods and any("/" in host for host in hosts):
                raise entry["hosts"].error("an HTTP rule cannot cover a range", "name a host")
            self._hosts.setdefault((decision, methods, paths), []).extend(hosts)

    def _credential(self, credential: Value) -> None:
        service, key = credential["service"].parsed(_service), credential["apiKey"]
        self.skipped += [f"OAuth for {service}"] * bool(credential["oauth"])
        injections = key["inject"].items()
        headers = dict.fromkeys(one["header"].text().lower() or "authorization" for one in injections)
        if hosts := _hosts([one["domain"] for one in injections]):
            self.wishes.append(SecretRequest(service, hosts, tuple(headers), key["name"].text()))
