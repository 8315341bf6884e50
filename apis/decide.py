"""The one function that decides an API call, for the proxy and for `sbx policy check http` alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..policy.approvals import api_grant, approved
from ..policy.model import Decision, Grant, Verdict
from ..policy.network.host_set import is_listed
from ..store.settings import Settings
from .family import ApiFamily, Setup, families
from .request import ApiRequest
from .rules import ApiGuard, unreadable


class ApiDecision(NamedTuple):
    """The decision on one operation. If an approval allowed it, `grant` is that and `unapproved` the rule's `ask`."""

    family: ApiFamily
    operation: str
    decision: Decision
    grant: Grant | None = None
    unapproved: Decision | None = None


class ApiPolicy(NamedTuple):
    """All that a sandbox's API calls are decided by. With a `refusal`, that is the answer to every call."""

    rules: ApiGuard
    settings: Settings
    grants: Sequence[Grant] = ()
    refusal: Decision | None = None

    def concerns(self, request: ApiRequest) -> bool:
        """Whether the request may be a call to any API. If not, the other methods have nothing to say of it."""
        return bool(self._claims(request))

    def body_limit(self, request: ApiRequest) -> int:
        """How many bytes of the body `decide` needs."""
        return max((family.body_limit(request, setup) for _, family, setup in self._claims(request)), default=0)

    def slow_steps(self, request: ApiRequest) -> list[Callable[[], object]]:
        return [step for _, family, setup in self._claims(request) for step in family.slow_steps(request, setup)]

    def decide(self, request: ApiRequest) -> list[ApiDecision]:
        """A decision for each operation of a request that a rule bears on, the strictest first. Nothing is spent.

        Every family that claims the request judges it, so listing a host for one family hides it from no other.
        """
        decided = [one for claim in self._claims(request) for one in self._decide_as(request, *claim)]
        return sorted(decided, key=lambda one: -one.decision.verdict.strictness)

    def _claims(self, request: ApiRequest) -> list[tuple[str, ApiFamily, Setup]]:
        claims = []
        for entry, family in families():
            setup = Setup(is_listed(self.settings.api_hosts.get(entry.setting, ()), request.target), self.rules.guards)
            if family.claims(request, setup):
                claims.append((entry.name, family, setup))
        return claims

    def _decide_as(self, request: ApiRequest, name: str, family: ApiFamily, setup: Setup) -> list[ApiDecision]:
        if self.refusal:
            return [ApiDecision(family, f"{name}:?", self.refusal)]
        call = family.recognise(request, setup)
        judged = self.rules.judge(call)
        # A rule's own block says more than "unreadable", but an allow or an ask may be for the wrong operation.
        if call.doubt and not any(decision.verdict is Verdict.DENY for _, decision in judged):
            return [ApiDecision(family, f"{call.service or name}:?", unreadable(call.doubt))]
        decided = []
        for operation, decision in judged:
            if grant := api_grant(self.grants, decision, operation):
                decided.append(ApiDecision(family, operation, approved(decision), grant, decision))
            else:
                decided.append(ApiDecision(family, operation, decision))
        return decided
