"""The shell's reader of SQL beside the wire's, which has Postgres's own scanner. Nothing is run."""

import random
import shlex
import subprocess
import sys

import pytest

from sbx.egress.inspection import api_policy
from sbx.egress.sql_scanner import statements_in
from sbx.egress.statements import MAX_STATEMENTS, decide_sql, read_sql
from sbx.guard.rules.sql_tokens import cut
from sbx.policy.network.hosts import parse_target
from sbx.store import settings
from sbx.store.snapshot import load_snapshot
from support.mangling import mutated
from support.sql_cases import READS, SPARED, STOPPED, UNCLEAR, WRITES


@pytest.fixture
def on_wire(project):
    snapshot = load_snapshot()
    policy = api_policy(snapshot, settings.load(), snapshot.subject("default"))

    def refusing_rule(text):
        decided = decide_sql(policy, read_sql(text.encode()), parse_target("db.test:5432"), "shop")
        return decided[0].decision.rule if decided and not decided[0].decision.allowed else None

    return refusing_rule


def test_both_name_the_same_rule(judged, on_wire):
    def in_shell(text):
        decision = judged(f"psql -c {shlex.quote(text)}").decision
        return None if decision.allowed else decision.rule

    expected = STOPPED | dict.fromkeys([*READS, *WRITES, *SPARED])
    assert {text: on_wire(text) for text in expected} == expected
    assert {text: in_shell(text) for text in expected} == expected
    assert [text for text in UNCLEAR if not (in_shell(text) and on_wire(text))] == []


def test_a_string_that_is_no_statement_gives_no_words():
    reading = read_sql(b"DO $$ BEGIN EXECUTE 'SEKRET2 ' || a; EXECUTE 'SEKRET3; TRUNCATE t'; END $$")
    assert [one.words[0] for one in reading.statements] == ["do", "execute", "execute", "end", "truncate"]


def test_both_end_quotes_and_comments_at_the_same_place():
    """The shell's reader also reads the body of a DO block on the wire."""
    pieces = [
        "'",
        "''",
        "E'",
        '"',
        "$$",
        "$a$",
        "$A$",
        "$1",
        "/*",
        "*/",
        "--",
        "\n",
        "\r",
        " ",
        "\\'",
        "`",
        "€",
        "a",
        "1",
        ".",
    ]
    chance, compared = random.Random(1), 0
    for _ in range(20_000):
        before, after = ("".join(chance.choices(pieces, k=chance.randrange(7))) for _ in range(2))
        text = f"select {before}; drop table t; {after}"
        try:
            is_seen = ["drop", "table", "t"] in list(statements_in(text.encode()))
        except ValueError:
            continue
        compared += 1
        assert (["drop", "table", "t"] in list(cut(text, "postgres"))) == is_seen, text
    assert compared > 2000


def test_damaged_sql_is_read_or_doubted():
    chance = random.Random(2)
    for text in [*STOPPED, *UNCLEAR, *READS, *WRITES] * 60:
        reading = read_sql(b"TRUNCATE first;" + mutated(chance, text.encode()).replace(b"\0", b""))
        assert reading.doubt or reading.statements[0].words == ("truncate", "first")


def test_too_many_statements_and_too_deep_a_body_are_refused(on_wire):
    assert "different statements" in read_sql(b"".join(b"TABLE t%d;" % n for n in range(MAX_STATEMENTS + 1))).doubt
    text = "SELECT 1"
    for level in range(10):
        text = f"DO $t{level}$ BEGIN {text}; END $t{level}$"
    assert on_wire(text)


def test_the_libraries_are_loaded_only_for_postgres():
    code = "import sys, sbx.cli.policy.check_sql, sbx.cli.secret, sbx.proxy.listener; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd="/").stdout
    assert {"postgast", "scramp", "sbx.proxy.listener"} & set(loaded.split()) == {"sbx.proxy.listener"}
