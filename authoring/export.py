"""All the rules that apply to one sandbox, gathered into one policy or one kit."""

from __future__ import annotations

import io
from typing import Any

from ruamel.yaml import YAML

from ..policy.errors import SbxError
from ..policy.model import NetworkRule, Policy
from ..store.snapshot import Snapshot
from .kits.spec import NETWORK_POLICY


def gather(snapshot: Snapshot, sandbox: str, *, own_only: bool) -> Policy:
    """The active rules. `own_only` leaves out the policies that other sandboxes have too."""
    scope, governed = f"sandbox:{sandbox}", snapshot.engine.governed
    applying = snapshot.engine.policies_for(snapshot.subject(sandbox))
    policies = [one for one in applying if one.scope == scope or not own_only]
    if len(confining := [one for one in policies if one.git]) > 1:
        names = " and ".join(one.name for one in confining)
        raise SbxError(f"{names} each confine git, and in one file their entries would add up", "export with --own")
    return Policy(
        f"exported-{sandbox}",
        scope=scope,
        network=tuple(rule for one in policies for rule in one.network if one.is_active(rule.decision, governed)),
        filesystem=tuple(rule for one in policies for rule in one.filesystem if one.is_active(rule.decision, governed)),
        commands=tuple(rule for one in policies for rule in one.commands if one.is_active(rule.action, governed)),
        git=confining[0].git if confining else (),
    )


def kit_text(policy: Policy) -> str:
    """The network rules as a mixin of schema 3, the only one that has HTTP rules."""
    runtime = {
        decision: entries
        for decision in ("allow", "deny")
        if (entries := _entries([rule for rule in policy.network if rule.decision == decision]))
    }
    version = 2 if any(rule.methods for rule in policy.network) else 1
    kit = {
        "schemaVersion": "3",
        "kind": "mixin",
        "displayName": policy.name,
        "capabilities": [{"type": f"{NETWORK_POLICY}{version}", "config": {"runtime": runtime}}],
    }
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(kit, text)
    return "# syntax=docker/sandbox-kit:3\n" + text.getvalue()


def _entries(rules: list[NetworkRule]) -> list[Any]:
    hosts = dict.fromkeys(host for rule in rules if not rule.methods for host in rule.resources)
    http_rules = [
        {"hosts": list(rule.resources), "methods": ["ANY"] if "ANY" in rule.methods else list(rule.methods)}
        | ({"paths": list(rule.paths)} if rule.paths else {})
        for rule in rules
        if rule.methods
    ]
    return [*hosts, *http_rules]
