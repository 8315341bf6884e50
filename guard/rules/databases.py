"""Which database a framework's command acts on, going by its options and variables.

A grammar's `database` key lists what chooses it. Each entry is a set of rivals, such as `--env|APP_ENV`, of which the
first that is given counts.
"""

from __future__ import annotations

import re

from ..shell.call import Call
from ..shell.values import UNSEEN, is_known
from .grammar import Arguments, Grammar

_TEST_NAMES = {"test", "tests", "testing", "testdb", "memory"}
_SHARED_NAMES = {"prod", "production", "live", "staging"}


def assignments(call: Call, grammar: Grammar) -> list[str]:
    """The variables that the program also takes as words: `VERSION=0 rake X` is the same as `rake X VERSION=0`."""
    given = {word.partition("=")[0] for word in call.argv[1:]}
    names = (name for name in grammar.names("variables") if name not in given)
    return [f"{name}={value}" for name in names for value in call.scope.environment(name) if value]


def acts_on_test_database(call: Call, grammar: Grammar, arguments: Arguments) -> bool:
    """Whether something chooses the database, and everything that does names a test database."""
    choices = [_chosen(call, arguments, rivals.split("|")) for rivals in grammar.names("database")]
    values = [value for choice in choices for value in choice]
    return bool(values) and all(_names_test(value) and not _falls_back(call, grammar, value) for value in values)


def _chosen(call: Call, arguments: Arguments, rivals: list[str]) -> list[str]:
    """The values that the first of these options or variables may have. Empty if none is given."""
    for name in rivals:
        if name.startswith("-"):
            values = arguments.options.get(name, [])
        else:
            words = [word.partition("=")[2] for word in arguments.words if word.startswith(f"{name}=")]
            values = words or call.scope.environment(name)
        if any(values):
            return values
    return []


def _names_test(value: str) -> bool:
    """Whether an environment, a file or the database in a URL is named for tests. A host or a user does not count."""
    name = value.lower()
    if _SHARED_NAMES & {*re.split(r"[^a-z]+", name)}:
        return False
    if named := re.search(r"\b(?:database|databasename|dbname|initial catalog)=([^;&\s]*)", name):
        name = named[1]
    elif "://" in name:
        name = re.split("[?;]", name.partition("://")[2].partition("/")[2])[0]
    elif "=" in name:
        return False
    return is_known(name) and bool(_TEST_NAMES & {*re.split(r"[^a-z]+", name)})


def _falls_back(call: Call, grammar: Grammar, environment: str) -> bool:
    """Whether the usual settings file is used after all, as Laravel's `.env` is when there is no `.env.testing`."""
    usual = grammar.settings.get("settings_file", "")
    return bool(usual) and call.read(usual) != UNSEEN and call.read(f"{usual}.{environment}") == UNSEEN
