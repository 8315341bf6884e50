"""The one function that decides SQL that is sent to Postgres, for the proxy and for `sbx policy check sql` alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..apis.decide import ApiDecision, ApiPolicy, strictest_first
from ..apis.request import ApiCall
from ..apis.rules import ApiGuard
from ..apis.running import RunningCommand
from ..guard.rules.grammar import grammar
from ..guard.rules.matching import covers, names_program
from ..guard.rules.sql import summaries_of
from ..guard.rules.sql_reads import is_read
from ..guard.shell.values import UNKNOWN, is_known, shown
from ..policy.api_families import entry_of
from ..policy.commands import Match, applies
from ..policy.network.hosts import Target

MAX_SQL_BYTES = 16 << 20
# In one message, not counting those that begin alike.
MAX_STATEMENTS = 10_000
_ENTRY = entry_of("postgres")
_WRITE_IT_OUT = "write the statement out, as one that is put together while it runs could be any"


class Statement(NamedTuple):
    """The words by which rules know a statement, or one inside it, and whether the whole may write."""

    words: tuple[str, ...]
    writes: bool


class Reading(NamedTuple):
    """The statements of one message. `doubt` says why they could not be told."""

    statements: tuple[Statement, ...] = ()
    doubt: str = ""


def read_sql(text: bytes) -> Reading:
    from .sql_scanner import statements_in

    if len(text) > MAX_SQL_BYTES:
        return Reading(doubt=f"its text is over the limit of {MAX_SQL_BYTES >> 20} MiB")
    try:
        found = dict.fromkeys(one for words in statements_in(text) for one in _statements(words))
    except ValueError as error:
        return Reading(doubt=str(error))
    if b"\\'" in text:
        # With standard_conforming_strings off, a backslash escapes a quote. The server reports that setting only after
        # a pipeline has run, so the text is judged in that reading too, if it is valid in it.
        with suppress(ValueError):
            other = re.sub(rb"(\\\\)|\\'", lambda pair: pair[1] or b"''", text)
            found |= dict.fromkeys(one for words in statements_in(other) for one in _statements(words))
    if len(found) > MAX_STATEMENTS:
        return Reading(doubt=f"it has over {MAX_STATEMENTS:,} different statements")
    return Reading(tuple(found))


def decide_sql(
    policy: ApiPolicy, reading: Reading, server: Target, database: str, running: Sequence[RunningCommand] = ()
) -> list[ApiDecision]:
    """A decision for each statement that a rule bears on, the strictest first. Nothing is spent."""
    target = (("server", str(server)), ("database", database))
    if reading.doubt:
        return policy.decide_call(_ENTRY, ApiCall(doubt=reading.doubt, target=target), server)
    decided = []
    for words, writes in reading.statements:
        # A string among the words may be a secret.
        safe = [shown(word) if "'" not in word and not word.startswith("$") else "…" for word in words]
        operation = f"postgres:{safe[0].upper() if safe[0].isascii() and safe[0].isalpha() else '?'}"
        call = ApiCall(((operation,),), target=(*target, *(("statement", word) for word in safe)), writes=writes)
        for one in policy.decide_call(_ENTRY, call, server, running, _matches(policy.rules, words)):
            is_unknown = not is_known(words[0]) and not one.decision.allowed
            decided.append(one._replace(decision=one.decision._replace(remedy=_WRITE_IT_OUT)) if is_unknown else one)
    return strictest_first(decided)


def _statements(words: list[str]) -> Iterator[Statement]:
    summaries = list(summaries_of([words], "postgres")) or [[UNKNOWN]]
    writes = not is_read(words)
    return (Statement(tuple(summary), writes) for summary in summaries)


@lru_cache(maxsize=4096)
def _matches(rules: ApiGuard, words: tuple[str, ...]) -> tuple[Match, ...]:
    arguments = grammar("sql").read(words)
    return tuple(match for match in _sql_rules(rules) if applies(match[1], covers(match[1], "sql", arguments)))


@lru_cache(maxsize=64)
def _sql_rules(rules: ApiGuard) -> list[Match]:
    every = (
        (policy, rule) for policy in rules.policies for rule in policy.commands if not rule.finding and not rule.writes
    )
    return [(policy, rule) for policy, rule in every if any(names_program(one, "sql") for one in rule.spellings)]
