"""What a person approves in the shell is not asked again on the wire."""

import pytest

from support.runs import MOUNT_ALL, need_sandboxes
from support.waiting import eventually


@pytest.mark.parametrize("asks_writes", [False, True])
def test_one_approval_lets_psql_run_once(db, tmp_path, asks_writes):
    need_sandboxes()
    sbx, change = db.box.sbx, "UPDATE users SET name = name || chr(33)" + " WHERE id > 0" * asks_writes
    db.box.rules(MOUNT_ALL)
    if asks_writes:
        sbx("policy", "ask", "writes", "postgres", "--sandbox", db.name)

    def run():
        script = f'psql "$DATABASE_URL" -c "{change}"'
        return sbx("run", "--name", db.name, "--", "sh", "-c", script, cwd=tmp_path, check=False)

    def waiting():
        return [one for one in sbx.json("policy", "approval", "ls")["approvals"] if change in one["title"]]

    assert "Approval required" in run().stderr
    sbx("policy", "approval", "respond", eventually(waiting)[0]["id"], "--once")
    assert run().stderr == ""
    assert "needs approval" in db.run("psql", "-c", change).stderr
    assert db.names() == "a!b!c!"
