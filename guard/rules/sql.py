"""What a database client is told to do. Each SQL statement becomes the words of a program called `sql`."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..shell.call import Call
from ..shell.disk import require_readable
from ..shell.values import MARKERS, TRUSTED, UNKNOWN, UNSEEN, is_known
from .grammar import Arguments, Grammar
from .sql_alter import drops_column
from .sql_built import VERBS, executed_texts
from .sql_reads import is_read
from .sql_tokens import Dialect, cut, divided, extent, outer, string_of

_MONGO = {"dropDatabase": "drop database", "drop": "drop table", "deleteMany": "delete", "remove": "delete"}
# After these, a DELETE or an UPDATE is a statement inside another. After FOR or ON, for example, it is not.
_BEFORE_INNER = ("(", ")", "query", "in", "do", "instead", "also")
# What is dropped or emptied is named in the rule's words, once for each of a list.
_NAMED_KINDS = ("database", "schema", "table", "tablespace")
_FILLERS = ("if", "exists", "only")
# Names that would be taken for the words that spare a statement.
_SPARING = ("where", "statistics")
_OFF = ("false", "off", "0")
_COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAX_INCLUDES = 8
_MAX_BODIES = 8
_MAX_PARENTHESES = 32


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


def statements(text: str, grammar: Grammar) -> Iterator[list[str]]:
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
    yield from sql_statements(text, dialect_of(grammar))


def postgres_writes(text: str) -> Iterator[list[str]]:
    """The words of the statements that are not known to be reads."""
    return (
        summary for words in cut(text, "postgres") if not is_read(words) for summary in _summaries(words, "postgres")
    )


def dialect_of(grammar: Grammar) -> Dialect:
    return (
        "mysql" if grammar.settings.get("backslashes") else "postgres" if grammar.settings.get("postgres") else "other"
    )


def sql_statements(text: str, dialect: Dialect, depth: int = 0, *, runs_now: bool = True) -> Iterator[list[str]]:
    """As `statements`. The body of a DO block or a function, and the text that EXECUTE is given, count like any SQL."""
    if depth > _MAX_BODIES:
        yield [UNKNOWN]
        return
    yield from summaries_of(list(cut(text, dialect, in_body=depth > 0)), dialect, depth, runs_now=runs_now)


def summaries_of(
    found: Sequence[list[str]], dialect: Dialect, depth: int = 0, *, runs_now: bool = True
) -> Iterator[list[str]]:
    """As `sql_statements`, for statements that are cut into tokens already."""
    for words in found:
        yield from _summaries(words, dialect)
        for body in _bodies(words):
            yield from sql_statements(body, dialect, depth + 1, runs_now=runs_now and words[0] == "do")
    # Outside a body, Postgres's EXECUTE names a prepared statement.
    if depth or dialect != "postgres":
        for built in executed_texts(found, runs_now=runs_now and depth > 0):
            # A string that is no statement may be a secret, so its words must not reach the log.
            for summary in filter(None, sql_statements(built, dialect, depth + 1, runs_now=runs_now)):
                if summary[0] in VERBS:
                    yield summary
                elif not is_known(summary[0]):
                    yield [UNKNOWN]


def _bodies(words: list[str]) -> Iterator[str]:
    defines_routine = bool({"function", "procedure"} & {*words[:4]})
    for before, word in pairwise(words):
        is_body = words[0] == "do" or (before == "as" and (defines_routine or word.startswith("$")))
        if is_body and (body := string_of(word)):
            yield body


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


def _summaries(words: list[str], dialect: Dialect) -> Iterator[list[str]]:
    """The words by which rules match one statement, and each DELETE or UPDATE inside it."""
    if words[0] == "explain":
        if not (explained := analysed(words)):
            yield first_words(words)
            return
        words = explained
    if words[0] == "prepare" and "as" in words[:-1]:
        words = words[words.index("as") + 1 :]
    inner = [place for place in range(1, len(words)) if _changes(words, place) and _may_start(words, place)]
    allowance = _MAX_PARENTHESES * len(words)
    for place in inner:
        yield _change(change := extent(words, place, ("returning",)))
        # Changes that lie inside one another are each read to their end, which would take too long.
        if (allowance := allowance - len(change)) < 0:
            yield [UNKNOWN]
            break
    if words[0] in ("delete", "update"):
        yield _change(extent(words, 0, ("returning",)))
    elif words[0] == "truncate" or (words[0] == "drop" and "".join(words[1:2]) in _NAMED_KINDS):
        verb = words[: 2 if words[0] == "drop" or words[1:2] == ["table"] else 1]
        yield from ([*verb, *_name_in(part)] for part in divided(words[len(verb) :], ","))
    elif words[:2] == ["alter", "table"]:
        yield from _alterations(words, dialect)
    elif head := first_words(words):
        if head[:2] == ["drop", "user"] and words[-1] == "cascade":
            # In Oracle, this drops the user's schema too.
            yield ["drop", "schema"]
        yield [*head, "where"] if "where" in words else head


def analysed(words: list[str]) -> list[str]:
    """The statement that an EXPLAIN runs. Empty without ANALYZE, since it is then only planned."""
    if words[1:2] != ["("]:
        rest = words[2:] if words[1:2] in (["analyze"], ["analyse"]) else []
        return rest[1:] if rest[:1] == ["verbose"] else rest
    options = extent(words, 2)
    given = [[word.strip("'\"") for word in option] for option in divided(options, ",")]
    # A name with Unicode escapes, U&"…", may spell ANALYZE.
    named = [one for one in given if one and (one[0] in ("analyze", "analyse", "u") or one[0].startswith("u&"))]
    runs = any(one[-1] not in _OFF for one in named)
    return words[len(options) + 3 :] if runs else []


def first_words(words: Sequence[str]) -> list[str]:
    found: list[str] = []
    for word in words:
        if word[0] not in "(),|<>!=-" and len(found := [*found, word]) == 3:
            break
    return [word for word in found if word != "where"]


def _may_start(words: list[str], place: int) -> bool:
    """A cursor's query follows its first FOR. A recursive WITH may end in `SEARCH … SET a` or `CYCLE … USING a`."""
    if words[place - 1] == "for":
        return words.index("for") == place - 1 and (words[0] == "open" or "cursor" in words[:place])
    return words[place - 1] in _BEFORE_INNER or (words[place - 2] in ("set", "using") and "recursive" in words)


def _changes(words: list[str], place: int) -> bool:
    """Whether a DELETE or an UPDATE starts here."""
    if words[place] == "delete":
        return words[place + 1 : place + 2] == ["from"]
    return words[place] == "update" and "set" in words[place + 2 : place + 40] and words[place + 1] != "set"


def _change(words: list[str]) -> list[str]:
    """The words of a DELETE or an UPDATE. Only a WHERE that is written out counts, as `$filter` may be empty."""
    clauses = {word: place for place, word in reversed(list(outer(words)))}
    is_narrowed = "where" in clauses and not _is_always_true(words[clauses["where"] + 1 :])
    if words[:2] == ["delete", "from"]:
        head = ["delete", "from", *_name_in(words[2:])]
    elif words[0] == "update" and "set" in clauses and words[1:2] != ["set"]:
        head = ["update", *_name_in(words[1:]), "set"]
        # A join picks the rows by its own condition.
        is_narrowed |= "join" in clauses and clauses["join"] < clauses["set"]
    else:
        head = first_words(words)
    return [*head, "where"] if is_narrowed else head


def _alterations(words: list[str], dialect: Dialect) -> Iterator[list[str]]:
    """An ALTER TABLE also gives `drop column` for each such part."""
    table = _name_in(words[2:])
    if drops_column(words, "".join(table), dialect):
        yield ["drop", "column", *table]
    if "delete" in words[3:5] and "where" in words[4:6]:
        # ClickHouse writes its DELETE as a change to the table.
        yield _change(words[words.index("delete") :])
    else:
        yield ["alter", "table", *table]


def _is_always_true(condition: list[str], depth: int = 0) -> bool:
    """Whether a condition is TRUE or one such as `1=1` or `2>1`, or follows from those by AND, OR and parentheses."""

    def holds(term: list[str]) -> bool:
        if term[:1] == ["("] and len(inner := extent(term, 1)) == len(term) - 2:
            return depth < _MAX_PARENTHESES and inner[:1] != ["select"] and _is_always_true(inner, depth + 1)
        if numbers := re.fullmatch(r"((?:- )?[0-9]{1,18}) (<>|[<>!]?=|[<>]) ((?:- )?[0-9]{1,18})", " ".join(term[:6])):
            left, sign, right = (part.replace(" ", "") for part in numbers.groups())
            return bool(_COMPARISONS[sign](int(left), int(right)))
        is_constant = bool(term) and (term[0].isdigit() or term[0] == "true" or term[0].startswith("'"))
        return term in (["true"], ["1"], ["not", "false"]) or (is_constant and term[1:] == ["=", term[0]])

    return any(all(map(holds, divided(choice, "and"))) for choice in divided(condition, "or"))


def _name_in(words: list[str]) -> list[str]:
    """The word for the object that these tokens begin with, if there is one."""
    token = next((word for word in words if word not in _FILLERS and word != "("), "")
    if re.fullmatch(r'"[^"]*\.[^"]*"', token):
        # The quotes stay, or the name would be taken for one with a schema.
        return [token]
    parts = re.findall(r'"((?:[^"]|"")*)"|`([^`]*)`|([^.]+)', token)
    return [name_word(["".join(part) for part in parts])] if token else []


def name_word(parts: Sequence[str]) -> str:
    """How rules know an object: in lower case, with no quotes, and with its schema unless that is `public`."""
    name = ".".join(parts).lower().removeprefix("public.")
    return f'"{name}"' if name in _SPARING or name.startswith("-") else name
