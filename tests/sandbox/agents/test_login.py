"""Keeping the logins of an agent's sandboxes alike."""

import json
import random
import time
from pathlib import Path

import pytest

from sbx.sandbox.agents.login import SharedLogin
from sbx.sandbox.agents.record import Login
from sbx.store import homes
from support.waiting import eventually

pytestmark = pytest.mark.usefixtures("state")


class Home:
    def __init__(self, name, keys=()):
        self.file = Path(homes.home_of(name), "auth.json")
        self.file.parent.mkdir(parents=True)
        self.login = SharedLogin("codex", Login("auth.json", keys, "", {}), name, "auth.json")

    def write(self, **values):
        self.file.write_text(json.dumps(values))

    def synced(self):
        self.login.sync()
        return json.loads(self.file.read_text()) if self.file.exists() else None


def test_every_home_gets_the_latest_login_refresh_or_logout():
    chance, sandboxes, latest = random.Random(1), [Home(name) for name in "abc"], None
    for number in range(60):
        home = chance.choice(sandboxes)
        assert home.synced() == latest
        if chance.random() < 0.2:
            latest = None
            home.file.unlink(missing_ok=True)
        else:
            latest = {"refresh": number}
            home.write(**latest)
        home.synced()


def test_of_two_changes_the_later_wins():
    first, second = Home("first"), Home("second")
    first.write(refresh=1)
    first.synced()
    time.sleep(0.02)
    second.write(refresh=2)
    assert second.synced() == first.synced() == {"refresh": 2}


def test_a_running_sandbox_follows_another():
    first, second = Home("first"), Home("second")
    with first.login.following() as one, second.login.following() as other:
        one.start()
        other.start()
        first.write(refresh=1)
        eventually(second.file.exists)
    assert json.loads(second.file.read_text()) == {"refresh": 1}


def test_a_half_written_file_logs_nobody_out():
    first, second = Home("first"), Home("second")
    first.write(refresh=1)
    first.synced()
    first.file.write_text('{"refr')
    first.login.sync()
    assert second.synced() == {"refresh": 1}


def test_only_the_logins_keys_of_a_mixed_file_are_shared():
    first, second = Home("first", ("tokens",)), Home("second", ("tokens",))
    first.write(tokens=1, trusted="first")
    second.write(trusted="second")
    first.synced()
    assert second.synced() == {"tokens": 1, "trusted": "second"}


def test_what_stands_in_for_a_login_is_not_shared():
    first, second = Home("first"), Home("second")
    first.write(refresh=1)
    first.synced()
    first.login.set_aside({"key": "placeholder"})
    assert first.synced() == second.synced() == {"refresh": 1}


def test_a_link_to_a_file_of_the_host_is_not_read(tmp_path):
    first, second = Home("first"), Home("second")
    (tmp_path / "own.json").write_text('{"refresh": "of the host"}')
    first.file.symlink_to(tmp_path / "own.json")
    first.login.sync()
    assert second.synced() is None
