"""The index's file, and values that must not be left behind unreported."""

import json
from pathlib import Path

import keyring
import pytest

from sbx.credentials import backends, index
from sbx.policy.errors import SbxError


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(version=3), "newer release"),
        (lambda stored: stored["secrets"][0].update(hosts="api.example.test"), "not a valid list of secrets"),
        (lambda stored: stored["secrets"][0].update(refresh="soon"), "not a valid list of secrets"),
        (lambda stored: stored["secrets"][0].update(only_on="Monday"), "not a valid list of secrets"),
    ],
)
def test_an_index_that_is_not_understood_is_neither_used_nor_written_over(state, change, message):
    secret = index.service_secret("openai")._replace(command="echo key")
    index.put(secret, None)
    file = Path(index.path())
    change(stored := json.loads(file.read_text()))
    file.write_text(json.dumps(stored))
    with pytest.raises(SbxError, match=message):
        index.put(secret, None)
    assert json.loads(file.read_text()) == stored


@pytest.fixture
def entries(monkeypatch):
    """The content of a keyring that ignores deletions."""
    entries = {}
    monkeypatch.setattr(keyring, "set_password", lambda _, user, value: entries.update({user: value}))
    monkeypatch.setattr(keyring, "get_password", lambda _, user: entries.get(user))
    monkeypatch.setattr(keyring, "delete_password", lambda *_: None)
    return entries


def test_a_deletion_is_judged_by_whether_the_entry_is_gone(entries):
    entries["kept"] = "key"
    assert "kept it" in str(backends.delete("kept", backends.KEYRING, "the value"))
    assert backends.delete("already-gone", backends.KEYRING, "the value") is None


def test_a_copy_in_a_keyring_that_garbles_values_is_reported(state, entries, monkeypatch):
    monkeypatch.setattr(keyring, "get_password", lambda _, user: entries[user][:3])
    stored = index.put(index.service_secret("openai"), "a-long-key")
    assert stored.secret.storage == backends.FILE
    assert [stored.secret.id in error.remedy for error in stored.leftovers] == [True]


def test_a_value_is_not_left_behind_when_the_index_cannot_be_saved(state, entries, monkeypatch):
    def disk_full(*_):
        raise OSError("disk full")

    monkeypatch.setattr(keyring, "delete_password", lambda _, user: entries.pop(user))
    monkeypatch.setattr("sbx.store.files.write_atomic", disk_full)
    with pytest.raises(OSError, match="disk full"):
        index.put(index.service_secret("openai"), "a-long-key")
    assert entries == {}
