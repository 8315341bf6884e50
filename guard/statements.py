"""What a database client is told to do. Each SQL statement becomes the words of a program called `sql`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .options import Arguments, Grammar
from .shell.disk import TOO_LARGE
from .shell.values import MARKERS, MAX_TEXT, TRUSTED, UNSEEN, Call, over_limit

_MONGO = {"dropDatabase": "drop database", "drop": "drop table", "deleteMany": "delete", "remove": "delete"}
_MAX_INCLUDES = 8


def client_input(call: Call, grammar: Grammar, arguments: Arguments) -> list[str]:
    """The texts that a client would run: from its options, its files, or else its input."""
    texts = [text for name in grammar.names("statements") for text in arguments.options.get(name, ())]
    if "statements_after" in grammar.settings:
        texts += arguments.words[grammar.settings["statements_after"] :]
    texts += [call.read(file) for name in grammar.names("scripts") for file in arguments.options.get(name, ())]
    if not texts or "-cmd" in arguments.options:
        texts.append(call.setting.stdin or "")
    includes = re.findall(r"(?im)^[ \t]*(?:\\ir?|\\\.|\.read|source)[ \t]+['\"]?([^\s;'\"]+)", "\n".join(texts))
    texts += map(call.read, includes[:_MAX_INCLUDES])
    if TOO_LARGE in texts:
        raise over_limit(f"the SQL file is larger than {MAX_TEXT:,} bytes")
    return [text.replace(UNSEEN, "").replace(TRUSTED, "") for text in texts]


def statements(text: str, grammar: Grammar) -> Iterator[list[str]]:
    """Each statement's first words in lower case, followed by `where` if it has such a clause."""
    if grammar.settings.get("javascript"):
        code = re.sub(r"""'[^']*'|"[^"]*\"""", "x", text)
        yield from (
            _MONGO[name].split() for name in re.findall(r"\.(\w+)\(\s*(?:\{\s*\}\s*)?\)", code) if name in _MONGO
        )
        return
    mysql = grammar.settings.get("backslashes")
    string = r"'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\"" if mysql else r"\b[eE]'(?:[^'\\]|\\.)*+'|'[^']*'|\"[^\"]*\""
    comment = r"--(?=\s)[^\n]*|#[^\n]*|/\*!\d*|\*/" if mysql else r"--[^\n]*"
    skipped = rf"{comment}|/\*.*?(?:\*/|\Z)"
    # A backslash command, such as `\c shop`, ends with its line and not with a semicolon.
    ends = r";|\\[gG]\b|\\[a-z]+[^\n;]*|(?<![^\n])\.[a-z]+[^\n]*|\$\w*\$"
    words: list[str] = []
    for token in re.finditer(rf"(?s)(?P<skip>{skipped})|(?P<end>{ends})|{string}|`[^`]*`|[\w{MARKERS}]+", text + "\n;"):
        word = token[0].lower()
        # The body of a DO block or a function is judged like any other SQL.
        if token["end"] or word in ("begin", "go") or (word in ("then", "loop", "else") and "case" not in words[-40:]):
            if words:
                yield _summary(words)
            words = []
        elif not token["skip"]:
            words.append(word)


def _summary(words: list[str]) -> list[str]:
    # In `DELETE FROM t $filter`, the unknown part may well be empty, so it excuses nothing.
    return words[:3] + ["where"] * ("where" in words[3:])
