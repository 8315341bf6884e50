"""Telling a person why a network request was refused, and the narrowest change that would allow it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from ..errors import SbxError
from ..filesystem import literal_pattern
from ..model import DEFAULT_SANDBOX, Cause, Decision, Governance, NetworkRule, Subject
from ..text import printable
from .hosts import Target
from .http_rules import parse_method, parse_path_pattern, path_interpretations
from .view import NetworkView


def refused_request(view: NetworkView, target: Target, methods: Sequence[str], path: str) -> tuple[str, str] | None:
    """The method and the path, less its query, that HTTP rules refuse. None unless the host itself is open."""
    if not methods or not view.connect(target).allowed:
        return None
    refused = (method for method in methods if not view.request(target, method, path).allowed)
    return next(((method.upper(), path.partition("?")[0]) for method in refused), None)


def rule_for_request(target: Target, method: str, path: str) -> NetworkRule | None:
    """A rule that allows this request and no other. None if no rule can spell it, as for a path with `%2F`."""
    # The sandbox chose the method and the path, so neither may be read as a wildcard.
    with suppress(SbxError, UnicodeDecodeError):
        method, pattern = parse_method(method), literal_pattern(unquote(path, errors="strict"))
        if method != "ANY" and len(path_interpretations(path)) == 1 and pattern == pattern.strip():
            return NetworkRule("", "allow", (str(target),), methods=(method,), paths=(parse_path_pattern(pattern),))
    return None


def network_remedy(
    decision: Decision,
    subject: Subject,
    target: Target | None,
    governance: Governance | None = None,
    view: NetworkView | None = None,
    request: tuple[str, str] | None = None,
) -> str:
    """The command that lifts a refusal, or the person to ask. `request` is what `refused_request` gave."""
    scope = "" if subject.sandbox == DEFAULT_SANDBOX else f" --sandbox {subject.sandbox}"
    if decision.cause is Cause.RULE and decision.source == "local":
        remedy = f"sbx policy rm network --id {shlex.quote(decision.rule_id)}"
        patterns, needs_allow = view.patterns_to_remove(target, decision.rule_id) if view and target else ([], False)
        if patterns:
            remedy += f" --resource {shlex.quote(','.join(patterns))}"
        if needs_allow and not governance:
            remedy += f" && sbx policy allow network {shlex.quote(str(target))}{scope}"
        return remedy
    if decision.source == "kit":
        return f"create the sandbox without the kit {decision.policy}"
    an_allow_would_do = decision.cause in (Cause.NO_RULE, Cause.ADDRESS_CLASS)
    if governance and (an_allow_would_do or decision.source == "org"):
        return f"ask {governance.organization}, which manages this machine's policy"
    if decision.cause is Cause.ADDRESS_CLASS:
        # The engine leaves here the target that a rule must name, such as `localhost:8080`.
        return f"sbx policy allow network {shlex.quote(decision.remedy)}{scope}"
    if decision.cause is not Cause.NO_RULE or target is None:
        return decision.remedy
    if request is None:
        return f"sbx policy allow network {shlex.quote(str(target))}{scope}"
    if rule := rule_for_request(target, *request):
        narrowed = shlex.join([str(target), "--method", *rule.methods, "--path", *rule.paths])
        return f"sbx policy allow network {narrowed}{scope}"
    return "no rule can spell this request alone, so have a person approve it: sbx policy approval ls"


def refusal_text(decision: Decision, what: str, remedy: str, governance: Governance | None) -> str:
    """The body of a 403."""
    kind = "org" if decision.source == "org" else "network"
    lines = [f"Blocked by {kind} policy: {what}", f"  rule: {decision.rule}", f"  reason: {decision.reason}"]
    if remedy:
        lines.append(f"  try: {remedy}")
    if governance and governance.support_message:
        lines.append(f"  support: {governance.support_message}")
    return "".join(printable(line) + "\n" for line in lines)
