import sqlite3
import time
from contextlib import closing

import pytest

from sbx.policy.errors import SbxError
from sbx.store.log import reader as log_reader
from sbx.store.log import writer as log_writer
from sbx.store.log.reader import Filter
from sbx.store.log.recorder import Recorder
from support.decisions import ALLOWED, command, connection

pytestmark = pytest.mark.usefixtures("state")


def hosts(logged):
    return [one.event.host for one in logged]


def test_like_decisions_share_a_counter():
    now = time.time()
    log_writer.append([connection("a.example:443", time=now - 9), command("terraform destroy", time=now - 5)])
    log_writer.append([connection("a.example:443", time=now)])
    rows = [(row.host, row.times, row.first_seen, row.last_seen) for row in log_reader.counters(Filter())]
    assert rows == [("a.example:443", 2, now - 9, now), ("terraform destroy", 1, now - 5, now - 5)]


@pytest.mark.parametrize(
    ("where", "found"),
    [
        (Filter(sandbox="other"), ["b.example:443"]),
        (Filter(type="command"), ["terraform destroy"]),
        (Filter(text="CRITICAL"), ["terraform destroy"]),
        (Filter(text="%' OR 1 --"), []),
    ],
)
def test_filters_narrow_counters_and_events_alike(where, found):
    log_writer.append([connection("b.example:443", sandbox="other"), command("terraform destroy")])
    assert [row.host for row in log_reader.counters(where)] == found
    assert hosts(log_reader.latest_events(where, 9)) == hosts(log_reader.events_after(0, where)) == found


def test_a_flood_is_bounded_keeps_its_count_and_pushes_out_no_other_sandbox(monkeypatch):
    monkeypatch.setattr(log_writer, "MAX_EVENTS", 50)
    monkeypatch.setattr(log_writer, "MAX_COUNTERS", 20)
    log_writer.append([connection("quiet.example:443", sandbox="quiet")])
    log_writer.append([connection(f"h{number}.example:443") for number in range(400)])
    rows = log_reader.counters(Filter("build"))
    assert (len(rows), sum(row.times for row in rows)) == (21, 400)
    kept = hosts(log_reader.events_after(0, Filter()))
    assert kept == ["quiet.example:443", *(f"h{number}.example:443" for number in range(350, 400))]


def test_counters_outlive_their_events():
    with closing(log_writer.LogWriter()) as writer:
        writer.write([connection("old.example:443", time=time.time() - 40 * 86400), connection("new.example:443")])
        writer.expire()
    assert hosts(log_reader.events_after(0, Filter())) == ["new.example:443"]
    assert len(log_reader.counters(Filter())) == 2


def test_the_recorder_loses_nothing_on_closing_and_adds_bytes_to_their_event():
    recorder = Recorder()
    receipts = [recorder.record(connection(f"h{number}.example:443", ALLOWED)) for number in range(1000)]
    recorder.add_bytes(receipts[7], 10, 200)
    recorder.close()
    logged = log_reader.events_after(0, Filter())
    assert (len(logged), logged[7].sent, logged[7].received) == (1000, 10, 200)
    slots = log_reader.activity(600)
    assert (sum(slot.allowed for slot in slots), sum(slot.bytes for slot in slots)) == (1000, 210)


def test_a_damaged_log_is_named_then_set_aside_and_begun_again(state):
    state.mkdir()
    (state / "log.db").write_bytes(b"not a database" * 100)
    with pytest.raises(SbxError, match=r"log\.db"):
        log_reader.counters(Filter())
    assert log_writer.append([connection("a.example:443")])
    assert len(log_reader.counters(Filter())) == len(list(state.glob("log.db.damaged-*"))) == 1


def test_a_log_from_a_newer_release_is_left_alone(state):
    log_writer.append([connection("a.example:443")])
    with closing(sqlite3.connect(state / "log.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert not log_writer.append([connection("b.example:443")])
    assert log_writer.lost_by_append() == 1
    with pytest.raises(SbxError, match="newer release"):
        log_reader.counters(Filter())
