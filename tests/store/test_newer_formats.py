"""What a newer release stored is refused with the advice to upgrade, and stays as it is."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from sbx.policy.errors import SbxError
from sbx.store import ca, sandboxes
from sbx.store.daemon import info as daemon_info
from sbx.store.log import export_cursor
from sbx.store.log.events import Event
from sbx.store.log.writer import LogWriter
from sbx.store.org import sync as org_sync
from sbx.store.org.enrolment import Enrolment
from sbx.store.sandboxes import Sandbox
from sbx.store.snapshot import PolicySource
from support.teams import Admin

pytestmark = pytest.mark.usefixtures("state")

NEWER_JSON = '{"version": 2, "shape": "new"}'


@contextmanager
def refused(path):
    before = path.read_bytes()
    with pytest.raises(SbxError, match="newer release") as error:
        yield
    assert error.value.remedy == "upgrade sbx-policy; do not delete or edit the file"
    assert path.read_bytes() == before


@pytest.fixture
def admin(tmp_path):
    """Of an organisation that this machine has joined."""
    admin = Admin(tmp_path / "admin")
    admin.publish(allow=["good.example"])
    admin.enrolment = Enrolment(str(admin.bundle), (admin.key,))
    org_sync.join(admin.enrolment)
    return admin


def test_a_newer_sandbox_record_refuses_everything_and_keeps_its_rules(sbx, state):
    sandboxes.create(Sandbox("box"))
    sbx("policy", "deny", "network", "--sandbox", "box", "bad.example")
    running = PolicySource()
    assert running.current().engine.refusal is None
    record = state / "sandboxes" / "box.json"
    (state / "next").write_text(json.dumps({**json.loads(record.read_text()), "version": 2}))
    (state / "next").rename(record)

    for source in (running, PolicySource(commands_only=True)):
        assert "newer release" in source.current().engine.refusal.reason
    for use in (sandboxes.get, sandboxes.remove, lambda name: sandboxes.save(Sandbox(name))):
        with refused(record):
            use("box")
    assert "newer release" in sbx("rm", "-f", "box", check=False).stderr
    assert record.exists() and "bad.example" in (state / "policies" / "sandbox-box.toml").read_text()


@pytest.mark.parametrize("change", [{"audit": "false"}, {"sources": "10.0.0.0/8"}, {"name": None}, {"profile": 1}])
def test_a_sandbox_record_with_a_wrong_type_does_not_load(state, change):
    sandboxes.create(Sandbox("box"))
    record = state / "sandboxes" / "box.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), **change}))
    with pytest.raises(SbxError, match="not a valid sandbox record"):
        sandboxes.get("box")


@pytest.mark.parametrize(
    ("name", "content"),
    [("enrolment.toml", "version = 2\nshape = 'new'"), ("bundle", "sbx-bundle 2 new\n"), ("sync.json", NEWER_JSON)],
)
def test_newer_governance_files_are_kept(admin, state, name, content):
    path = state / "org" / name
    path.write_text(content)
    for use in (org_sync.pull, org_sync.leave, lambda: org_sync.join(admin.enrolment)):
        with refused(path):
            use()
    assert sorted(one.name for one in path.parent.iterdir()) == ["bundle", "enrolment.toml", "sync.json"]
    assert not org_sync.status().ok and "newer release" in org_sync.status().message
    if name != "sync.json":
        assert "upgrade" in PolicySource().current().engine.refusal.remedy


def test_a_newer_record_of_the_last_pull_does_not_hold_back_a_new_policy(admin, state):
    (state / "org" / "sync.json").write_text(NEWER_JSON)
    serial = admin.publish(deny=["good.example"]).serial
    with refused(state / "org" / "sync.json"):
        org_sync.pull()
    assert org_sync.status().serial == serial


def test_publishing_does_not_replace_a_newer_bundle(admin):
    admin.bundle.write_text("sbx-bundle 2 new\n")
    with refused(admin.bundle):
        admin.publish(allow=["good.example"])


def test_a_newer_export_cursor_does_not_start_the_export_again(state):
    export_cursor.save(export_cursor.Cursor("log"))
    (state / "export-cursor.json").write_text(NEWER_JSON)
    for use in (export_cursor.load, lambda: export_cursor.save(export_cursor.Cursor("log"))):
        with refused(state / "export-cursor.json"):
            use()


def test_a_log_that_is_upgraded_under_an_open_writer_takes_no_more_rows(state):
    event = Event(1.0, "box", "network", "a.example:443", "forward", "allow", "rule")
    with closing(LogWriter()) as writer:
        writer.write([event])
        with closing(sqlite3.connect(state / "log.db")) as database:
            database.execute("PRAGMA user_version = 2")
            with refused(state / "log.db"):
                writer.write([event])
            assert database.execute("SELECT count(*) FROM events").fetchone() == (1,)


@pytest.mark.daemon
def test_a_newer_daemon_is_not_taken_for_none(state):
    record = state / "run" / "daemon.json"
    with daemon_info.claim():
        record.write_text('{"pid": 7, "started_at": 1.5, "listeners": {"forward": ["127.0.0.1:1"]}}')
        assert daemon_info.read() == (7, 1.5, {"forward": ["127.0.0.1:1"]})
        record.write_text(NEWER_JSON)
        with refused(record):
            daemon_info.read()
    with refused(record):
        daemon_info.claim()


def test_a_ca_with_another_kind_of_key_is_kept(state):
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    old, key = ca.load().certificate, Ed25519PrivateKey.generate()
    builder = x509.CertificateBuilder(
        old.subject, old.subject, key.public_key(), 1, old.not_valid_before_utc, old.not_valid_after_utc
    )
    (state / "ca" / "ca.pem").write_bytes(builder.sign(key, None).public_bytes(Encoding.PEM))
    (state / "ca" / "ca-key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    with refused(state / "ca" / "ca-key.pem"):
        ca.load()
