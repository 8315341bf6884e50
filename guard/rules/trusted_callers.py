"""Exceptions for tools that run destructive git commands on purpose, as pre-commit does when it stashes changes.

A shim sees those calls as well as the agent's, and tells them apart by its parent process.
"""

from __future__ import annotations

import os

from ...policy.commands import fits
from ...policy.model import Policy
from ...store.policies.command_rules import parse_command_rule
from ...store.policies.packs import shipped_table
from ..diagnostics import trace


def exceptions_for_caller() -> list[Policy]:
    """The allow rules that apply because of the parent process. It can be identified only on Linux."""
    table, words = shipped_table("shell/bookkeeping"), _caller_words()
    callers = map(str.split, table.texts("callers"))
    if not any(len(caller) <= len(words) and all(map(fits, caller, words)) for caller in callers):
        return []
    return [Policy("pack-git", commands=tuple(map(parse_command_rule, table.tables("rules"))))]


def _caller_words() -> list[str]:
    """The parent's command line from the script's or module's name on, without folders and options."""
    try:
        with open(f"/proc/{os.getppid()}/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read(4096)).split("\0")
    except OSError as error:
        # There is no /proc on macOS. A caller that cannot be identified gets no exception, which is the safe side.
        trace(f"cannot identify the calling program: {error.strerror}")
        return []
    words = [os.path.basename(one.removeprefix("-m")) for one in arguments]
    words = [word for word in words if word and not word.startswith("-")]
    return words[1:] if words and fits("python*|node|ruby*", words[0]) else words
