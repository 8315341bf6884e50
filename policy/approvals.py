"""Which grant answers an `ask`. This only looks; `store.approvals.grants` spends a grant that is for one use."""

from __future__ import annotations

from collections.abc import Iterable

from .model import APPROVED, Cause, Decision, Grant, GrantKind, Lifetime, Verdict

# The log and the approval queue write an API operation with this before it, to tell it from a shell command.
API_PREFIX = "api:"


def command_grant(grants: Iterable[Grant], decision: Decision, text: str, *, at_shim: bool) -> Grant | None:
    """The grant for a command's text. Only a shim may take a pass, or a hook would turn one use into two."""
    kinds = (GrantKind.COMMAND, GrantKind.SHIM_PASS) if at_shim else (GrantKind.COMMAND,)
    return _answer(decision, (grant for grant in grants if grant.kind in kinds and grant.resource == text))


def api_grant(grants: Iterable[Grant], decision: Decision, operation: str) -> Grant | None:
    """The grant for an API operation: its own, or the window of a command that was approved under the same rule."""
    own = (GrantKind.API_CALL, API_PREFIX + operation)
    fitting = (grant for grant in grants if grant.kind is GrantKind.API_WINDOW or (grant.kind, grant.resource) == own)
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
