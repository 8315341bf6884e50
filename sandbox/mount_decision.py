"""The one function that decides a mount, for `sbx run` and for `sbx policy check filesystem` alike."""

from __future__ import annotations

import os
from shlex import quote
from typing import NamedTuple

from ..policy.engine import Engine
from ..policy.filesystem import ACTIONS, literal_pattern
from ..policy.model import Cause, Decision, Subject, built_in_refusal
from ..store import paths
from ..system.file_paths import is_within
from .layout import RUNTIME

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


class MountDecision(NamedTuple):
    """The decision on a mount, with the action that was refused, or else the last that was judged."""

    decision: Decision
    action: str


def decide_mount(engine: Engine, subject: Subject, path: str, *, writable: bool) -> MountDecision:
    """Judge a workspace, by its path with links resolved. A writable one needs both read and write."""
    for action in ACTIONS if writable else ("read",):
        decision = _built_in_refusal(path) or engine.filesystem(subject, path, action)
        if not decision.allowed:
            remedy = decision.remedy or _remedy(engine, decision, path, action, writable)
            return MountDecision(decision._replace(remedy=remedy), action)
    return MountDecision(decision, action)


def is_reserved(path: str) -> bool:
    """Whether a folder holds, or is part of, what every sandbox has of its own."""
    return is_within(RUNTIME, path) or any(is_within(path, folder) for folder in (*_KERNEL_FOLDERS, RUNTIME))


def state_folders() -> list[str]:
    return [os.path.realpath(folder) for folder in (paths.config_dir(), paths.state_dir())]


def _built_in_refusal(path: str) -> Decision | None:
    if any(is_within(path, folder) for folder in state_folders()):
        return built_in_refusal("path-blocked", "the state of sbx is never mounted", remedy="name another folder")
    if is_reserved(path):
        reason = f"it would cover {', '.join(_KERNEL_FOLDERS)} or {RUNTIME}, which each sandbox makes for itself"
        return built_in_refusal("path-blocked", reason, remedy="name a project's folder")
    return None


def _remedy(engine: Engine, decision: Decision, path: str, action: str, writable: bool) -> str:
    if action == "write":
        return f"mount it read-only, with --workspace {quote(path + ':ro')}"
    if decision.cause is Cause.RULE and decision.source == "local":
        return f"sbx policy rm filesystem --id {quote(decision.rule_id)}"
    if decision.source == "kit":
        return f"create the sandbox without the kit {decision.policy}"
    if engine.governance:
        return f"ask {engine.governance.organization}, which manages this machine's policy"
    allow = f"sbx policy allow filesystem {quote(literal_pattern(path) + '/**')}"
    return allow if writable else f"{allow} --read"
