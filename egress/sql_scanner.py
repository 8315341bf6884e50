"""Cutting SQL into statements with Postgres's own scanner, so that a quote or a comment ends where the server ends it.

The tokens are in the form of `guard.rules.sql_tokens`, which does the same for a shell's partly known text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import postgast
from postgast.pg_query_pb2 import Token

from ..guard.rules.sql_tokens import folded, opens_routine
from ..guard.shell.values import MARKERS, UNKNOWN

_COMMENTS = {Token.Value("SQL_COMMENT"), Token.Value("C_COMMENT")}
_STRINGS = {Token.Value("SCONST"), Token.Value("USCONST")}
_KEPT = re.compile(r"""[\w"'$(),;.]|[^\x00-\x7f]|\|\|$|[<>!=]+$|-$""")
# A string whose text is what stands between its quotes.
_PLAIN_STRING = re.compile(r"\$.*|'(?:[^']++|'')*+'|e'(?:[^'\\]++|''|\\.)*+'", re.DOTALL)
_ROUTINE = ("function", "procedure")
_LONGEST_OPENING = len(("create", "or", "replace", "function"))
_MARKER = re.compile(f"[{MARKERS}]")


def statements_in(text: bytes) -> Iterator[list[str]]:
    """Raises `ValueError` for a text that the server could not scan either."""
    words: list[str] = []
    for word in _tokens(text):
        if word == ";" or (word == "atomic" and opens_routine(words)):
            yield from [words] if words else []
            words = []
        elif words and _continues_name(words[-1], word):
            words[-1] += word
        else:
            words.append(word)
    yield from [words] if words else []


def _continues_name(name: str, word: str) -> bool:
    return word == "." or (name.endswith(".") and not name[0].isdigit() and word not in ("(", ")", ","))


def _tokens(text: bytes) -> Iterator[str]:
    """The tokens that the rules look at."""
    first_words: list[str] = []
    previous = ""
    for kind, word in _scanned(text):
        if kind in _STRINGS and not _PLAIN_STRING.fullmatch(word):
            # Code in several pieces or with Unicode escapes counts as unknown. Any other string is only data.
            word = f"'{UNKNOWN}'" if _holds_code(first_words) else "''"
        # Most operators are left out, but the star of `t.*` ends that name.
        if _KEPT.match(word) or previous == ".":
            yield word
            if word == ";":
                first_words.clear()
            elif len(first_words) < _LONGEST_OPENING:
                first_words.append(word)
        previous = word


def _holds_code(first_words: list[str]) -> bool:
    return first_words[:1] == ["do"] or any(name in first_words for name in _ROUTINE)


def _scanned(text: bytes) -> Iterator[tuple[int, str]]:
    """The kind and the folded text of each token that is no comment."""
    # Every encoding that is let through keeps ASCII as it is, and no other byte means anything to the scanner.
    data = _MARKER.sub("_", text.decode(errors="replace"))
    encoded = data.encode()
    try:
        tokens = postgast.scan(data).tokens
    except postgast.PgQueryError as error:
        # What follows "at or near" is the statement's own text.
        raise ValueError(f"it is not valid SQL ({str(error).partition(' at or near')[0]})") from None
    for token in tokens:
        if token.token not in _COMMENTS:
            yield token.token, folded(encoded[token.start : token.end].decode())
