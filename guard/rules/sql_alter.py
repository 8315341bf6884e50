"""What the parts of an ALTER TABLE do. `words` are always the whole statement's tokens."""

from __future__ import annotations

from itertools import pairwise

from ..shell.values import is_known
from .sql_tokens import Dialect, divided

# What other dialects than Postgres's can drop without losing data.
_NOT_DATA = ("constraint", "default", "not", "index", "key", "primary", "foreign", "check", "identity", "expression")
_FILLERS = ("if", "exists", "only", "(")
# Django's own first migrations drop this column, in every new project.
_DJANGO_TABLE, _DJANGO_DROP = "django_content_type", ["drop", "column", "name"]


def drops_column(words: list[str], table: str, dialect: Dialect) -> bool:
    parts = [[word for word in part if word not in ("cascade", "restrict")] or part for part in _parts(words)]
    if table == _DJANGO_TABLE and [[word.strip('"`') for word in part] for part in parts] == [_DJANGO_DROP]:
        return False
    drops = [action for action in map(_from_verb, parts) if action[:1] == ["drop"]]
    if dialect == "postgres":
        return any(action[1:2] != ["constraint"] for action in drops)
    # With no name after it, a word such as KEY or INDEX is itself the name of a column.
    is_bare = any(len(action) == 2 for action in drops)
    return is_bare or any(one == "drop" and what not in _NOT_DATA for one, what in pairwise(words))


def hides_action(words: list[str]) -> bool:
    """Whether an ALTER has unknown text where it would say what it does."""
    if words[0] != "alter" or all(map(is_known, words)):
        return False
    if words[1] != "table":
        return not any(map(is_known, words[1:]))
    return any(not part or not is_known(part[0]) for part in _parts(words))


def _parts(words: list[str]) -> list[list[str]]:
    """What follows the table's name, divided at its commas."""
    name = next((place for place in range(2, len(words)) if words[place] not in _FILLERS), len(words))
    rest = words[name + 1 :]
    return divided(rest[1:] if rest[:1] == [")"] else rest, ",")


def _from_verb(part: list[str]) -> list[str]:
    """More of the table's name may stand before the verb, as in `shop . users`."""
    return next((part[place:] for place, word in enumerate(part) if word in ("add", "alter", "drop", "rename")), [])
