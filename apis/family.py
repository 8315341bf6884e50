"""The seam for an API whose calls the command rules should reach."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import NamedTuple

from ..policy.api_families import API_FAMILIES, FamilyEntry, entry_of
from ..policy.api_targets import Facts
from ..policy.commands import NO, CommandLine
from ..policy.git_confinement import Confinement
from ..policy.model import CommandRule
from ..policy.network.hosts import Target
from .command_lines import covers_line
from .denials import Denial
from .request import ApiCall, ApiRequest, Question


class Setup(NamedTuple):
    """What the user's settings and rules say that bears on how closely a request is read."""

    # Whether the request's host is listed in the family's setting, or in an organisation's `api_hosts`.
    registered: bool
    # Whether a rule refuses some operation of a service, such as `aws:ec2` or `kubernetes`.
    guards: Callable[[str], bool]
    # Whether a read-only rule names the family, so that its reads must be told from its writes.
    has_read_only_rule: bool = False
    confinement: Confinement = Confinement(())


class CommandSpelling:
    """How a family's command line spells its operations, so that a rule on a command reaches the wire with no `api`.

    This base is for a family whose commands do not spell them.
    """

    def aliases(self, operation: str) -> Sequence[str]:
        """The names by which rules may know an operation."""
        return (operation,)

    def spells(self, words: Sequence[str], operation: str) -> bool:
        """Whether a rule's words cover the command of an operation."""
        return False

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        """Whether a rule's words, with their operands and options, cover a call: NO, MAYBE or YES."""
        return self.covers_as_written(rule, call)

    def covers_as_written(self, rule: CommandLine, call: ApiCall) -> int:
        return max((covers_line(rule, line) for line in call.commands), default=NO)

    def shows(self, rule: CommandLine) -> bool:
        """Whether the wire shows enough for `covers` to tell the calls of this command from all others."""
        return False

    def overreach(self, rule: CommandLine) -> str:
        """For a refusal that `shows` is false for, what it stops on the wire all the same."""
        return ""

    def may_make(self, command: CommandLine, call: ApiCall) -> bool:
        """Whether a running command could have meant a call. False keeps its approval from covering the call."""
        return True

    def fixed_facts(self, command: CommandLine, call: ApiCall) -> Sequence[str]:
        """The facts of a target that are alike in all of a command's calls, and so must be as they were approved."""
        return ()

    def tidies_up(self, command: CommandLine, call: ApiCall) -> bool:
        """Whether a call only removes records that the command's program keeps for itself."""
        return False

    def names_in(self, words: Sequence[str]) -> Iterable[str]:
        """Patterns for the last part of the operations that a rule's words may spell."""
        return ()

    def spares(self, rule: CommandRule, operation: str) -> bool:
        """Whether a word of the rule's `unless` is this operation's command."""
        return False


class ApiFamily(ABC):
    """One API, such as AWS's: which requests are calls to it, which operation each is, and how it words a refusal.

    A family only reads requests. `apis.decide` applies the rules.
    """

    spelling = CommandSpelling()
    # Whether `inspects` knows any endpoint. If not, the rules reach only the hosts that are registered.
    has_known_hosts = False
    # False for an API with a protocol of its own, whose server gives each call to `ApiPolicy.decide_call`.
    is_http = True

    def inspects(self, target: Target) -> bool:
        """Whether a host's name alone shows it to be an endpoint. It is then decrypted as `wire.decrypt` says."""
        return False

    def must_read(self, target: Target, setup: Setup) -> bool:
        """Whether a read-only rule or a confinement would not hold unless the requests to this host are read."""
        return False

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        """Whether a request may be a call to this API. The methods below are asked only about those that are."""
        return setup.registered or self.inspects(request.target)

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        """How many bytes of the body `recognise` needs. With none, the body streams."""
        return 0

    def prefix_reader(self, request: ApiRequest) -> Callable[[bytes], bool] | None:
        """If the start of the body is enough, a function that is fed its pieces and says when that start has come."""
        return None

    def questions(self, request: ApiRequest, setup: Setup) -> Sequence[Question]:
        """What `recognise` needs to hear from the origin. The request has its body by now."""
        return ()

    def slow_steps(self, request: ApiRequest, setup: Setup) -> Iterable[Callable[[], object]]:
        """Loading that `recognise` would otherwise do itself, so that the proxy can do it in a thread first."""
        return ()

    @abstractmethod
    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        """Every operation that the origin could take the request for."""

    def from_log(self, operation: str, request: ApiRequest, setup: Setup) -> ApiCall | None:
        """A logged call, if its operation, method, path and target show all of it. `identity` holds that target."""
        return None

    @abstractmethod
    def denial(self, request: ApiRequest, message: str) -> Denial:
        """A refusal in the API's own format, which its clients print and do not retry."""

    def denial_of_parts(self, request: ApiRequest, refused: Sequence[tuple[Facts, str]]) -> Denial:
        """As `denial`, given each refused call's target and message. None of the request is sent."""
        return self.denial(request, refused[0][1])


def families() -> list[tuple[FamilyEntry, ApiFamily]]:
    return [(entry, _load(entry.module)) for entry in API_FAMILIES]


def family_of(entry: FamilyEntry) -> ApiFamily:
    return _load(entry.module)


def spelling_of(name: str) -> CommandSpelling:
    """The spelling of the family that an operation or a service belongs to."""
    return family_of(entry_of(name)).spelling


@cache
def _load(module: str) -> ApiFamily:
    family: ApiFamily = import_module(f"{__package__}.{module}").FAMILY
    return family
