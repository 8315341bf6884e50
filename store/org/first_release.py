"""Having the first release say that it must be upgraded, when a bundle holds what it cannot read.

It refuses any key that it does not know, and keeps its last good policy. But it reports that as a typing mistake. So
such a bundle opens with a notice: an entry that it fails on first, and whose name it prints. Later releases skip it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

NOTICE_FILE = "this bundle needs a newer release, so upgrade sbx-policy"
NOTICE_TEXT = "version = 2\n"

# What the first release reads. These lists are a record, and never change.
_TOP_KEYS = {"version", "name", "description", "preset", "applies_to", "network", "filesystem", "rules"}
_RULE_KEYS = {
    "network": {"id", "name", "description", "decision", "resources", "methods", "paths"},
    "filesystem": {"id", "name", "description", "decision", "resources", "actions"},
    "rules": {
        *("id", "description", "action", "severity", "command", "also", "requires_any", "unless", "usual_operands"),
        *("ends_in_list", "literal", "finding", "safer", "match", "not_match", "api"),
        *("aws_profile", "kube_context", "kube_namespace", "terraform_workspace"),
    },
}
_FINDINGS = {"destructive-plan", "vital-path", "every-object", "device", "guard-file"}
_API_FAMILIES = {"aws", "kubernetes"}


def unknown_in(values: dict[str, Any]) -> Iterator[str]:
    """The keys and values of a valid policy that the first release does not have."""
    yield from (key for key in values if key not in _TOP_KEYS)
    for section, known in _RULE_KEYS.items():
        for rule in values.get(section, ()):
            yield from (key for key in rule if key not in known)
    for rule in values.get("rules", ()):
        if "finding" in rule and rule["finding"].strip().lower() not in _FINDINGS:
            yield rule["finding"]
        yield from (operation for operation in rule.get("api", ()) if operation.partition(":")[0] not in _API_FAMILIES)
