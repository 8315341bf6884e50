"""Smokescreen's egress ACL. Its `*.example.com` is every name below the domain, at any depth."""

from __future__ import annotations

import re

from ..yaml_reader import Document, Value
from .reading import Reading, with_deep_wildcard

_RULE_KEYS = ("name", "project", "action", "allowed_domains")


def is_smokescreen(text: str) -> bool:
    return re.search(r"""(?im)^[ \t-]*["']?(global_(allow|deny)_list|allowed_domains)["']?[ \t]*:""", text) is not None


def read(text: str, reading: Reading) -> None:
    root = Document(reading.file, "ACL").parse(text)
    root.only("version", "services", "default", "global_allow_list", "global_deny_list")
    _take(root[f"global_{reading.side}_list"], reading)
    reading.for_other_side += len(root[f"global_{reading.other_side}_list"].items())
    rules = [(service["name"].literal(), service) for service in root["services"].items()]
    for name, rule in (*rules, ("default", root["default"])):
        domains = rule["allowed_domains"]
        if reading.side == "deny":
            reading.for_other_side += len(domains.items())
            continue
        if domains.items() and reading.takes_part(name):
            _take(domains, reading)
        if reading.only and name not in reading.only:
            continue
        if (action := rule["action"].literal().lower()) in ("open", "report"):
            reading.leave_out(f'the action "{action}" of "{name}", which lets every other host through')
        for key in (key for key in rule.entries() if key not in _RULE_KEYS):
            reading.leave_out(f'"{key}" of "{name}"')
    if root["global_deny_list"].items() and any(rule["allowed_domains"].items() for _, rule in rules):
        reading.note("here a deny beats every allow; in Smokescreen a service's own list beat the global deny list")


def _take(domains: Value, reading: Reading) -> None:
    for entry in domains.items():
        reading.add(entry.parsed(lambda text: with_deep_wildcard(text, reading)))
