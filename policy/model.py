"""The values that every part shares.

They are named tuples because the guard imports them on every agent command, and `dataclasses` is slow to import. For
the same reason annotations are not postponed here: a named tuple compiles each one that is given as text.
"""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from .identities import Identity
else:
    # The guard has no use for identities, so their module is not loaded for an annotation.
    Identity = object

Source = Literal["local", "kit", "org"]

DEFAULT_SANDBOX = "default"
# Text for the log's RULE and REASON columns. Code tests a decision's `cause`, and never this text.
DEFAULT_DENY = "default-deny"
APPROVED = "approved"
AUDITED = "audit-allowed"


class _Word(StrEnum):
    """An enumeration whose members compare, print and serialise as plain strings."""

    def __repr__(self) -> str:
        return repr(self.value)


class Verdict(_Word):
    """What happens to a request. The members are in rising order of strictness, and the strictest one wins."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"

    @property
    def strictness(self) -> int:
        return _STRICTNESS[self]


_STRICTNESS = {verdict: place for place, verdict in enumerate(Verdict)}


class Cause(_Word):
    """What brought a verdict about."""

    # A rule of a policy or a pack, which `rule_id` names.
    RULE = "rule"
    # No rule matched. That refuses a host or a path, and allows a command.
    NO_RULE = "no-rule"
    # A person's approval.
    APPROVAL = "approval"
    # No rule matched, and the sandbox is in audit mode.
    AUDIT = "audit"
    # A rule refuses the API call, but the call only asks what would happen.
    DRY_RUN = "dry-run"
    # The name is allowed, but its address is loopback, private or the like, which needs a rule of its own.
    ADDRESS_CLASS = "address-class"
    # A refusal that no rule can lift, such as of a malformed request or of mounting the state folder.
    BUILT_IN = "built-in"
    # The request could not be decided, because a file does not load or the code failed.
    ERROR = "error"


class Subject(NamedTuple):
    """Who is asking: a sandbox, with its profile and whether it is in audit mode."""

    sandbox: str = DEFAULT_SANDBOX
    profile: str | None = None
    audit: bool = False


class Decision(NamedTuple):
    """The answer to any request.

    `verdict` and `cause` are for code. `rule`, `reason` and `remedy` are text for people. `rule_id`, `policy` and
    `source` say where the deciding rule is, and are empty when there is none.
    """

    verdict: Verdict
    rule: str
    reason: str = ""
    rule_id: str = ""
    policy: str = ""
    source: str = ""
    remedy: str = ""
    cause: Cause = Cause.RULE

    @property
    def allowed(self) -> bool:
        return self.verdict == Verdict.ALLOW


def built_in_refusal(rule: str, reason: str, remedy: str = "") -> Decision:
    """A refusal that comes from sbx itself and not from a policy."""
    return Decision(Verdict.DENY, rule, reason, remedy=remedy, cause=Cause.BUILT_IN)


def error_refusal(rule: str, reason: str, remedy: str = "") -> Decision:
    """The refusal of a request that could not be decided."""
    return Decision(Verdict.DENY, rule, reason, remedy=remedy, cause=Cause.ERROR)


def default_deny(rule: str) -> Decision:
    """The refusal of a host or a path that no rule matches."""
    return Decision(Verdict.DENY, rule, DEFAULT_DENY, cause=Cause.NO_RULE)


def failure(error: BaseException) -> Decision:
    """The refusal that stands for an internal error. Only the type is named, as a message may quote a secret."""
    return error_refusal("internal-error", f"could not decide: {type(error).__name__}")


class NetworkRule(NamedTuple):
    """A rule that allows or denies hosts. With methods it is an HTTP rule, and covers only the requests that match."""

    id: str
    decision: Literal["allow", "deny"]
    # A tuple, unless the rule is a long one of a large policy.
    resources: Sequence[str]
    name: str = ""
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class FilesystemRule(NamedTuple):
    """A rule that allows or denies mounting host paths."""

    id: str
    decision: Literal["allow", "deny"]
    resources: tuple[str, ...]
    name: str = ""
    actions: tuple[str, ...] = ("read", "write")


class CommandRule(NamedTuple):
    """A rule on the commands that start with the words of `command`. docs/guard.md describes each key."""

    id: str
    action: Literal["block", "ask", "allow"]
    # Each word is a pattern for `commands.fits`, and `**` stands for any number of words.
    command: tuple[str, ...]
    description: str = ""
    severity: str = "high"
    requires_any: tuple[str, ...] = ()
    # The API operations that the rule also stands for.
    api: tuple[str, ...] = ()
    # Other spellings of `command`.
    also: tuple[tuple[str, ...], ...] = ()
    unless: tuple[str, ...] = ()
    # How many operands the command usually has. An unknown word beyond those may be an option.
    usual_operands: int | None = None
    # One of `commands.FINDINGS`, which the analysis must have established.
    finding: str = ""
    # Each of `commands.CONDITIONS` that the rule has, with its patterns.
    when: tuple[tuple[str, tuple[str, ...]], ...] = ()
    safer: str = ""
    match: tuple[str, ...] = ()
    not_match: tuple[str, ...] = ()
    # If true, only words whose text is known can match.
    literal: bool = False
    # If true, the last operands are a list such as paths, and an unknown word among them is no option.
    ends_in_list: bool = False
    # True for the rules of a pack, which an allow sets aside.
    shipped: bool = False
    # For a read-only rule, the name of its API family. `command` and `also` are then that family's `writers`.
    writes: str = ""

    @property
    def verdict(self) -> Verdict:
        """Policy files say `block` for a command where they say `deny` for a host."""
        return Verdict.DENY if self.action == "block" else Verdict(self.action)

    @property
    def spellings(self) -> tuple[tuple[str, ...], ...]:
        return (self.command, *self.also)


class GitRule(NamedTuple):
    """An entry of a git confinement: a repository, as `host/path`, and the patterns of the branches that may change."""

    id: str
    repository: str
    branches: tuple[str, ...] = ("*",)


class ServerName(NamedTuple):
    """An organisation's statement that calls to a host meet a condition, such as `kube_context`, by this name."""

    condition: str
    name: str
    host: str


class ApprovalEndpoint(NamedTuple):
    """The HTTPS service that answers an organisation's `ask` rules, and how many seconds a request waits for it."""

    url: str
    wait: float


class Policy(NamedTuple):
    """A set of named rules from one source. `scope` is `all`, `sandbox:NAME` or `profile:NAME`."""

    name: str
    source: Source = "local"
    scope: str = "all"
    # A tuple, or for a large policy `PackedRules`. `network.rule_search` searches both.
    network: Collection[NetworkRule] = ()
    filesystem: tuple[FilesystemRule, ...] = ()
    commands: tuple[CommandRule, ...] = ()
    file: str = ""
    # Hosts that speak an API, each after the name of the setting that it adds to. Only an organisation names any.
    api_hosts: tuple[tuple[str, str], ...] = ()
    # The names that an organisation gives its servers.
    server_names: tuple[ServerName, ...] = ()
    # If there are any, they are all that may be written to by git or through a forge's API.
    git: tuple[GitRule, ...] = ()
    # Which sandbox the holders of OIDC tokens are.
    identities: tuple[Identity, ...] = ()
    # If set, only this answers the policy's `ask` rules. All the policies of a bundle in force have the same one.
    approval_endpoint: ApprovalEndpoint | None = None

    def applies_to(self, subject: Subject) -> bool:
        return self.scope in ("all", f"sandbox:{subject.sandbox}") or (
            subject.profile is not None and self.scope == f"profile:{subject.profile}"
        )

    def is_active(self, decision: str, governed: bool) -> bool:
        """Whether a rule counts. Under governance only the organisation's allows do, but anyone's denies."""
        return decision != "allow" or not governed or self.source == "org"


def decided_by(policy: Policy, rule: NetworkRule | FilesystemRule, unnamed: str) -> Decision:
    """The decision of a rule that matched. `unnamed` stands in for a rule that was given no name."""
    reason = f"denied by {policy.source}:{rule.id}" if rule.decision == "deny" else ""
    return Decision(Verdict(rule.decision), rule.name or unnamed, reason, rule.id, policy.name, policy.source)


class Governance(NamedTuple):
    """The organisation that manages this machine's policy. Its hosts and names are those of all its policies."""

    organization: str
    support_message: str = ""
    api_hosts: tuple[tuple[str, str], ...] = ()
    server_names: tuple[ServerName, ...] = ()


class GrantKind(_Word):
    """What a grant opens."""

    # A `host:port`, or one request to it: `POST host:port/path`.
    NETWORK = "network"
    # One command's exact text.
    COMMAND = "command"
    # One API operation on one target, as `api_targets.call_text` writes them.
    API_CALL = "api-call"
    # Every API call under the rule of an approved command, for at most 24 hours. Only 0.1.0 gave these.
    API_WINDOW = "api-window"
    # A command that a hook has just let through, and that its shim will see next.
    SHIM_PASS = "shim-pass"


class Lifetime(_Word):
    """How long a grant lasts."""

    ONCE = "once"
    TIMED = "timed"
    STANDING = "standing"


class Grant(NamedTuple):
    """An answered approval that has not run out. An API window or a shim's pass has the id of its approval."""

    id: str
    sandbox: str
    kind: GrantKind
    resource: str
    rule_id: str = ""
    lifetime: Lifetime = Lifetime.TIMED
