"""Cutting SQL of any dialect into statements, each a list of tokens in lower case. The text may be partly unknown.

A token is a name with its qualifiers, a number, a whole string with its quotes, a parenthesis, a comma or an operator.
Comments are left out. Nothing here needs the text to be valid.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from ..shell.values import MARKERS, UNKNOWN

Dialect = Literal["postgres", "mysql", "other"]

_NAME = rf"[\w{MARKERS}]+"
_PLAIN_COMMENT = r"/\*.*?(?:\*/|\Z)"
# How deep Postgres's comments are followed, which may hold others.
_COMMENT_LEVELS = 4
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def cut(text: str, dialect: Dialect, *, in_body: bool = False) -> Iterator[list[str]]:
    """Each statement's tokens. In procedural code, words such as BEGIN and THEN end a statement as a semicolon does."""
    procedural = in_body or dialect != "postgres"
    words: list[str] = []
    open_cases = 0
    for token in re.finditer(_pattern(dialect), text + "\n;"):
        if token["skip"]:
            continue
        word = token[0].lower()
        if word == "case" and words and words[-1] != "end":
            open_cases += 1
        elif word == "end" and open_cases:
            open_cases -= 1
        ends = token["end"] or (word == "atomic" and words[-1:] in ([], ["begin"]))
        ends = ends or (procedural and _opens_block(word, words, open_cases))
        if ends or _starts_statement(word, words):
            if words:
                yield words
            words, open_cases = [], 0
        if word.startswith("\\gexec"):
            yield [UNKNOWN]
        if not ends:
            words.append(word)


def _opens_block(word: str, words: list[str], open_cases: int) -> bool:
    """THEN and ELSE do, unless they belong to a CASE expression or to MERGE."""
    if word in ("then", "else"):
        return not open_cases and words[:1] != ["merge"]
    return word in ("begin", "go", "loop")


def _starts_statement(word: str, words: list[str]) -> bool:
    """T-SQL needs no semicolon after `USE shop` or after the condition of an IF."""
    return word in ("drop", "truncate", "delete", "update") and words[:1] in (["use"], ["if"]) and "alter" not in words


def _pattern(dialect: Dialect) -> str:
    if dialect == "mysql":
        string = r"'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\""
        part = rf"{_NAME}|`[^`]*`"
        comment = rf"--(?=\s)[^\n]*|#[^\n]*|/\*!\d*|\*/|{_PLAIN_COMMENT}"
    else:
        dollars = r"(?<!\w)(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"
        string = rf"{dollars}|\b[eE]'(?:[^'\\]|\\.|'')*+'|(?:'[^']*')++"
        part = rf"{_NAME}|(?:\"[^\"]*\")++|`[^`]*`"
        comment = rf"--[^\n\r]*|{_nested_comment() if dialect == 'postgres' else _PLAIN_COMMENT}"
    # A backslash command, such as `\c shop`, ends with its line and not with a semicolon. To MySQL, two dollar signs
    # are a usual choice of delimiter.
    ends = r";|\\[gG]\b|\\[a-z]+[^\n;]*|(?<![^\n])\.[a-z]+[^\n]*|\$\$"
    return rf"(?s)(?P<skip>{comment})|{string}|(?P<end>{ends})|(?:{part})(?:\.(?:{part}))*+|[(),]|\|\||[<>!=]+"


def _nested_comment() -> str:
    pattern = _PLAIN_COMMENT
    for _ in range(_COMMENT_LEVELS - 1):
        pattern = rf"/\*(?:{pattern}|(?!\*/).)*+(?:\*/|\Z)"
    return pattern


def string_of(token: str) -> str | None:
    """The text of a string. None for any other token."""
    if token.startswith("$"):
        tag = token[: token.index("$", 1) + 1]
        return token[len(tag) :].removesuffix(tag)
    if token.startswith("e'"):
        return re.sub(r"(?s)\\(.)|'(')", lambda found: _ESCAPES.get(found[1], found[1] or found[2]), token[2:-1])
    return token[1:-1].replace("''", "'") if token.startswith("'") else None


def outer(words: Sequence[str], start: int = 0) -> Iterator[tuple[int, str]]:
    """The places and tokens from `start` to the end of the parentheses that it is in, less those in further ones."""
    level = 0
    for place in range(start, len(words)):
        word = words[place]
        if not level and word == ")":
            return
        if not level:
            yield place, word
        level += (word == "(") - (word == ")")


def extent(words: Sequence[str], start: int, stops: Sequence[str] = ()) -> list[str]:
    """The tokens from `start` to the end of the parentheses that it is in, or to one of `stops` outside any others."""
    level = 0
    for place in range(start, len(words)):
        if not level and (words[place] == ")" or words[place] in stops):
            return list(words[start:place])
        level += (words[place] == "(") - (words[place] == ")")
    return list(words[start:])


def divided(words: Sequence[str], separator: str) -> list[list[str]]:
    """The parts between those separators that stand outside all parentheses."""
    places = [place for place, word in outer(words) if word == separator]
    return [list(words[start + 1 : end]) for start, end in zip([-1, *places], [*places, len(words)], strict=True)]
