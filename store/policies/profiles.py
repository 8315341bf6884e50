"""Profiles: the names that policies, local or an organisation's, give in `applies_to = "profile:NAME"`."""

from __future__ import annotations

from ...policy.errors import SbxError
from ...policy.model import Policy
from ..snapshot import Snapshot
from ..toml_reader import suggestion
from .parse import check_name


def defined(snapshot: Snapshot) -> dict[str, list[Policy]]:
    """Each profile's policies, by the profile's name."""
    found: dict[str, list[Policy]] = {}
    for policy in sorted(snapshot.engine.policies, key=lambda policy: policy.scope):
        if policy.scope.startswith("profile:"):
            found.setdefault(policy.scope.removeprefix("profile:"), []).append(policy)
    return found


def check(snapshot: Snapshot, name: str) -> str:
    """Refuse a name that no policy has, as a misspelt one would leave a sandbox without the profile's denies."""
    known = defined(snapshot)
    if check_name(name, "profile") not in known:
        remedy = suggestion(name, known) if known else f'write a policy file with applies_to = "profile:{name}"'
        raise SbxError(f'no profile is named "{name}"', remedy)
    return name
