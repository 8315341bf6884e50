"""Real clients on a real server, through the daemon."""

import asyncio
import json
import random
import socket
import threading
from contextlib import suppress

import asyncpg
import psycopg
import pytest
from psycopg.errors import InFailedSqlTransaction, InsufficientPrivilege, QueryCanceled, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus

from sbx.egress.statements import MAX_SQL_BYTES
from sbx.proxy.postgres.messages import message
from support.mangling import mutated, split
from support.postgres import IN_URL, PASSWORD, programs
from support.programs import BIN
from support.runs import MOUNT_ALL, need_sandboxes
from support.sql_cases import READS, STOPPED, UNCLEAR, WRITES
from support.waiting import eventually

MIGRATION = """
from alembic import op
import sqlalchemy as sa
revision, down_revision = "{0}", {1!r}
def upgrade():
    op.create_table("{0}", sa.Column("id", sa.Integer, primary_key=True))
    op.execute("INSERT INTO {0} VALUES (7)")
def downgrade():
    op.drop_table("{0}")
"""
ALEMBIC_ENV = """
import os, sqlalchemy
from alembic import context
with sqlalchemy.create_engine(os.environ["DATABASE_URL"].replace(":", "+psycopg:", 1)).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""


def refusal(connection, text, *values, **options):
    with pytest.raises(InsufficientPrivilege) as caught:
        connection.execute(text, *values, **options)
    return str(caught.value)


@pytest.fixture
def add_rule(db):
    """`add_rule("deny", "writes", "postgres")` holds until the test ends."""

    def add(*words):
        db.box.sbx("policy", *words, "--sandbox", db.name)

    policies = db.box.sbx.home / "policies"
    before = {path: path.read_bytes() for path in policies.glob("*.toml")}
    yield add
    for path in policies.glob("*.toml"):
        path.write_bytes(before[path]) if path in before else path.unlink()


def approve(db, operation):
    def waiting():
        return [one for one in db.box.sbx.json("policy", "approval", "ls")["approvals"] if operation in one["title"]]

    db.box.sbx("policy", "approval", "respond", eventually(waiting)[0]["id"], "--once")


def test_psql_is_told_why_and_the_log_has_it(db):
    done = db.run("psql", "-At", "-vVERBOSITY=verbose", "-cDROP TABLE users", "-cSELECT count(*) FROM users", "-c\\d+")
    assert done.stderr.startswith("ERROR:  42501: postgres:DROP is blocked by sbx rule sql_drop")
    assert done.stdout.startswith("3\npublic|users|table")
    assert "postgres:DROP" in json.dumps(db.box.logged("blocked"))
    assert f"localhost:{db.server.port}" in json.dumps(db.box.logged("allowed"))


@pytest.mark.parametrize("extended", [False, True])
def test_nothing_of_a_refused_message_is_run(db, extended):
    with db.connect() as connection:
        for text in [*STOPPED, *UNCLEAR]:
            assert f"sbx rule {STOPPED.get(text, '')}" in refusal(connection, text, binary=extended), text
            assert connection.execute("SELECT 1").fetchall() == [(1,)]
        assert "write the statement out" in refusal(connection, UNCLEAR[-1])
    assert db.names() == "abc"


def test_ordinary_work_passes(db):
    with db.connect() as connection:
        for text in [*READS, *WRITES]:
            connection.execute(text)
    assert db.directly("SELECT count(*) FROM copied") == [(3,)]


def test_a_refusal_fails_its_transaction_as_any_error_does(db):
    with db.connect(autocommit=False) as connection:
        connection.execute("INSERT INTO users VALUES (4, 'd')")
        with pytest.raises(InsufficientPrivilege), connection.transaction():
            connection.execute("TRUNCATE users")
        connection.commit()
        connection.execute("INSERT INTO users VALUES (5, 'e')")
        refusal(connection, "TRUNCATE users", binary=True)
        assert connection.info.transaction_status is TransactionStatus.INERROR
        with pytest.raises(InFailedSqlTransaction):
            connection.execute("SELECT 1")
        connection.commit()
    assert db.names() == "abcd"


def test_a_pipeline_is_undone_up_to_its_sync(db):
    with db.connect() as connection:
        with pytest.raises(InsufficientPrivilege), connection.pipeline():
            for text in ("INSERT INTO users VALUES (4, 'd')", "DROP TABLE users", "INSERT INTO users VALUES (5, 'e')"):
                connection.execute(text)
        connection.cursor().executemany("INSERT INTO users VALUES (%s, 'x')", [(n,) for n in range(10, 510)])
    assert db.names() == "abc" + "x" * 500


def test_a_pipeline_cannot_change_how_quotes_are_read(db):
    hidden = "WITH a AS (SELECT '\\''), b AS (DELETE FROM users) SELECT 1 --')"
    with pytest.raises(psycopg.Error), db.connect() as connection, connection.pipeline():
        for text in ("SET standard_conforming_strings = off", hidden, "RESET standard_conforming_strings"):
            connection.execute(text)
    assert db.names() == "abc"


@pytest.mark.parametrize("setting", ["standard_conforming_strings=off", "client_encoding=SJIS"])
def test_a_setting_that_hides_statements_ends_the_session(db, setting):
    with pytest.raises(psycopg.OperationalError, match="cannot be checked"):
        db.connect(options=f"-c {setting}")


def test_copy_and_large_values_stream_and_are_not_read_as_sql(db):
    rows = [(n, "Q; DROP TABLE users;" * 50) for n in range(10, 3010)]
    with db.connect() as connection, connection.cursor() as cursor:
        with cursor.copy("COPY users (id, name) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        with cursor.copy("COPY (SELECT id, name FROM users WHERE id > 9 ORDER BY id) TO STDOUT") as copy:
            assert [(int(n), name) for n, name in copy.rows()] == rows
        large = "x" * (MAX_SQL_BYTES + 1)
        assert cursor.execute("SELECT length(%s)", [large]).fetchone() == (len(large),)
        assert "over the limit" in refusal(connection, f"SELECT '{large}'")
        assert cursor.execute("SELECT 1").fetchone() == (1,)


def test_cancel(db):
    def cancel():
        eventually(lambda: db.directly("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        connection.cancel_safe()

    with db.connect() as connection:
        (thread := threading.Thread(target=cancel)).start()
        with pytest.raises(QueryCanceled):
            connection.execute("SELECT pg_sleep(60)")
        thread.join()
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_asyncpg(db):
    async def work():
        async with asyncpg.create_pool(db.url, min_size=1, max_size=1) as pool:
            await pool.executemany("INSERT INTO users VALUES ($1, $2)", [(4, "d"), (5, "e")])
            await pool.copy_records_to_table("users", records=[(6, "f", None)])
            for run in (pool.execute, pool.fetch):
                with pytest.raises(asyncpg.InsufficientPrivilegeError, match="sql_truncate"):
                    await run("DELETE FROM users")
            with pytest.raises(TimeoutError):
                await pool.execute("SELECT pg_sleep(600)", timeout=0.3)
            return await pool.fetchval("SELECT name FROM users WHERE id = $1", 6)

    assert asyncio.run(work()) == "f"
    assert db.names() == "abcdef"


def test_alembic_upgrades_and_cannot_reset_without_an_exception(db, tmp_path, add_rule):
    (tmp_path / "versions").mkdir()
    (tmp_path / "alembic.ini").write_text("[alembic]\nscript_location = .\n")
    (tmp_path / "env.py").write_text(ALEMBIC_ENV)
    for name, earlier in (("orders", None), ("items", "orders")):
        (tmp_path / "versions" / f"{name}.py").write_text(MIGRATION.format(name, earlier))
    db.box.run(BIN / "alembic", "upgrade", "head", cwd=tmp_path, check=True)
    reset = db.box.run("sh", "-c", "alembic downgrade base 2>&1", cwd=tmp_path)
    assert reset.returncode == 1
    assert "blocked by sbx rule sql_drop" in reset.stdout
    assert db.directly("SELECT * FROM orders, items, alembic_version") == [(7, 7, "items")]
    add_rule("allow", "command", "sql drop table items")
    db.box.run(BIN / "alembic", "downgrade", "orders", cwd=tmp_path, check=True)
    assert "sql_drop" in db.box.run("sh", "-c", "alembic downgrade base 2>&1", cwd=tmp_path).stdout
    add_rule("allow", "command", "alembic downgrade")
    db.box.run(BIN / "alembic", "downgrade", "base", cwd=tmp_path, check=True)
    assert "sql_drop" in db.run("psql", "-c", "DROP TABLE users").stderr


def test_an_approval_is_for_one_run_of_a_prepared_statement(db):
    with db.connect() as connection:
        change = "UPDATE users SET name = name || %s"
        assert "needs approval" in refusal(connection, change, ["!"], prepare=True)
        approve(db, "postgres:UPDATE")
        connection.execute(change, ["!"], prepare=True)
        assert "needs approval" in refusal(connection, change, ["!"], prepare=True)
    assert db.names() == "a!b!c!"


def test_deny_writes(db, add_rule):
    db.directly("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM users'")
    db.directly("SET ROLE app; SELECT lo_from_bytea(4242, 'large')")
    with db.connect() as earlier:
        add_rule("deny", "writes", "postgres")
        with pytest.raises(psycopg.Error, match="connect again"):
            eventually(lambda: not earlier.execute("SELECT 1"))
    with db.connect(options="-c default_transaction_read_only=off") as connection:
        for text in WRITES:
            assert "blocked by sbx rule" in refusal(connection, text), text
        for text in [*READS, "DISCARD ALL"]:
            connection.execute(text)
        with pytest.raises(ReadOnlySqlTransaction):
            connection.execute("SELECT wipe()")
    dump = db.run("pg_dump", check=True).stdout
    assert "1\ta\t\\N\n" in dump
    assert b"large".hex() in dump
    assert "blocked by sbx rule" in db.run("psql", "-c", "\\lo_unlink 4242").stderr
    assert db.names() == "abc"


def test_ask_writes_leaves_the_server_able_to_write(db, add_rule):
    add_rule("ask", "writes", "postgres")
    with db.connect() as connection:
        assert "needs approval" in refusal(connection, "INSERT INTO users VALUES (4, 'd')")
        approve(db, "postgres:INSERT")
        connection.execute("INSERT INTO users VALUES (4, 'd')")
    assert db.names() == "abcd"


def test_a_string_of_a_statement_is_not_logged(db):
    db.box.values.append(value := "private-value-81d2")
    with db.connect() as connection:
        for text in (f"DO $$ BEGIN PERFORM '{value}'; TRUNCATE users; END $$", f"SELECT '{value}"):
            assert value not in refusal(connection, text)


def test_check_sql_needs_no_connection(db):
    done = db.box.sbx("policy", "check", "sql", "SELECT 1; DROP TABLE users", "--sandbox", db.name, check=False)
    assert (done.returncode, "sql_drop" in done.stdout) == (1, True)
    assert db.box.sbx.json("policy", "check", "sql", "SELECT 1")["allowed"]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"query": "sslmode=disable"}, "f"),
        ({"query": f"sslmode=verify-full&sslrootcert={__file__}"}, "sslrootcert does not hold a certificate"),
        ({"query": "sslmode=require&channel_binding=require&require_auth=scram-sha-256"}, "t"),
        ({"query": "sslmode=verify-full", "host": "db.test"}, "t"),
        ({"query": "sslmode=verify-ca&sslrootcert={ca}", "host": "127.0.0.1"}, "t"),
        ({"query": "sslmode=verify-full&sslrootcert={ca}", "host": "127.0.0.1"}, "certificate does not verify"),
        ({"query": "sslmode=disable&channel_binding=require"}, "does not offer it"),
        ({"user": "by_md5"}, "t"),
        ({"user": "by_password"}, "t"),
        ({"user": "by_password", "query": "require_auth=!password"}, "require_auth rules out"),
        ({"password": "wrong-password-55"}, "password authentication failed"),
    ],
)
def test_the_daemon_logs_in_as_the_url_asks(db, authority, parts, expected):
    db.box.rules(allow=["db.test", "127.0.0.1"])
    db.box.secret("set", "postgres", "--env", "OTHER", "-f", value=db.server.url(**parts).format(ca=authority.file))
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    done = db.box.run(programs() / "psql", db.box.env["OTHER"], "-Atc", query)
    assert done.stdout == f"{expected}\n" if len(expected) == 1 else expected in done.stderr, done.stderr
    assert not any(secret in done.stderr + json.dumps(db.box.env) for secret in (PASSWORD, IN_URL))


def test_a_login_is_only_for_its_sandbox_and_its_network_rules(db, box):
    placeholder = psycopg.conninfo.conninfo_to_dict(db.url)["password"].partition("~")[0]
    others = box.env["HTTPS_PROXY"].removeprefix("http://").partition("@")[0].replace(":", "~")
    for password in ("guess", placeholder, f"{placeholder}~{others}", f"{placeholder}~{db.name}~guess"):
        with pytest.raises(psycopg.OperationalError, match="sbx: "):
            db.connect(password=password)
    with pytest.raises(psycopg.OperationalError, match="replication"):
        db.connect(replication="database")
    db.box.rules(deny=["localhost"])
    with pytest.raises(psycopg.OperationalError, match=r"(?i)blocked"):
        eventually(lambda: db.connect().close())


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_tunnel_is_no_way_round(db, host):
    """The server trusts this role, so only the proxy stands in the way."""
    db.box.rules(allow=["127.0.0.1"])
    login = b"\0\3\0\0user\0by_trust\0database\0postgres\0\0"
    try:
        with db.box.tunnel(db.server.port, host) as tunnel:
            tunnel.sendall((len(login) + 4).to_bytes(4) + login)
            answer = tunnel.recv(1)
    except OSError:
        answer = b""
    assert answer != b"R"


def test_a_broken_login_leaves_the_daemon_serving(db):
    """The fixture fails if the daemon has met an error of its own."""
    chance = random.Random(1)
    password = psycopg.conninfo.conninfo_to_dict(db.url)["password"].encode()
    whole = message(b"", b"\0\3\0\2user\0app\0_pq_.x\0y\0\0") + message(b"p", password + b"\0")
    whole += message(b"P", b"s\0SELECT 1\0\0\0") + message(b"B", b"\0s" + bytes(7)) + message(b"C", b"Ss\0")
    whole += message(b"S") + message(b"Q", b"DROP TABLE users\0") + message(b"X")

    with db.box.sbx.connect() as sock, sock.makefile("rb") as answers:
        for piece in split(chance, whole):
            sock.sendall(piece)
        assert b"C42501" in answers.read()
    for _ in range(60):
        with db.box.sbx.connect() as sock, suppress(OSError):
            sock.sendall(b"\0" + mutated(chance, whole[1:]))
            sock.shutdown(socket.SHUT_WR)
            sock.settimeout(0.2)
            while sock.recv(1 << 16):
                pass
    assert db.run("psql", "-Atc", "SELECT count(*) FROM users").stdout == "3\n"


def test_in_sbx_run(db, tmp_path):
    need_sandboxes()
    db.box.rules(MOUNT_ALL)
    script = f"""
        env; psql "$DATABASE_URL" -Atc "SELECT 'rows: ' || count(*) FROM users"
        {programs()}/psql "$DATABASE_URL" -c 'DROP TABLE users'
        {programs()}/psql -h localhost -p {db.server.port} -U by_trust postgres -Atc "SELECT 'went ' || 'round'"
    """
    done = db.box.sbx("run", "--name", db.name, "--", "sh", "-c", script, cwd=tmp_path, check=False)
    assert "rows: 3" in done.stdout, done.stderr
    assert "postgres:DROP is blocked by sbx rule sql_drop" in done.stderr
    assert not any(text in done.stdout for text in (PASSWORD, IN_URL, "went round"))
    assert db.names() == "abc"
