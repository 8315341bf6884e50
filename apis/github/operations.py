"""The calls of GitHub's APIs that rules know by name, from config/github.toml."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from ...policy.api_targets import Facts
from ...policy.commands import CommandLine
from ...policy.git_confinement import Confinement, Repository
from ...store.policies.packs import shipped_table
from ..command_lines import UNSHOWN
from ..request import ApiCall
from ..routes import Route

NOT_OWN_WORK = "this sandbox may only open and edit pull requests, issues and comments, and commit to its own branches"
APPROVES = "an approval may set off a merge"


class Operation(NamedTuple):
    """One table of config/github.toml, which explains the fields."""

    name: str
    routes: tuple[Route, ...] = ()
    mutations: Mapping[str, Mapping[str, str]] = {}
    command: tuple[str, ...] = ()
    confined: bool = False

    def call(self, repository: Repository | None, target: Facts, confinement: Confinement) -> ApiCall:
        """`repository` is None for a call that belongs to none, such as making a gist."""
        is_own_work = self.confined and repository is not None
        decision = confinement.decide(repository) if repository and is_own_work else confinement.refuse(NOT_OWN_WORK)
        path = repository.path if repository and repository.path else UNSHOWN
        operand = path if self.command[:1] == ("repo",) and len(self.command) == 2 else UNSHOWN
        return ApiCall(
            ((f"github:{self.name}",),),
            target=((("repository", str(repository)),) if repository else ()) + target,
            commands=(CommandLine(("gh", *self.command, operand), {"--repo": [path]}),) if self.command else (),
            confined=decision,
        )


@cache
def operations() -> list[Operation]:
    tables = {name: table for name, table in shipped_table("github").values.items() if name != "version"}
    return [
        Operation(
            name,
            tuple(Route.parse(name, line) for line in table.get("routes", ())),
            table.get("mutation", {}),
            tuple(table.get("command", "").split()),
            table.get("confined", False),
        )
        for name, table in tables.items()
    ]
