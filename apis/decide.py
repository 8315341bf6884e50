"""The one function that decides an API call, for the proxy and for `sbx policy check http` alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..policy.api_families import FamilyEntry
from ..policy.api_targets import NOT_KNOWN, Facts, call_text
from ..policy.approvals import api_grant, approved
from ..policy.model import Decision, Grant, ServerName, Verdict
from ..policy.network.host_set import is_listed
from ..policy.network.hosts import Target
from ..store.settings import Settings
from .family import ApiFamily, Setup, families
from .request import ApiRequest
from .rules import ApiGuard, unreadable
from .running import RunningCommand, commands_behind


class ApiDecision(NamedTuple):
    """The decision on one operation. If an approval allowed it, `grant` is that and `unapproved` the rule's `ask`."""

    family: ApiFamily
    operation: str
    target: Facts
    decision: Decision
    grant: Grant | None = None
    unapproved: Decision | None = None

    @property
    def text(self) -> str:
        """The call as the log shows it, and as an approval names it."""
        return call_text(self.operation, self.target)


class ApiPolicy(NamedTuple):
    """All that a sandbox's API calls are decided by. With a `refusal`, that is the answer to every call."""

    rules: ApiGuard
    settings: Settings
    grants: Sequence[Grant] = ()
    refusal: Decision | None = None
    server_names: Sequence[ServerName] = ()

    def concerns(self, request: ApiRequest) -> bool:
        """Whether the request may be a call to any API. If not, the other methods have nothing to say of it."""
        return bool(self._claims(request))

    def body_limit(self, request: ApiRequest) -> int:
        """How many bytes of the body `decide` needs."""
        return max((family.body_limit(request, setup) for _, family, setup in self._claims(request)), default=0)

    def slow_steps(self, request: ApiRequest) -> list[Callable[[], object]]:
        return [step for _, family, setup in self._claims(request) for step in family.slow_steps(request, setup)]

    def decide(self, request: ApiRequest, running: Sequence[RunningCommand] = ()) -> list[ApiDecision]:
        """A decision for each operation of a request that a rule bears on, the strictest first. Nothing is spent.

        Every family that claims the request judges it, so listing a host for one family hides it from no other.
        `running` are the commands that sent the request. They count only where it would be refused without them.
        """
        decided = [one for claim in self._claims(request) for one in self._decide_as(request, running, *claim)]
        return sorted(decided, key=lambda one: -one.decision.verdict.strictness)

    def _claims(self, request: ApiRequest) -> list[tuple[FamilyEntry, ApiFamily, Setup]]:
        claims = []
        for entry, family in families():
            registered = is_listed(self.settings.api_hosts.get(entry.setting, ()), request.target)
            setup = Setup(registered, self.rules.guards, self.rules.has_read_only_rule(entry.name))
            if family.claims(request, setup):
                claims.append((entry, family, setup))
        return claims

    def _decide_as(
        self,
        request: ApiRequest,
        running: Sequence[RunningCommand],
        entry: FamilyEntry,
        family: ApiFamily,
        setup: Setup,
    ) -> list[ApiDecision]:
        if self.refusal:
            return [ApiDecision(family, f"{entry.name}:?", (), self.refusal)]
        call = family.recognise(request, setup)
        call = call._replace(service=call.service or entry.name)
        org_target = _as_organisation_names_it(call.target, request.target, self.server_names)
        judged = self.rules.judge(call, org_target, commands_behind(call, entry, running))
        # A rule's own block says more than "unreadable", but an allow or an ask may be for the wrong operation.
        if call.doubt and not any(decision.verdict is Verdict.DENY for _, decision in judged):
            return [ApiDecision(family, f"{call.service}:?", call.target, unreadable(call.doubt))]
        return [self._after_grants(ApiDecision(family, name, call.target, decision)) for name, decision in judged]

    def _after_grants(self, one: ApiDecision) -> ApiDecision:
        if one.decision.verdict is Verdict.ASK and (grant := api_grant(self.grants, one.decision, one.text)):
            return one._replace(decision=approved(one.decision), grant=grant, unapproved=one.decision)
        return one


def _as_organisation_names_it(target: Facts, server: Target, names: Sequence[ServerName]) -> Facts:
    """A user chooses the names in a kubeconfig, so an organisation's rules go by the names that it has given."""
    given = [(one.condition, one.name) for one in names if is_listed((one.host,), server)]
    replaced = {condition for condition, _ in given}
    kept = [(fact, value) for fact, value in target if fact not in replaced]
    # Another server that was stored under one of the organisation's names gets none of that name's exceptions.
    borrowed = [(one.condition, NOT_KNOWN) for one in names if (one.condition, one.name) in kept]
    return (*given, *kept, *borrowed)
