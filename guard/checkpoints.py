"""Having a checkpoint taken before a command that discards work, or asking about the command if that fails.

On the host the guard takes it. A sandbox has no state folder, so there its launcher does: see `sandbox/checkpoints.py`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from ..policy.commands import strictest_match
from ..policy.errors import SbxError
from ..policy.model import CommandRule, Policy
from ..store.checkpoints.discard import MAX_DISCARDS, REMOVAL, STASH, WORKTREE, Discard
from ..store.checkpoints.workspace import temporary_folders
from ..system.file_paths import is_within
from .diagnostics import trace
from .policy_client import SOCKET_VARIABLE, exchange, sandbox_name
from .rules.judge import Report, Step

# It lies beside the guard's own socket.
SOCKET_NAME = "checkpoints.sock"
# A little longer than the launcher works on a checkpoint.
_SECONDS = 11
_RULE = CommandRule("unsaved_work", "ask", ("*",), severity="medium")
_BOOKKEEPING = "git_bookkeeping"


def save_or_ask(report: Report, found: Mapping[Discard, Sequence[str]], command: str, folder: str | None) -> Report:
    """The report as it stands if all that is `found` is safe, and otherwise one that asks."""
    rules = {tuple(step.argv): step.decision.rule_id for step in report.steps if step.decision.allowed}
    start = os.path.realpath(folder or _current_folder())
    # A tool such as pre-commit puts back what it sets aside.
    calls = {one: argv for one, argv in found.items() if rules.get(tuple(argv)) != _BOOKKEEPING}
    calls = {one: argv for one, argv in calls.items() if not _is_plainly_harmless(one, start)}
    try:
        if calls:
            _save(_condensed(list(calls)), command, start)
    except SbxError as error:
        trace(f"no checkpoint was taken: {error}")
        # A command that the user allowed by name is not asked about.
        if argv := next((argv for argv in calls.values() if not rules.get(tuple(argv))), None):
            remedy = f" ({error.remedy})" if error.remedy else ""
            note = f"Discards work, and no checkpoint could be taken first: {error}{remedy}"
            return Report([*report.steps, Step(argv, (), strictest_match([(Policy("checkpoints"), _RULE)]), note)])
    return report


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        # The folder was deleted, so it is no workspace.
        return "/"


def _is_plainly_harmless(discard: Discard, start: str) -> bool:
    """Whether a removal is of nothing, or of temporary files far from `start`. It takes no git to tell."""
    if discard.kind != REMOVAL:
        return False
    if not os.path.lexists(discard.path):
        return True
    path = os.path.realpath(discard.path)
    folders = [folder for folder in temporary_folders() if is_within(path, folder)]
    # A sandbox may have other workspaces in a temporary folder, and only its launcher knows them.
    is_on_host = not os.environ.get(SOCKET_VARIABLE)
    # A link in the workspace is a file of it, wherever it leads.
    is_apart = any(is_within(folder, os.path.commonpath([path, start])) and path != folder for folder in folders)
    return is_on_host and is_apart and not os.path.islink(discard.path)


def _condensed(discards: list[Discard]) -> list[Discard]:
    """Fewer discards that cover these, if they are too many."""
    if len(discards) <= MAX_DISCARDS:
        return discards
    by_kind: dict[str, list[str]] = {}
    for one in discards:
        by_kind.setdefault(one.kind, []).append(one.path)
    in_repositories = (Discard(kind, path) for kind in (STASH, WORKTREE) for path in by_kind.pop(kind, ()))
    return [
        *dict.fromkeys(in_repositories),
        *(Discard(kind, os.path.commonpath(all_)) for kind, all_ in by_kind.items()),
    ]


def _save(discards: Sequence[Discard], command: str, start: str) -> None:
    if not (guard_socket := os.environ.get(SOCKET_VARIABLE)):
        from ..store.checkpoints.before_discard import save_on_host

        save_on_host(discards, command, start, sandbox_name())
        return
    path = os.path.join(os.path.dirname(guard_socket), SOCKET_NAME)
    # A run that an earlier release started has no such socket, and goes on without checkpoints.
    if os.path.exists(path):
        try:
            reply = exchange(path, {"command": command, "discards": [list(one) for one in discards]}, _SECONDS)
        except (OSError, ValueError):
            raise SbxError("`sbx run` does not answer") from None
        if "error" in reply:
            raise SbxError(reply["error"], reply["remedy"])
