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
# How a token changes the depth of parentheses.
_NESTING = {"(": 1, ")": -1}
_PLAIN_COMMENT = r"/\*.*?(?:\*/|\Z)"
# To Postgres, every character beyond ASCII is a letter.
_LETTER = rf"[A-Za-z_{MARKERS}]|[^\x00-\x7f]"
_TAG = rf"\$(?:(?:{_LETTER})(?:{_LETTER}|[0-9])*+)?\$"
_SIGNS = r"[(),]|\|\||[<>!=]+|-(?=\s*[0-9])"
_COMMENT_EDGES = re.compile(r"/\*|\*/")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "b": "\b"}


def cut(text: str, dialect: Dialect, *, in_body: bool = False) -> Iterator[list[str]]:
    """Each statement's tokens. In procedural code, words such as BEGIN and THEN end a statement as a semicolon does."""
    procedural = in_body or dialect != "postgres"
    words: list[str] = []
    open_cases = 0
    for token in _tokens(text + "\n;", dialect):
        word = folded(token[0])
        if word == "case" and words and words[-1] != "end":
            open_cases += 1
        elif word == "end" and open_cases:
            open_cases -= 1
        ends = token["end"] or (word == "atomic" and (not words or opens_routine(words)))
        ends = (
            ends or (procedural and _opens_block(word, words, open_cases)) or (word == "go" and dialect != "postgres")
        )
        if ends or _starts_statement(word, words):
            if words:
                yield words
            words, open_cases = [], 0
        if word.startswith("\\gexec"):
            yield [UNKNOWN]
        if not ends:
            words.append(word)
    if words and dialect == "postgres":
        # psql sends what stands before a comment or a string that is never closed.
        yield words


def _tokens(text: str, dialect: Dialect) -> Iterator[re.Match[str]]:
    pattern, place = re.compile(_pattern(dialect)), 0
    while token := pattern.search(text, place):
        place = token.end()
        if token[0] == "/*" and dialect == "postgres":
            place = _end_of_comment(text, token.start())
        elif not token["skip"]:
            yield token


def _end_of_comment(text: str, start: int) -> int:
    """Postgres's comments may hold others."""
    level = 0
    for edge in _COMMENT_EDGES.finditer(text, start):
        if not (level := level + (1 if edge[0] == "/*" else -1)):
            return edge.end()
    return len(text)


def folded(token: str) -> str:
    """In lower case, except where case decides how a string is read: in a tag such as `$A$`, and after a backslash."""
    if "$" not in token and "\\" not in token:
        return token.lower()
    parts = re.split(rf"(\$(?:{_LETTER}|[0-9])++(?=\$)|(?<=\\)[A-Z])", token)
    return "".join(part if place % 2 else part.lower() for place, part in enumerate(parts))


def opens_routine(words: list[str]) -> bool:
    """Whether an ATOMIC after these words begins the body of a function."""
    return words[-1:] == ["begin"] and bool({"function", "procedure"} & {*words[:4]})


def _opens_block(word: str, words: list[str], open_cases: int) -> bool:
    """THEN and ELSE do, unless they belong to a CASE expression or to MERGE."""
    if word in ("then", "else"):
        return not open_cases and words[:1] != ["merge"]
    return word in ("begin", "loop")


def _starts_statement(word: str, words: list[str]) -> bool:
    """T-SQL needs no semicolon after `USE shop` or after the condition of an IF."""
    return word in ("drop", "truncate", "delete", "update") and words[:1] in (["use"], ["if"]) and "alter" not in words


def _pattern(dialect: Dialect) -> str:
    if dialect == "postgres":
        return _postgres_pattern()
    if dialect == "mysql":
        string = r"'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\""
        part = rf"{_NAME}|`[^`]*`"
        comment = rf"--(?=\s)[^\n]*|#[^\n]*|/\*!\d*|\*/|{_PLAIN_COMMENT}"
    else:
        dollars = r"(?<!\w)(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"
        string = rf"{dollars}|\b[eE]'(?:[^'\\]|\\.|'')*+'|(?:'[^']*')++"
        part = rf"{_NAME}|(?:\"[^\"]*\")++|`[^`]*`"
        comment = rf"--[^\n\r]*|{_PLAIN_COMMENT}"
    # A backslash command, such as `\c shop`, ends with its line and not with a semicolon. To MySQL, two dollar signs
    # are a usual choice of delimiter.
    ends = r";|\\[gG]\b|\\[a-z]+[^\n;]*|(?<![^\n])\.[a-z]+[^\n]*|\$\$"
    return rf"(?s)(?P<skip>{comment})|{string}|(?P<end>{ends})|(?:{part})(?:\.(?:{part}))*+|{_SIGNS}"


def _postgres_pattern() -> str:
    """A string goes on in another on the next line, a name may hold dollar signs, and a backtick quotes nothing."""
    gap = r"[ \t\f]*+(?:--[^\n\r]*+)?[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+"
    escaped = r"'(?:[^'\\]|\\.|'')*+'"
    string = rf"(?P<tag>{_TAG}).*?(?:(?P=tag)|\Z)|[eE]{escaped}(?:{gap}{escaped})*+|(?:'[^']*')++"
    part = rf"(?:{_LETTER})(?:{_LETTER}|[0-9$])*+|[0-9]++|(?:\"[^\"]*\")++"
    ends = r";|\\[gG]\b|\\[a-z]+[^\n;]*"
    return rf"(?s)(?P<skip>--[^\n\r]*|/\*)|{string}|(?P<end>{ends})|(?:{part})(?:\.(?:{part}))*+|{_SIGNS}"


def string_of(token: str) -> str | None:
    """The text of a string, or `UNKNOWN` if it gives characters by their numbers. None for any other token."""
    if token.startswith("$") and "$" in token[1:]:
        tag = token[: token.index("$", 1) + 1]
        return token[len(tag) :].removesuffix(tag)
    if token.startswith("e'"):
        if not re.fullmatch(r"(?s)e'(?:[^'\\]|\\.|'')*+'", token) or re.search(r"(?<!\\)(?:\\\\)*+\\[0-7xuU]", token):
            return UNKNOWN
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
        level += _NESTING.get(word, 0)


def extent(words: Sequence[str], start: int, stops: Sequence[str] = ()) -> list[str]:
    """The tokens from `start` to the end of the parentheses that it is in, or to one of `stops` outside any others."""
    level = 0
    for place in range(start, len(words)):
        if not level and (words[place] == ")" or words[place] in stops):
            return list(words[start:place])
        level += _NESTING.get(words[place], 0)
    return list(words[start:])


def divided(words: Sequence[str], separator: str) -> list[list[str]]:
    """The parts between those separators that stand outside all parentheses."""
    places = [place for place, word in outer(words) if word == separator]
    return [list(words[start + 1 : end]) for start, end in zip([-1, *places], [*places, len(words)], strict=True)]
