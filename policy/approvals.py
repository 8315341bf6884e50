"""Which grant answers an `ask`. This only looks; `store.approvals.grants` spends a grant that is for one use."""

from __future__ import annotations

from collections.abc import Iterable

from .api_targets import split_call
from .model import APPROVED, ApprovalEndpoint, Cause, Decision, Grant, GrantKind, Lifetime, Policy, Verdict

# How the id ends of an approval that an organisation's endpoint gave.
FROM_ENDPOINT = "-org"


def endpoint_for(policies: Iterable[Policy], rule_id: str) -> ApprovalEndpoint | None:
    """The endpoint that alone answers a rule. It goes by the id, as a sandbox may lie about the rest of a decision."""
    for policy in policies:
        if policy.approval_endpoint and any(rule.id == rule_id and rule.action == "ask" for rule in policy.commands):
            return policy.approval_endpoint
    return None


def answer_counts(policies: Iterable[Policy], rule_id: str, approval_id: str) -> bool:
    """False for a local answer to a rule that only an organisation's endpoint answers."""
    return approval_id.partition(".")[0].endswith(FROM_ENDPOINT) or not endpoint_for(policies, rule_id)


def command_grant(grants: Iterable[Grant], decision: Decision, text: str, *, at_shim: bool) -> Grant | None:
    """The grant for a command's line. Only a shim may take a pass, or a hook would turn one use into two."""
    kinds = (GrantKind.COMMAND, GrantKind.SHIM_PASS) if at_shim else (GrantKind.COMMAND,)
    return _answer(decision, (grant for grant in grants if grant.kind in kinds and _covers(grant, text)))


def _covers(grant: Grant, line: str) -> bool:
    from .approved_commands import is_on_target, split_target, turns_out_as

    (granted, shown), (command, target) = split_target(grant.resource), split_target(line)
    is_same = turns_out_as(granted, command) if grant.kind is GrantKind.SHIM_PASS else granted == command
    return is_same and is_on_target(shown, target)


def api_grant(grants: Iterable[Grant], decision: Decision, call_text: str) -> Grant | None:
    """The grant for an API call. Those that 0.1.0 gave, for a whole operation or a whole rule, hold until they end."""
    own = [(GrantKind.API_CALL, text) for text in (call_text, split_call(call_text)[0])]
    fitting = (grant for grant in grants if grant.kind is GrantKind.API_WINDOW or (grant.kind, grant.resource) in own)
    return _answer(decision, fitting)


def approved(decision: Decision) -> Decision:
    """An `ask` that a grant has answered."""
    return decision._replace(verdict=Verdict.ALLOW, reason=APPROVED, remedy="", cause=Cause.APPROVAL)


def _answer(decision: Decision, grants: Iterable[Grant]) -> Grant | None:
    if decision.verdict is not Verdict.ASK:
        return None
    under_rule = (grant for grant in grants if grant.rule_id == decision.rule_id)
    # A lasting grant is preferred, so that one for a single use is not spent for nothing.
    return min(under_rule, key=lambda grant: grant.lifetime is Lifetime.ONCE, default=None)
