"""Taking entries out of a rule whose `resources` are too many for tomlkit, which needs minutes for a million."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterator

# The text is known to be valid TOML, so it is enough to tell strings and comments from brackets, keys and commas.
_TOKEN = re.compile(
    r'''(?P<string>"""(?:[^\\]|\\.)*?"{3,5}|\'{3}.*?\'{3,5}|"(?:[^"\\]+|\\.)*+"|'[^']*')|#[^\n]*|[\w-]+|[\[\]{}=,]''',
    re.DOTALL,
)


def without_resources(table: str, unwanted: Callable[[str], bool]) -> str:
    """The text of one rule's table, less some entries of its `resources`. Comments stay."""
    kept, place = [], 0
    for start, end in _spans_to_drop(table, unwanted):
        line_start, line_end = table.rfind("\n", place, start), table.find("\n", end, end + 200)
        if line_start >= 0 and line_end >= 0 and not (table[line_start:start] + table[end:line_end]).strip():
            start, end = line_start, line_end
        kept.append(table[place:start])
        place = end
    return "".join([*kept, table[place:]])


def _spans_to_drop(table: str, unwanted: Callable[[str], bool]) -> Iterator[tuple[int, int]]:
    """Each unwanted entry, with the comma after it."""
    dropped = None
    for token in _tokens_of_resources(table):
        if token.lastgroup:
            dropped = token if unwanted(_value(token[0])) else None
        elif dropped and token[0] == "," and token.start() == dropped.end():
            yield dropped.start(), token.end()
            dropped = None
        elif dropped and token[0] in ",]":
            yield dropped.span()
            if token[0] == ",":
                yield token.span()
            dropped = None


def _tokens_of_resources(table: str) -> Iterator[re.Match[str]]:
    """All that follows the array's opening bracket, up to and with its closing one."""
    depth, previous, key = 0, "", ""
    tokens = _TOKEN.finditer(table)
    for token in tokens:
        if token[0] == "=" and not depth:
            key = _value(previous) if previous[0] in "\"'" else previous
        elif token[0] == "[" and not depth and key == "resources":
            break
        depth += (token[0] in "[{") - (token[0] in "]}")
        previous = token[0]
    for token in tokens:
        yield token
        if token[0] == "]":
            return


def _value(string: str) -> str:
    if "\\" not in string and string[1] != string[0]:
        return string[1:-1]
    return str(tomllib.loads(f"value = {string}")["value"])
