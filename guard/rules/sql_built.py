"""The statements that procedural code builds as text and gives to EXECUTE, as far as its strings show them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..shell.values import UNKNOWN, is_known
from .sql_alter import hides_action
from .sql_tokens import cut, divided, extent, string_of

# The words that a statement can begin with.
VERBS = frozenset(
    re.findall(
        r"\w+",
        """abort alter analyse analyze backup call checkpoint close cluster comment commit copy create dbcc deallocate
        declare delete deny discard do drop exec execute explain fetch flush grant import insert kill listen load lock
        merge move notify optimize prepare purge reassign refresh reindex release remove rename replace reset restore
        revoke rollback savepoint security select set show shutdown start table truncate unlisten update use vacuum
        values with""",
    )
)
_MAX_NESTING = 16
# After these words, as in RETURN QUERY EXECUTE, EXECUTE still runs a text. After GRANT it does not.
_BEFORE_EXECUTE = ("query", "in", "for", ")")
_AFTER_EXECUTE = ("immediate", "sp_executesql", "n")
_STATEMENT = re.compile(
    r"\s*(?:alter|analyze|call|comment|copy|create|delete|do|drop|explain|grant|insert|lock|merge|refresh|reindex"
    r"|revoke|select|set|truncate|update|vacuum|with)\s"
)


def executed_texts(body: Sequence[list[str]], *, runs_now: bool) -> Iterator[str]:
    """Each text that a body's EXECUTEs may run, with `UNKNOWN` for the parts that are worked out as it runs.

    Where a text's first word is not written out, as in `EXECUTE command`, it may be any statement that the body has in
    a string. If the body has none, the text is wholly unknown. That is reported only for a body that `runs_now`, since
    a function that is merely defined runs nothing yet. An ALTER that does not say what it does is unknown too.
    """
    texts = [_text_of(expression) for words in body for expression in _executed(words)]
    written = [text for text in texts if is_known("".join(text.split()[:1]))]
    lacks_verb = len(written) < len(texts)
    if lacks_verb or any(map(_is_open_ended, written)):
        in_strings = list(_written_statements(body))
        written += in_strings
        if runs_now and (not in_strings or any(map(_is_open_ended, written))):
            written.append(UNKNOWN)
    yield from written


def _is_open_ended(text: str) -> bool:
    return any(map(hides_action, cut(text, "postgres")))


def _executed(words: list[str]) -> Iterator[list[str]]:
    for place, word in enumerate(words):
        if word in ("execute", "exec") and (not place or words[place - 1] in _BEFORE_EXECUTE or word == "exec"):
            expression = extent(words, place + 1, ("into", "using", "execute", "exec"))
            while expression and expression[0] in _AFTER_EXECUTE:
                del expression[0]
            if expression[:1] not in ([], ["function"], ["procedure"]):
                yield expression


def _written_statements(body: Sequence[list[str]]) -> Iterator[str]:
    for words in (words for words in body if words[0] not in ("raise", "execute")):
        place = 0
        while place < len(words):
            size = 1
            if words[place : place + 2] in (["format", "("], ["concat", "("]) or string_of(words[place]):
                expression = extent(words, place, (",", "from", "as", "into", "when", "else", "end"))
                if _STATEMENT.match(text := _text_of(expression)):
                    # More may be added to it before it is run.
                    yield text if len(text.split()) > 1 else text + UNKNOWN
                size = len(expression)
            place += size


def _text_of(expression: list[str], depth: int = 0) -> str:
    if depth > _MAX_NESTING:
        return UNKNOWN
    return "".join(_piece(piece, depth + 1) for piece in divided(expression, "||"))


def _piece(words: list[str], depth: int) -> str:
    if words and (text := string_of(words[0])) is not None:
        return text if words[1:] in ([], ["text"]) else text + UNKNOWN
    if words[:1] == ["("]:
        return _text_of(extent(words, 1), depth)
    if words[1:2] == ["("] and words[0].removeprefix("pg_catalog.") in ("format", "concat", "quote_ident"):
        texts = [_text_of(argument, depth) for argument in divided(extent(words, 2), ",")]
        return _formatted(texts[0], texts[1:]) if words[0].endswith("format") else "".join(texts)
    return UNKNOWN


def _formatted(template: str, values: list[str]) -> str:
    """What Postgres's `format` gives. A `%L` becomes a string, whose text is no SQL."""
    waiting = iter(values)

    def fill(found: re.Match[str]) -> str:
        value = UNKNOWN if found[1] else next(waiting, UNKNOWN)
        return "''" if found[2] == "l" else value

    return re.sub(r"%([\d$*-]*)([sil])", fill, template)
