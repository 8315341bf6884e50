"""The shipped starting points for a local policy."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ...policy.errors import SbxError
from ...policy.model import NetworkRule, Policy
from ...policy.network import rule_search
from .. import files, paths
from . import large_files
from .edit import editing, local_path
from .parse import check_once, load_policy

TITLES = {"allow-all": "Open", "balanced": "Balanced", "deny-all": "Locked Down"}
REGISTRIES_RULE = "default-package-managers"


def load(preset: str) -> Policy:
    network = load_policy(paths.shipped("presets", f"{preset}.toml")).network
    filesystem = load_policy(paths.shipped("presets", "filesystem.toml")).filesystem
    return Policy(TITLES[preset], network=network, filesystem=filesystem)


def named(name: str) -> str | None:
    """The preset with this name or title, in any case."""
    return next((key for key, title in TITLES.items() if name.lower() in (key, title.lower())), None)


def chosen() -> str | None:
    """The preset that the local policy began from."""
    path = local_path()
    if not files.exists(path):
        return None
    if not files.is_large(files.stamp(path)):
        return check_once(files.read_text(path), path, "local", os.path.basename(path)).values.get("preset")
    checked = large_files.check(path, "local")
    checked.without_network(path, "local")
    return (checked.outline or {}).get("preset")


def refuse_second(preset: object) -> None:
    """Raise if a preset was already chosen, as a second one would only add to its allows."""
    if preset:
        raise SbxError(f"the policy already began from the preset {preset}", "sbx policy reset, to start again")


def apply(preset: str, registries: Sequence[str] = ()) -> None:
    """Add a preset's rules, and one for the machine's package registries, to the rules already there."""
    policy = load(preset)
    learned = [NetworkRule(REGISTRIES_RULE, "allow", tuple(registries), REGISTRIES_RULE)] if registries else []
    with editing(local_path()) as draft:
        refuse_second(draft.document.get("preset"))
        draft.document["preset"] = preset
        for network_rule in (*policy.network, *learned):
            draft.add("network", network_rule._asdict())
        for filesystem_rule in policy.filesystem:
            draft.add("filesystem", filesystem_rule._asdict())


def add_registries(hosts: Sequence[str], *, may_create: bool) -> bool:
    """Add to the rule for the machine's package registries. False if that is gone, or no longer allows."""
    with editing(local_path()) as draft:
        found = next(iter(rule_search.with_id(draft.policy.network, REGISTRIES_RULE)), None)
        if found is None and may_create:
            draft.add("network", NetworkRule(REGISTRIES_RULE, "allow", tuple(hosts), REGISTRIES_RULE)._asdict())
        elif found and found.rule.decision == "allow":
            draft.add_resources("network", found.position, [one for one in hosts if one not in found.patterns])
        else:
            return False
    return True
