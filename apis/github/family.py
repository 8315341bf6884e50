"""GitHub as an API family."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module

from ...policy.api_targets import Facts
from ...policy.commands import CommandLine
from ...policy.git_confinement import Confinement
from ...policy.network.hosts import Target
from ...policy.text import printable
from ..denials import Denial, json_denial
from ..family import ApiFamily, Setup
from ..git import family as git_family
from ..git.requests import classify
from ..request import READ_METHODS, ApiCall, ApiRequest, Question
from . import hosts, rest
from .operations import Operation, operations

# Agents log in through these pages.
_LOGIN_PAGES = (("login", "device", "code"), ("login", "oauth", "access_token"))
# The modules that read GraphQL load a library, which only a request to that API should pay for.
_GRAPHQL_MODULE = f"{__package__}.mutations"


class GhSpelling(git_family.PushSpelling):
    """The spelling of `gh GROUP VERB`. A rule on `git push` covers the changes of refs through the API too."""

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        if rule.words[:1] != ("gh",):
            return super().covers(rule, call)
        # GitHub's names are alike in any letter case.
        options = {name: [value.lower() for value in values] for name, values in rule.options.items()}
        return self.covers_as_written(CommandLine([word.lower() for word in rule.words], options), call)

    def shows(self, rule: CommandLine) -> bool:
        is_named = any(one.command and rule.words[1 : len(one.command) + 1] == one.command for one in operations())
        return rule.words[0] == "gh" and is_named and rule.options.keys() <= {"--repo"}


class GitHub(ApiFamily):
    """GitHub's REST and GraphQL APIs. For a read-only rule, also its pages and the pushes to it."""

    spelling = GhSpelling()

    def must_read(self, target: Target, setup: Setup) -> bool:
        return _is_strict(setup) and (hosts.is_own_host(target) or hosts.is_copilot(target))

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        if request.methods <= READ_METHODS and "query" not in request.query and "%" not in request.query:
            return False
        if hosts.is_copilot(request.target):
            return _is_strict(setup) and _uses_copilots_tools(request)
        if classify(request):
            return setup.has_read_only_rule and hosts.is_known_host(request, setup)
        return hosts.is_githubs(request, setup)

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        if git := classify(request):
            return git_family.git_body_limit(git)
        if _is_graphql(request):
            return rest.MAX_BODY_BYTES
        places = (place for place in hosts.places(request) if place.part == "rest")
        return (
            rest.MAX_BODY_BYTES if any(rest.needs_body(request, one.steps, setup.confinement) for one in places) else 0
        )

    def prefix_reader(self, request: ApiRequest) -> Callable[[bytes], bool] | None:
        return git_family.FAMILY.prefix_reader(request)

    def slow_steps(self, request: ApiRequest, setup: Setup) -> Iterable[Callable[[], object]]:
        return [partial(import_module, _GRAPHQL_MODULE)] if _is_graphql(request) else []

    def questions(self, request: ApiRequest, setup: Setup) -> Sequence[Question]:
        return _read_graphql(request, setup.confinement)[1] if _is_graphql(request) else ()

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        if git := classify(request):
            # The git family has judged the confinement.
            return git_family.git_call("github", request, git, Confinement(()))
        calls = tuple(_calls(request, setup.confinement))
        return ApiCall(parts=calls, writes=False)

    def denial(self, request: ApiRequest, message: str) -> Denial:
        message = printable(message, 1000)
        if _is_graphql(request):
            return json_denial({"message": message, "errors": [{"type": "FORBIDDEN", "message": message}]})
        return json_denial({"message": message, "status": "403"})

    def denial_of_parts(self, request: ApiRequest, refused: Sequence[tuple[Facts, str]]) -> Denial:
        if classify(request):
            return git_family.FAMILY.denial_of_parts(request, refused)
        return super().denial_of_parts(request, refused)


FAMILY = GitHub()


def _is_strict(setup: Setup) -> bool:
    return bool(setup.confinement) or setup.has_read_only_rule


def _is_graphql(request: ApiRequest) -> bool:
    return any(place.part == "graphql" for place in hosts.places(request))


def _uses_copilots_tools(request: ApiRequest) -> bool:
    paths = (place.steps for place in hosts.places(request))
    return any(steps[:1] == ("agents",) or (steps[:1] == ("mcp",) and steps[-1] != "readonly") for steps in paths)


def _calls(request: ApiRequest, confinement: Confinement) -> Iterator[ApiCall]:
    for place in hosts.places(request):
        if place.part == "graphql":
            yield from _read_graphql(request, confinement)[0]
        elif place.part == "rest":
            yield from rest.calls(request, place.steps, confinement)
        elif place.steps not in _LOGIN_PAGES and not request.methods <= READ_METHODS:
            target = (("host", str(request.target)), ("method", request.method), ("path", request.bare_path))
            yield Operation("OtherWrite").call(None, target, confinement)


def _read_graphql(request: ApiRequest, confinement: Confinement) -> tuple[list[ApiCall], list[Question]]:
    from .documents import mutations_in
    from .mutations import MutationReader

    reader = MutationReader(request, confinement)
    try:
        return [call for mutation in mutations_in(request) for call in reader.calls(mutation)], reader.questions
    except ValueError as error:
        return [ApiCall(doubt=str(error))], []
