"""Telling a person why a network request was refused, and what would allow it."""

from __future__ import annotations

import shlex

from .model import (
    DEFAULT_SANDBOX,
    Cause,
    Decision,
    Governance,
    Subject,
)
from .network.hosts import Target
from .network.view import NetworkView
from .text import printable


def network_remedy(
    decision: Decision,
    subject: Subject,
    target: Target | None,
    governance: Governance | None = None,
    view: NetworkView | None = None,
) -> str:
    """The command that lifts a refusal, or the person to ask. Empty when nothing would."""
    scope = "" if subject.sandbox == DEFAULT_SANDBOX else f" --sandbox {subject.sandbox}"
    if decision.rule_id and decision.source == "local":
        patterns, needs_allow = view.patterns_to_remove(target, decision.rule_id) if view and target else ([], False)
        only = f" --resource {shlex.quote(','.join(patterns))}" if patterns else ""
        then = f" && sbx policy allow network {shlex.quote(str(target))}{scope}" * (needs_allow and not governance)
        return f"sbx policy rm network --id {shlex.quote(decision.rule_id)}{only}{then}"
    if decision.source == "kit":
        return f"create the sandbox without the kit {decision.policy}"
    wanted = decision.remedy if decision.cause is Cause.ADDRESS_CLASS else ""
    if decision.cause is Cause.NO_RULE and target:
        wanted = str(target)
    if governance and (wanted or decision.source == "org"):
        return f"ask {governance.organization}, which manages this machine's policy"
    return f"sbx policy allow network {shlex.quote(wanted)}{scope}" if wanted else decision.remedy


def refusal_text(decision: Decision, what: str, remedy: str, governance: Governance | None) -> str:
    """The body of a 403."""
    kind = "org" if decision.source == "org" else "network"
    lines = [f"Blocked by {kind} policy: {what}", f"  rule: {decision.rule}", f"  reason: {decision.reason}"]
    if remedy:
        lines.append(f"  try: {remedy}")
    if governance and governance.support_message:
        lines.append(f"  support: {governance.support_message}")
    return "".join(printable(line) + "\n" for line in lines)
