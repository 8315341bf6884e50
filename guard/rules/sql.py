"""What a database client is told to do. Each SQL statement becomes the words of a program called `sql`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from ..shell.call import Call
from ..shell.disk import require_readable
from ..shell.values import MARKERS, TRUSTED, UNKNOWN, UNSEEN
from .grammar import Arguments, Grammar

_MONGO = {"dropDatabase": "drop database", "drop": "drop table", "deleteMany": "delete", "remove": "delete"}
# What ALTER TABLE can drop without losing data.
_NOT_DATA = ("constraint", "default", "not", "index", "key", "primary", "foreign", "check", "identity", "expression")
# After these words, as in FOR UPDATE, an UPDATE starts no statement.
_BEFORE_NOUN = ("for", "do", "key", "on")
_MAX_INCLUDES = 8
_MAX_BODIES = 8


def client_input(call: Call, grammar: Grammar, arguments: Arguments) -> list[str]:
    """The texts that a client would run: from its options, its files, or else its input."""
    texts = [text for name in grammar.names("statements") for text in arguments.options.get(name, ())]
    if "statements_after" in grammar.settings:
        texts += arguments.words[grammar.settings["statements_after"] :]
    if arguments.words[:1] == [grammar.settings.get("statements_follow")]:
        texts += arguments.words[1:]
    if call.is_candidate:
        # Many programs take `-f FILE`, so the file of an unknown program is not read as SQL.
        return texts
    texts += [call.read(file) for name in grammar.names("scripts") for file in arguments.options.get(name, ())]
    prefix = grammar.settings.get("script_prefix")
    texts += [word for word in arguments.words if prefix and word.startswith(prefix)]
    if not texts or "-cmd" in arguments.options:
        texts.append(call.context.stdin or "")
    includes = re.findall(r"(?im)^[ \t]*(?:\\ir?|\\\.|\.read|source)[ \t]+['\"]?([^\s;'\"]+)", "\n".join(texts))
    includes += re.findall(rf"(?m)^[ \t]*{prefix}+([^\s;]+)", "\n".join(texts)) if prefix else []
    texts += map(call.read, includes[:_MAX_INCLUDES])
    texts = [require_readable(text, "the SQL file") for text in texts]
    if arguments.words[:1] == [grammar.settings.get("scratch")] and not re.search(r"(?i)attach|\.open", "".join(texts)):
        return []
    return [text.replace(UNSEEN, "").replace(TRUSTED, "") for text in texts]


def statements(text: str, grammar: Grammar, depth: int = 0) -> Iterator[list[str]]:
    """Each statement's first words in lower case, followed by `where` if it has such a clause."""
    if grammar.settings.get("javascript"):
        code = re.sub(r"""'[^']*'|"[^"]*\"""", "x", text)
        yield from (
            _MONGO[name].split() for name in re.findall(r"\.(\w+)\(\s*(?:\{\s*\}\s*)?\)", code) if name in _MONGO
        )
        if re.search(r"\.updateMany\(\s*\{\s*\}", code):
            yield ["update"]
        if re.search(r"Command\(\s*\{\s*dropDatabase\b", code):
            yield ["drop", "database"]
        return
    if grammar.settings.get("cypher"):
        yield from _cypher(text)
        return
    words: list[str] = []
    # How many parentheses are open, and how many were when the statement last named its verb.
    level = verb_level = 0
    for token in _tokens(text + "\n;", mysql=bool(grammar.settings.get("backslashes"))):
        word = token[0].lower()
        if word in ("(", ")"):
            level += 1 if word == "(" else -1
            continue
        if _starts_statement(word, words):
            yield from _summaries(words)
            words = []
        if not words or (word in ("update", "delete") and words[0] == "with" and words[-1] not in _BEFORE_NOUN):
            verb_level = level
        # The WHERE of a subquery does not narrow the statement around it.
        word = "subquery" if word == "where" and level > verb_level else word
        # The body of a DO block or a function, and the text that EXECUTE is given, are judged like any other SQL.
        runs = {"do", "as"} & {*words[-3:]} if token["body"] else {"execute", "exec", "immediate"} & {*words[-2:]}
        if runs and (token["body"] or word[0] == "'") and depth < _MAX_BODIES:
            yield from statements(token["body"] or token[0][1:-1], grammar, depth + 1)
        if word.startswith("\\gexec"):
            yield [UNKNOWN]
        if token["end"] or word in ("begin", "go") or (word in ("then", "loop", "else") and not _in_expression(words)):
            yield from _summaries(words)
            words = []
        elif not token["skip"]:
            words.append(word)


def _starts_statement(word: str, words: list[str]) -> bool:
    """T-SQL needs no semicolon after `USE shop` or after the condition of an IF."""
    return word in ("drop", "truncate", "delete", "update") and words[:1] in (["use"], ["if"]) and "alter" not in words


def _cypher(text: str) -> Iterator[list[str]]:
    """The same words for Neo4j's language, where a pattern's properties or a LIMIT narrow a DELETE as WHERE does."""
    code = re.sub(r"""(?s)'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|//[^\n]*|/\*.*?\*/""", " ", text).lower()
    for statement in code.split(";"):
        words = re.findall(rf"[\w{MARKERS}]+", statement)
        if words[:1] == ["explain"]:
            continue
        if words[:4] == ["create", "or", "replace", "database"]:
            yield ["drop", "database"]
        elif "delete" in words[1:] and not re.search(r"\b(?:where|limit)\b|\{\s*\w+\s*:", statement):
            yield ["delete"]
        elif words:
            yield words[:3]


def _in_expression(words: list[str]) -> bool:
    """Whether THEN or ELSE belongs to this statement, and does not start another."""
    return "case" in words[-40:] or words[:1] == ["merge"]


def _tokens(text: str, *, mysql: bool) -> Iterator[re.Match[str]]:
    string = r"'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\"" if mysql else r"\b[eE]'(?:[^'\\]|\\.)*+'|'[^']*'|\"[^\"]*\""
    comment = r"--(?=\s)[^\n]*|#[^\n]*|/\*!\d*|\*/" if mysql else r"--[^\n]*"
    # To MySQL, two dollar signs are a usual choice of delimiter.
    dollars = r"(?P<body>(?!))" if mysql else r"(?<!\w)(?P<tag>\$(?:[a-zA-Z_]\w*)?\$)(?P<body>.*?)(?:(?P=tag)|\Z)"
    # A backslash command, such as `\c shop`, ends with its line and not with a semicolon.
    ends = r";|\\[gG]\b|\\[a-z]+[^\n;]*|(?<![^\n])\.[a-z]+[^\n]*|\$\$"
    skipped = rf"{comment}|/\*.*?(?:\*/|\Z)"
    return re.finditer(rf"(?s)(?P<skip>{skipped})|{dollars}|(?P<end>{ends})|{string}|`[^`]*`|[()]|[\w{MARKERS}]+", text)


def _summaries(words: list[str]) -> Iterator[list[str]]:
    """The words by which rules match one statement. An ALTER TABLE also gives `drop column` for each such part."""
    if words[:2] == ["explain", "analyze"]:
        words = words[3:] if words[2:3] == ["verbose"] else words[2:]
    if words[:1] == ["with"] and ("delete", "from") in (pairs := list(pairwise(words))):
        words = words[pairs.index(("delete", "from")) :]
    elif words[:1] == ["with"] and "merge" not in words:
        verbs = (n for n, word in enumerate(words) if word == "update" and words[n - 1] not in _BEFORE_NOUN)
        start = next(verbs, 0)
        words = words[start:] if "set" in words[start:] else words
    if words[:2] == ["drop", "user"] and words[-1] == "cascade":
        # In Oracle, this drops the user's schema too.
        yield ["drop", "schema"]
    if "returning" in words:
        words = words[: words.index("returning")]
    if words[:2] == ["alter", "table"]:
        yield from (["drop", "column"] for one, what in pairwise(words) if one == "drop" and what not in _NOT_DATA)
        if "delete" in words[3:5] and "where" in words[4:6]:
            # ClickHouse writes its DELETE as a change to the table.
            words = words[words.index("delete") :]
    # Only a WHERE that is written out counts: `$filter` may be empty, and `WHERE 1=1` selects every row.
    condition = words[words.index("where") + 1 :] if "where" in words else ["true"]
    if words[:1] == ["update"] and "join" in words:
        # A join picks the rows by its own condition.
        condition = ["join"]
    if words:
        always_true = condition in (["true"], ["1"], ["1", "1"])
        yield [word for word in words[:3] if word != "where"] if always_true else [*words[:3], "where"]
