"""Rules and decisions as they travel between a sandbox's guard and the daemon.

After an upgrade in place a new guard talks to the old daemon until that is restarted. So a decision's fields are the
seven that the first release knew, and the cause is worked out by the side that needs it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..policy.model import ApprovalEndpoint, Cause, CommandRule, Decision, Policy, ServerName, Verdict
from .command_policy import CommandPolicy

MAX_ANNOUNCED = 40


class Announced(NamedTuple):
    """A command in an admitted text that a shim or the proxy will meet again. `line` is how a shim would show it."""

    line: str
    rule_id: str
    # False if an exception allowed it.
    asks: bool


class WaitRequest(NamedTuple):
    """A command whose rule asks. Its caller can bear `patience` seconds in all, and has `waited` some of them."""

    decision: Decision
    text: str
    detail: str
    at_shim: bool
    patience: float
    waited: float


class Waited(NamedTuple):
    """How a wait ended. Without a `refusal`, the command is judged again. One that `stays_queued` had no answer."""

    refusal: str
    stays_queued: bool


def decode_wait(request: object) -> WaitRequest | None:
    """None for any other request. Raises `ValueError` if its decision is not one."""
    match request:
        case {"op": "wait", "request": [list(fields), str(text), str(detail), bool(at_shim), int(most), int(waited)]}:
            # They are in milliseconds.
            patience, so_far = (min(max(one, 0), 10**7) / 1000 for one in (most, waited))
            return WaitRequest(decode_decision(fields), text, detail, at_shim, patience, so_far)
    return None


def encode_wait(request: WaitRequest) -> dict[str, Any]:
    times = int(request.patience * 1000), int(request.waited * 1000)
    fields = encode_decision(request.decision), request.text, request.detail, request.at_shim
    return {"op": "wait", "request": [*fields, *times]}


def encode_policy(policy: CommandPolicy) -> dict[str, Any]:
    return {
        "policies": [[one.name, one.source, one.commands] for one in policy.policies],
        "server_names": [one.server_names for one in policy.policies],
        # A sandbox learns which policies have an approval endpoint, but not its URL, which may hold a password.
        "has_endpoint": [one.approval_endpoint is not None for one in policy.policies],
        "refusal": policy.refusal and encode_decision(policy.refusal),
        "governed": policy.governed,
        "support": policy.support,
    }


def decode_policy(reply: Any) -> CommandPolicy:
    policies = [
        Policy(name, source, commands=tuple(CommandRule(*_frozen(rule)) for rule in rules))
        for name, source, rules in reply["policies"]
    ]
    for place, names in enumerate(reply.get("server_names", ())):
        policies[place] = policies[place]._replace(server_names=tuple(ServerName(*one) for one in names))
    for place, has_endpoint in enumerate(reply.get("has_endpoint", ())):
        if has_endpoint:
            policies[place] = policies[place]._replace(approval_endpoint=ApprovalEndpoint("", 0))
    refusal = decode_decision(reply["refusal"])._replace(cause=Cause.ERROR) if reply["refusal"] else None
    return CommandPolicy(policies, bool(reply["governed"]), str(reply["support"]), refusal)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def encode_decision(decision: Decision) -> list[str]:
    return [
        decision.verdict,
        decision.rule,
        decision.reason,
        decision.rule_id,
        decision.policy,
        decision.source,
        decision.remedy,
    ]


def decode_decision(fields: list[object]) -> Decision:
    """Raises `ValueError` for anything but a decision."""
    match fields:
        case [
            str(verdict),
            str(rule),
            str(reason),
            str(rule_id),
            str(policy),
            "" | "local" | "kit" | "org" as source,
            str(remedy),
        ]:
            return Decision(Verdict(verdict), rule, reason, rule_id, policy, str(source), remedy)
    raise ValueError("not a decision")
