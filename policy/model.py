"""The values that every part shares.

They are named tuples because the guard imports them on every agent command, and `dataclasses` is slow to import.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from .commands import CommandRule

Verdict = Literal["allow", "deny", "ask"]
Source = Literal["local", "kit", "org"]

DEFAULT_SANDBOX = "default"
DEFAULT_DENY = "default-deny"
APPROVED = "approved"
AUDITED = "audit-allowed"


class Subject(NamedTuple):
    """Who is asking."""

    sandbox: str = DEFAULT_SANDBOX
    profile: str | None = None
    audit: bool = False


class Decision(NamedTuple):
    """The answer to any request. `rule` is a name for people; `rule_id` is empty when no rule decided."""

    verdict: Verdict
    rule: str
    reason: str = ""
    rule_id: str = ""
    policy: str = ""
    source: str = ""
    remedy: str = ""

    @property
    def allowed(self) -> bool:
        return self.verdict == "allow"


def failure(error: BaseException) -> Decision:
    """The refusal that stands for an error while deciding. Only the type is named, as a message may quote a secret."""
    return Decision("deny", "internal-error", f"could not decide: {type(error).__name__}")


class NetworkRule(NamedTuple):
    """Hosts to allow or deny. With methods it is an HTTP rule, and covers only the requests that match."""

    id: str
    decision: Literal["allow", "deny"]
    resources: tuple[str, ...]
    name: str = ""
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class FilesystemRule(NamedTuple):
    """Host paths that may or may not be mounted."""

    id: str
    decision: Literal["allow", "deny"]
    resources: tuple[str, ...]
    name: str = ""
    actions: tuple[str, ...] = ("read", "write")


class Policy(NamedTuple):
    """Named rules from one source. `scope` is `all`, `sandbox:NAME` or `profile:NAME`."""

    name: str
    source: Source = "local"
    scope: str = "all"
    network: tuple[NetworkRule, ...] = ()
    filesystem: tuple[FilesystemRule, ...] = ()
    commands: tuple[CommandRule, ...] = ()
    file: str = ""

    def applies_to(self, subject: Subject) -> bool:
        return self.scope in ("all", f"sandbox:{subject.sandbox}") or (
            subject.profile is not None and self.scope == f"profile:{subject.profile}"
        )

    def is_active(self, decision: str, governed: bool) -> bool:
        """Under governance only the organisation grants, and everyone may still refuse."""
        return decision != "allow" or not governed or self.source == "org"


def decided_by(policy: Policy, rule: NetworkRule | FilesystemRule, unnamed: str) -> Decision:
    """The decision of a rule that matched. `unnamed` stands in for a rule that was given no name."""
    reason = f"denied by {policy.source}:{rule.id}" if rule.decision == "deny" else ""
    return Decision(rule.decision, rule.name or unnamed, reason, rule.id, policy.name, policy.source)


class Governance(NamedTuple):
    """An organisation's hold on this machine."""

    organization: str
    support_message: str = ""


class Grant(NamedTuple):
    """An answered approval that has not run out. A `standing` one never does.

    `resource` is `host:port`, one request (`POST host:port/path`), a command's text or an API operation.
    """

    id: str
    sandbox: str
    type: Literal["network", "command"]
    resource: str
    rule_id: str = ""
    once: bool = False
    standing: bool = False
