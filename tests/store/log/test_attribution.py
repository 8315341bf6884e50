import os
import pwd
import random
import sqlite3
from contextlib import closing

from sbx.store.log import reader as log_reader
from sbx.store.log import writer as log_writer
from sbx.store.log.attribution import Attribution
from sbx.store.log.changes import record_answer
from sbx.store.log.reader import EVERYTHING, Filter
from sbx.store.log.recorder import Recorder
from support.decisions import connection

ME = pwd.getpwuid(os.getuid()).pw_name


def attributions(where=EVERYTHING):
    return [(logged.user, logged.serial) for logged in log_reader.events_after(0, where)]


def test_each_event_keeps_its_own_even_among_those_that_the_first_release_writes(state):
    chance, expected = random.Random(7), []
    with closing(log_writer.LogWriter()) as writer:
        for _ in range(40):
            batch = [
                Attribution(chance.choice("aab"), chance.choice((None, 1, 1))) for _ in range(chance.randint(1, 4))
            ]
            writer.write([connection("a.test:443")] * len(batch), attributions=batch)
            expected += batch
            if chance.random() < 0.3:
                with closing(sqlite3.connect(state / "log.db")) as database, database:
                    row = (*connection("old.test:443"), 0, 0)
                    database.execute(f"INSERT INTO events VALUES (NULL{', ?' * len(row)})", row)
                expected.append(("", None))
    assert attributions() == expected
    assert [(one.user, one.serial) for one in log_reader.events_with_ids([9, 30])] == [expected[8], expected[29]]


def test_the_serial_is_the_one_at_the_decision_and_not_at_the_write(state):
    recorder = Recorder()
    for serial in (None, 4, 5):
        recorder.serial_in_force = lambda serial=serial: serial
        recorder.record(connection("a.test:443"))
    recorder.close()
    assert attributions() == [(ME, None), (ME, 4), (ME, 5)]


def test_a_flood_pushes_out_no_change_and_a_change_is_no_decision(state, monkeypatch):
    monkeypatch.setattr(log_writer, "MAX_EVENTS", 50)
    assert record_answer("build", "a.test:443", "refused", allowed=False, approver="reviewer\x1b[2J")
    assert not log_reader.counters(Filter()) and not log_reader.events_after(0, Filter())
    log_writer.append([connection(f"h{number}.test:443") for number in range(400)])
    assert attributions(Filter("build", "change")) == [("reviewer\\x1b[2J", None)]
    assert len(attributions(Filter("build"))) == 50
