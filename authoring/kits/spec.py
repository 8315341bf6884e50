"""The network and credential parts of Docker's kit files, in schemas 1, 2 and 3."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ...policy.model import NetworkRule
from ...policy.network.http_rules import parse_method, parse_path_pattern
from ...policy.network.patterns import parse_pattern
from ...store.policies.parse import check_name, check_one_path
from ...store.toml_reader import FileError
from ..yaml_reader import Document, Value
from . import unread

NETWORK_POLICY = "com.docker.sandbox/network-policy@"
_CREDENTIAL = "com.docker.sandbox/credential@"

_USUAL_NAMES = ("spec", "kit")
_READ = (
    *("schemaVersion", "kind", "name", "args"),
    *("network", "caps", "permissions", "capabilities"),
    *("credentials", "secrets", "egress"),
)
# The keys by which a kit takes in other kits.
_INCLUDES = ("extends", "mixins", "kits")
_DESCRIPTIVE = ("displayName", "description", "version", "author", "sourceUrl", "sourceURL", "licenses", "iconUrl")


class SecretRequest(NamedTuple):
    """A kit's request to have a service's secret sent to some hosts. `variable` is empty if the kit names none."""

    service: str
    hosts: tuple[str, ...]
    headers: tuple[str, ...]
    variable: str


class Kit(NamedTuple):
    """What a kit's file holds for us.

    `skipped` names the parts that were not used, `arguments` those that the kit declares, and `includes` the other kits
    that it builds on, as it refers to them.
    """

    name: str
    network: tuple[NetworkRule, ...]
    secret_requests: tuple[SecretRequest, ...]
    skipped: tuple[str, ...]
    arguments: tuple[str, ...]
    includes: tuple[str, ...]


def load(path: str, arguments: Mapping[str, str]) -> Kit:
    """Read a kit's file, or the one in a kit's folder."""
    file, *other_files = _locate(os.path.expanduser(path))
    document = Document(file)
    root = document.root()
    version = root["schemaVersion"]
    if not version:
        raise root.error('"schemaVersion" is missing, so this is not a kit', 'add schemaVersion: "3", or "2" or "1"')
    if version.literal() not in ("1", "2", "3"):
        raise version.error(f'schema "{version.literal()}" is not supported', 'use "1", "2" or "3"')
    document.arguments = {name: _argument(name, spec, arguments) for name, spec in root["args"].entries().items()}
    # The schemas keep these parts under different keys, so all are looked for: a deny under an older key still counts.
    reader = _Reader()
    reader.schema_1(root)
    reader.schema_2(root)
    reader.schema_3(root["capabilities"])
    for key, value in root.entries().items():
        if key not in (*_READ, *_INCLUDES, *_DESCRIPTIVE):
            reader.skip(value, key)
            unread.check_unknown_key(value, key)
    unread.check_for_denies(root)
    reader.skipped += (f"the file {other}, which needs a --kit of its own" for other in other_files)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", root["name"].text() or _name_from(document.file)).strip("-._")[:64]
    return Kit(
        name=name or "kit",
        network=tuple(reader.rules()),
        secret_requests=tuple(reader.secret_requests),
        skipped=tuple(dict.fromkeys(reader.skipped)),
        arguments=tuple(document.arguments),
        includes=tuple(_includes(root)),
    )


def _includes(root: Value) -> Iterator[str]:
    for key in _INCLUDES:
        for entry in root[key].one_or_more():
            reference = entry["ref"].text() if entry.is_mapping else entry.text()
            if entry.is_mapping and not reference:
                raise entry.error('"ref" is missing, so the kit that this entry takes in is unknown')
            if reference:
                yield reference


def _locate(path: str) -> list[str]:
    """The kit files at a path, with the one to read first."""
    if not os.path.exists(path):
        raise FileError(path, 0, "no such kit", "give a kit's folder or YAML file; fetch a remote kit first")
    if not os.path.isdir(path):
        return [path]
    stems = (os.path.basename(os.path.abspath(path)), "kit", "spec")
    candidates = (os.path.join(path, stem + suffix) for stem in stems for suffix in (".yaml", ".yml"))
    if not (found := list(dict.fromkeys(filter(os.path.isfile, candidates)))):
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
    if text.partition(":")[0] == "*":
        text = text.replace("*", "**", 1)
    return str(parse_pattern(text))


def _hosts(values: list[Value]) -> tuple[str, ...]:
    """The patterns of a list's entries, less those that an argument left empty."""
    return tuple(dict.fromkeys(value.parsed(_host) for value in values if value.text()))


def _path(text: str) -> str:
    return parse_path_pattern(check_one_path(text))


def _service(text: str) -> str:
    return check_name(text, "service").lower()


def _without_host(service: str) -> str:
    return f"the {service} credential (it names no host)"


def _service_of_variable(variable: str) -> str:
    """The service that schema 1 takes a variable to belong to, when the kit does not say."""
    name = variable.lower()
    return "github" if name == "gh_token" else re.sub(r"_(api_key|token|key|secret)$", "", name)


def _schema_1_variables(root: Value) -> dict[str, str]:
    """Each service's variable. It is named in `credentials.sources`, in `secrets` or in `environment.proxyManaged`."""
    variables: dict[str, str] = {}
    sourced: set[str] = set()
    if root["credentials"].is_mapping:
        for service, source in root["credentials"]["sources"].entries().items():
            names = [name.text() for name in source["env"].one_or_more()]
            variables[service.lower()] = names[0] if names else ""
            sourced.update(names)
    listed = root["secrets"].one_or_more()
    if root["environment"].is_mapping:
        listed += root["environment"]["proxyManaged"].one_or_more()
    for name in (entry.text() for entry in listed):
        service = _service_of_variable(name)
        if name and name not in sourced and not variables.get(service):
            variables[service] = name
    return variables


class _Reader:
    """Gathers the rules and the secret requests of one kit, and the names of the parts that it skips."""

    def __init__(self) -> None:
        self.skipped: list[str] = []
        self.secret_requests: list[SecretRequest] = []
        self._hosts: dict[tuple[Literal["allow", "deny"], tuple[str, ...], tuple[str, ...]], list[str]] = {}

    def rules(self) -> Iterator[NetworkRule]:
        """One rule for all the hosts that share a decision, methods and paths."""
        for (decision, methods, paths), hosts in self._hosts.items():
            if hosts:
                yield NetworkRule("", decision, tuple(dict.fromkeys(hosts)), "", methods, paths)

    def skip(self, part: Value, name: str, prefix: str = "") -> None:
        """Pass over a part, unless its name suggests network rules that are misspelt or in the wrong place."""
        unread.check_name(part, name)
        self.skipped.append(prefix + name)

    def schema_1(self, root: Value) -> None:
        network = root["network"].only(
            "allowedDomains", "deniedDomains", "serviceDomains", "serviceAuth", "publishedPorts"
        )
        self._entries("allow", network["allowedDomains"])
        self._entries("deny", network["deniedDomains"])
        if network["publishedPorts"]:
            self.skipped.append("network.publishedPorts")
        hosts: dict[str, list[str]] = {}
        # `egress` is the earlier spelling of `network.serviceDomains`.
        for host, service in (root["egress"].entries() | network["serviceDomains"].entries()).items():
            unread.check_service_domain(host, service)
            service.parsed(_service)
            hosts.setdefault(service.text(), []).append(service.parsed(_host, host))
        variables = _schema_1_variables(root)
        for name, found in hosts.items():
            header = network["serviceAuth"][name]["headerName"].text().lower()
            headers = (header,) if header else ()
            self.secret_requests.append(
                SecretRequest(name.lower(), tuple(found), headers, variables.pop(name.lower(), ""))
            )
        self.skipped += map(_without_host, variables)

    def schema_2(self, root: Value) -> None:
        # `caps` is the earlier spelling of `permissions`.
        for section in ("caps", "permissions"):
            self._lists(root[section]["network"])
            for key, value in root[section].entries().items():
                if key != "network":
                    self.skip(value, key, f"{section}.")
                    unread.check_unknown_key(value, key)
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
                self._install_phase(config["install"])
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
                unread.check_unknown_capability(capability, kind)

    def _install_phase(self, lists: Value) -> None:
        """These rules end before the agent starts, and nothing is installed here, so no request falls under them."""
        if not lists:
            return
        phase = _Reader()
        phase._lists(lists)
        denied = [host for rule in phase.rules() if rule.decision == "deny" for host in rule.resources]
        self.skipped.append("hosts of the install phase")
        if denied:
            self.skipped.append(f"denies that hold only while it installs ({', '.join(denied)})")

    def _lists(self, lists: Value) -> None:
        self._entries("allow", lists.only("allow", "deny")["allow"])
        self._entries("deny", lists["deny"])

    def _entries(self, decision: Literal["allow", "deny"], entries: Value) -> None:
        entries.mark_read()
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
            paths = tuple(path.parsed(_path) for path in entry["paths"].items())
            if paths and not methods:
                raise entry["paths"].error('"paths" needs "methods"', "add methods: [ANY], or those that you mean")
            if methods and any("/" in host for host in hosts):
                raise entry["hosts"].error("an HTTP rule cannot cover a range", "name a host")
            self._hosts.setdefault((decision, methods, paths), []).extend(hosts)

    def _credential(self, credential: Value) -> None:
        service, key = credential["service"].parsed(_service), credential["apiKey"]
        if credential["oauth"]:
            self.skipped.append(f"OAuth for {service}")
        injections = key["inject"].items()
        headers = dict.fromkeys(one["header"].text().lower() or "authorization" for one in injections)
        if hosts := _hosts([one["domain"] for one in injections]):
            self.secret_requests.append(SecretRequest(service, hosts, tuple(headers), key["name"].text()))
        elif key or not credential["oauth"]:
            self.skipped.append(_without_host(service))
