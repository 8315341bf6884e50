"""A statement that waits for its approval."""

from sbx.store import settings
from support.approvers import answer, held, meanwhile
from support.postgres import programs
from support.programs import Process
from support.waiting import eventually


def test_a_statement_runs_once_approved_but_not_after_its_client_has_left(db, monkeypatch):
    monkeypatch.setenv("SBX_HOME", db.box.sbx.env["SBX_HOME"])
    settings.change("approvals.wait", "60s")
    name = db.box.name
    with db.connect() as connection:
        with meanwhile(connection.execute, "UPDATE users SET name = name || %s", ["!"], prepare=True) as update:
            assert "postgres:UPDATE" in answer("once", name)
        assert update.result().rowcount == 3
    with Process([programs() / "psql", db.box.env["DATABASE_URL"], "-c", "UPDATE users SET name = 'x'"]) as psql:
        eventually(lambda: held(name))
        psql.kill()
    eventually(lambda: not held(name))
    assert db.names() == "a!b!c!"
