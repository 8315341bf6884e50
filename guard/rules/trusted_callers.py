"""Telling a tool's own use of git, such as pre-commit's setting changes aside, from a command that an agent wrote."""

from __future__ import annotations

import os

from ...policy.commands import fits
from ...policy.model import Policy
from ...store.policies.command_rules import parse_command_rule
from ...store.policies.packs import shipped_table


def exceptions_for_caller() -> list[Policy]:
    """The exceptions to the packs that the process which started this one has. It can be told only on Linux."""
    table, words = shipped_table("shell/bookkeeping"), _caller_words()
    callers = map(str.split, table.texts("callers"))
    if not any(len(caller) <= len(words) and all(map(fits, caller, words)) for caller in callers):
        return []
    return [Policy("pack-git", commands=tuple(map(parse_command_rule, table.tables("rules"))))]


def _caller_words() -> list[str]:
    """Its arguments from the script's or module's name on, without folders and options."""
    try:
        with open(f"/proc/{os.getppid()}/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read(4096)).split("\0")
    except OSError:
        return []
    words = [os.path.basename(one.removeprefix("-m")) for one in arguments]
    words = [word for word in words if word and not word.startswith("-")]
    return words[1:] if words and fits("python*|node|ruby*", words[0]) else words
