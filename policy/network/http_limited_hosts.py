"""Hosts that are open to some HTTP requests only. A plain allow on such a host opens it to all."""

from __future__ import annotations

from ..engine import Engine
from ..model import Subject
from .hosts import Target
from .index import HostIndex
from .patterns import HostPattern, parse_pattern


class HttpLimitedHosts:
    """The hosts of the active HTTP allows: those for one subject, or with None those for any."""

    def __init__(self, engine: Engine, subject: Subject | None) -> None:
        self._patterns = [
            parse_pattern(resource)
            for policy in (engine.policies_for(subject) if subject else engine.policies)
            for rule in policy.network
            if rule.methods and rule.decision == "allow" and policy.is_active("allow", engine.governed)
            for resource in rule.resources
        ]
        self._index = HostIndex((pattern, None) for pattern in self._patterns)

    def on(self, target: Target) -> bool:
        return any(pattern.port in (None, target.port) for pattern, _ in self._index.for_host(target.host))

    def below(self, parent: Target) -> bool:
        """Whether `*.PARENT` covers any such host."""
        patterns = (pattern for pattern in self._patterns if pattern.port in (None, parent.port))
        return any(_reaches_below(pattern, parent.host) for pattern in patterns)


def _reaches_below(pattern: HostPattern, parent: str) -> bool:
    if pattern.kind in ("everything", "range"):
        return pattern.kind == "everything"
    its_parent = pattern._replace(host=pattern.host.removeprefix("**.").partition(".")[2])
    return its_parent.matches_name(parent) or pattern.matches_name(f"any.{parent}")
