"""A change of a ref as an API call, whether a push or a forge's API makes it."""

from __future__ import annotations

from ...policy.api_targets import NOT_KNOWN
from ...policy.commands import CommandLine
from ...policy.git_confinement import BRANCHES, Confinement, Repository
from ...store.policies.packs import pack_words
from ..command_lines import UNSHOWN
from ..request import ApiCall


def ref_call(family: str, action: str, repository: Repository, ref: str, confinement: Confinement) -> ApiCall:
    """`action` is `create`, `update`, `force` or `delete`. An empty `ref` is one that could not be told."""
    names = [f"{family}:{'Update' if action == 'force' else action.capitalize()}Ref"]
    is_shared = not ref or (ref.startswith(BRANCHES) and ref.removeprefix(BRANCHES) in pack_words("git", "shared"))
    if is_shared and action in ("delete", "force"):
        names.insert(0, f"{family}:{action.capitalize()}SharedBranch")
    return ApiCall(
        (tuple(names),),
        target=(("repository", str(repository)), ("ref", ref or NOT_KNOWN)),
        commands=_push_commands(action, ref),
        confined=confinement.decide(repository, ref),
    )


def _push_commands(action: str, ref: str) -> tuple[CommandLine, ...]:
    """They leave out the remote, whose name the wire does not show."""
    names = [ref, ref.removeprefix(BRANCHES).removeprefix("refs/tags/")] if ref else [UNSHOWN]
    if action != "delete":
        return tuple(CommandLine(("git", "push", name)) for name in names)
    with_option = (CommandLine(("git", "push", name), {"--delete": ["true"]}) for name in names)
    return (*with_option, *(CommandLine(("git", "push", f":{name}")) for name in names))
