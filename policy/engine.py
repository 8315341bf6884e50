"""The engine that every path asks: the proxy, the resolver, the guard, mounts and `sbx policy check`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from .approvals import answer_counts
from .model import (
    Decision,
    Governance,
    Grant,
    GrantKind,
    Lifetime,
    Policy,
    Subject,
)

if TYPE_CHECKING:
    from .identity_map import Identities
    from .network.view import NetworkView, RuleIndex


class Engine:
    """A fixed set of policies. A change of policy makes a new engine, which takes over unchanged indexes.

    With a `refusal`, as when a policy does not load, that decision answers every request. The network and filesystem
    modules are imported on first use, because the guard, which starts once for every command, needs neither.
    """

    def __init__(
        self,
        policies: Sequence[Policy],
        *,
        governance: Governance | None = None,
        refusal: Decision | None = None,
        grants: Sequence[Grant] = (),
        home: str = "/",
        previous: Engine | None = None,
    ) -> None:
        self.policies = tuple(policies)
        self.governance = governance
        self.refusal = refusal
        self.grants = tuple(grants)
        self.has_identities = any(policy.identities for policy in self.policies)
        self._home = home
        self._views: dict[tuple[Subject, Grant | None], NetworkView] = {}
        known = previous._indexes if previous else {}
        self._indexes: dict[int, RuleIndex] = {
            id(policy): known[id(policy)] for policy in self.policies if id(policy) in known
        }

    @property
    def governed(self) -> bool:
        return self.governance is not None

    @cached_property
    def identities(self) -> Identities:
        from .identity_map import Identities

        return Identities(self.policies, governed=self.governed)

    def refusing(self, refusal: Decision) -> Engine:
        """The same policies, but with this answer to every request."""
        return Engine(
            self.policies,
            governance=self.governance,
            refusal=refusal,
            grants=self.grants,
            home=self._home,
            previous=self,
        )

    def policies_for(self, subject: Subject) -> list[Policy]:
        return [policy for policy in self.policies if policy.applies_to(subject)]

    def network(self, subject: Subject, held: Grant | None = None) -> NetworkView:
        """A subject's network rules. `held` is a one-time grant that the connection in question has already spent."""
        if (subject, held) not in self._views:
            from .network.view import NetworkView

            self._views[subject, held] = NetworkView(
                [(policy, self._index(policy)) for policy in self.policies_for(subject) if policy.network],
                governed=self.governed,
                audit=subject.audit,
                grants=[
                    grant for grant in (*self.grants_for(subject), held) if grant and grant.kind is GrantKind.NETWORK
                ],
                refusal=self.refusal,
            )
        return self._views[subject, held]

    def filesystem(self, subject: Subject, path: str, action: str) -> Decision:
        """Judge `read` or `write` on an absolute path whose links are resolved."""
        from .filesystem import decide_path

        return self.refusal or decide_path(self.policies_for(subject), path, action, self._home, self.governed)

    def command_policies(self, subject: Subject) -> list[Policy]:
        """The policies that hold command rules or confine git for a subject, without their inactive rules."""
        return [
            policy._replace(
                network=(),
                filesystem=(),
                commands=tuple(rule for rule in policy.commands if policy.is_active(rule.action, self.governed)),
            )
            for policy in self.policies_for(subject)
            if policy.commands or policy.git or policy.server_names
        ]

    def grants_for(self, subject: Subject) -> list[Grant]:
        """A subject's grants. A standing one amounts to a local allow, so governance switches it off too.

        Nor does a local answer count for a rule that the organisation's endpoint answers.
        """
        own = (grant for grant in self.grants if grant.sandbox == subject.sandbox)
        if not self.governed:
            return list(own)
        policies, passing = self.policies_for(subject), (one for one in own if one.lifetime is not Lifetime.STANDING)
        return [grant for grant in passing if answer_counts(policies, grant.rule_id, grant.id)]

    def _index(self, policy: Policy) -> RuleIndex:
        from .network.view import index_policy

        if id(policy) not in self._indexes:
            self._indexes[id(policy)] = index_policy(policy)
        return self._indexes[id(policy)]
