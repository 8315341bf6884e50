"""A decision as it travels between a sandbox's guard and the daemon.

After an upgrade in place a new guard talks to the old daemon until that is restarted. So the fields are the seven that
the first release knew, and the cause is worked out by the side that needs it.
"""

from __future__ import annotations

from ..policy.model import Decision, Verdict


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
