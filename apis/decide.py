"""The one function that decides an API call, for the proxy and for `sbx policy check http` alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..policy.api_families import FamilyEntry
from ..policy.api_targets import NOT_KNOWN, Facts, call_text
from ..policy.approvals import api_grant, approved
from ..policy.commands import Match
from ..policy.model import Decision, Grant, ServerName, Verdict
from ..policy.network.host_set import is_listed
from ..policy.network.hosts import Target
from ..store.settings import Settings
from .family import ApiFamily, Setup, families, family_of
from .request import ApiCall, ApiRequest, Question
from .rules import ApiGuard, unreadable
from .running import RunningCommand, commands_behind

# For one request. What further questions would have established stays unknown.
MAX_QUESTIONS = 20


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

    def prefix_reader(self, request: ApiRequest) -> Callable[[bytes], bool] | None:
        """Where every family that needs the body needs only its start, what tells when that has come."""
        needing = [family for _, family, setup in self._claims(request) if family.body_limit(request, setup)]
        readers = [family.prefix_reader(request) for family in needing]
        return readers[0] if readers and all(readers) else None

    def slow_steps(self, request: ApiRequest) -> list[Callable[[], object]]:
        return [step for _, family, setup in self._claims(request) for step in family.slow_steps(request, setup)]

    def questions(self, request: ApiRequest) -> list[Question]:
        asked = (one for _, family, setup in self._claims(request) for one in family.questions(request, setup))
        return list(dict.fromkeys(asked))[:MAX_QUESTIONS]

    def must_read(self, target: Target) -> bool:
        """Whether the rules cannot hold unless a host's requests are read."""
        if any(is_listed(hosts, target) for hosts in self.settings.api_hosts.values()):
            return True
        return self.rules.reads_more_hosts and any(
            family.must_read(target, self.setup(entry, target)) for entry, family in families()
        )

    def decide(self, request: ApiRequest, running: Sequence[RunningCommand] = ()) -> list[ApiDecision]:
        """A decision for each operation of a request that a rule bears on, the strictest first. Nothing is spent.

        Every family that claims the request judges it, so listing a host for one family hides it from no other.
        `running` are the commands that sent the request. They count only where it would be refused without them.
        """
        decided = []
        for entry, family, setup in self._claims(request):
            call = ApiCall() if self.refusal else family.recognise(request, setup)
            for part in call.parts or [call]:
                decided += self.decide_call(entry, part, request.target, running)
        return strictest_first(decided)

    def decide_call(
        self,
        entry: FamilyEntry,
        call: ApiCall,
        server: Target,
        running: Sequence[RunningCommand] = (),
        matched: Sequence[Match] = (),
    ) -> list[ApiDecision]:
        """As `decide`, for one call that is recognised already. `matched` are further rules that cover it."""
        family, call = family_of(entry), call._replace(service=call.service or entry.name)
        name = call.operations[0][0] if call.operations else f"{call.service}:?"
        confined = [ApiDecision(family, name, call.target, call.confined)] if call.confined else []
        if self.refusal:
            return [ApiDecision(family, name, call.target, self.refusal)]
        if call.confined and not call.confined.allowed:
            return confined
        org_target = _as_organisation_names_it(call.target, server, self.server_names)
        judged = self.rules.judge(call, org_target, commands_behind(call, entry, running), matched)
        # A rule's own block says more than "unreadable", but an allow or an ask may be for the wrong operation.
        if call.doubt and not any(decision.verdict is Verdict.DENY for _, decision in judged):
            return [ApiDecision(family, f"{call.service}:?", call.target, unreadable(call.doubt))]
        decided = [ApiDecision(family, name, call.target, decision) for name, decision in judged]
        return list(map(self._after_grants, decided)) or confined

    def _claims(self, request: ApiRequest) -> list[tuple[FamilyEntry, ApiFamily, Setup]]:
        claims = ((entry, family, self.setup(entry, request.target)) for entry, family in families())
        return [(entry, family, setup) for entry, family, setup in claims if family.claims(request, setup)]

    def setup(self, entry: FamilyEntry, target: Target) -> Setup:
        registered = is_listed(self.settings.api_hosts.get(entry.setting, ()), target)
        return Setup(registered, self.rules.guards, self.rules.has_read_only_rule(entry.name), self.rules.confinement)

    def _after_grants(self, one: ApiDecision) -> ApiDecision:
        if one.decision.verdict is Verdict.ASK and (grant := api_grant(self.grants, one.decision, one.text)):
            return one._replace(decision=approved(one.decision), grant=grant, unapproved=one.decision)
        return one


def strictest_first(decided: Sequence[ApiDecision]) -> list[ApiDecision]:
    return sorted(decided, key=lambda one: -one.decision.verdict.strictness)


def _as_organisation_names_it(target: Facts, server: Target, names: Sequence[ServerName]) -> Facts:
    """A user chooses the names in a kubeconfig, so an organisation's rules go by the names that it has given."""
    given = [(one.condition, one.name) for one in names if is_listed((one.host,), server)]
    replaced = {condition for condition, _ in given}
    kept = [(fact, value) for fact, value in target if fact not in replaced]
    # Another server that was stored under one of the organisation's names gets none of that name's exceptions.
    borrowed = [(one.condition, NOT_KNOWN) for one in names if (one.condition, one.name) in kept]
    return (*given, *kept, *borrowed)
