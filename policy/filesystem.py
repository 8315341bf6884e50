"""Which host paths may be mounted."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from .errors import SbxError
from .globs import Glob, segments
from .model import (
    Decision,
    Policy,
    decided_by,
    default_deny,
)

ACTIONS = ("read", "write")


def parse_action(text: str) -> str:
    action = text.strip().lower()
    if action not in ACTIONS:
        raise SbxError(f'"{text}" is not a filesystem action', 'use "read" or "write"')
    return action


def parse_file_pattern(text: str) -> str:
    path = text.strip()
    if path.partition("/")[0] not in ("", "~", "**") or not path:
        remedy = "write ~ for the home folder" if path.startswith("$") else "start it with /, ~/ or **/"
        raise SbxError(f'the path "{path}" is not absolute, so it can never match', remedy)
    if {".", ".."} & set(segments(path)):
        raise SbxError(f'the path "{path}" has a . or .. segment, so it can never match', "write the path in full")
    Glob(path)
    return re.sub("/+", "/", path).rstrip("/") or "/"


def literal_pattern(path: str) -> str:
    """A pattern that matches just this path, whatever characters it holds."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def decide_path(policies: Iterable[Policy], path: str, action: str, home: str, governed: bool) -> Decision:
    """Judge an absolute path whose links and dot segments are resolved. A deny also covers all below its match."""
    parts = segments(path)
    allow = None
    for policy in policies:
        for rule in policy.filesystem:
            if action not in rule.actions or not policy.is_active(rule.decision, governed):
                continue
            denies = rule.decision == "deny"
            if any(_glob(resource, home).matches(parts, or_below=denies) for resource in rule.resources):
                if denies:
                    return decided_by(policy, rule, "path-blocked")
                allow = allow or decided_by(policy, rule, "path-allowed")
    return allow or default_deny("path-blocked")


def denied_globs(policies: Iterable[Policy], action: str, home: str) -> list[Glob]:
    """The patterns that deny an action, so that a walk over a folder need not judge every file."""
    rules = (rule for policy in policies for rule in policy.filesystem)
    denies = (rule for rule in rules if rule.decision == "deny" and action in rule.actions)
    return [_glob(resource, home) for rule in denies for resource in rule.resources]


@lru_cache(maxsize=1 << 16)
def _glob(pattern: str, home: str) -> Glob:
    return Glob(literal_pattern(home) + pattern[1:] if pattern.startswith("~") else pattern)
