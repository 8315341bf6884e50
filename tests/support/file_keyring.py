"""A backend for the keyring library that keeps its entries in the folder KEYRING_FOLDER, and is locked without it."""

import os
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked


class FileKeyring(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        return entry.read_text() if (entry := self._entry(username)).exists() else None

    def set_password(self, service, username, password):
        self._entry(username).write_text(password)

    def delete_password(self, service, username):
        self._entry(username).unlink()

    def _entry(self, username):
        if not (folder := Path(os.environ["KEYRING_FOLDER"])).exists():
            raise KeyringLocked
        return folder / username
