"""One subscriber's login for all of an agent's sandboxes.

The agent logs in by itself, inside, and writes its tokens to its kept home. A refresh token works only once, so every
home must follow each change. The launcher therefore keeps its home's file and a shared one alike while the agent runs.
The file is copied and not linked, because some agents replace it by renaming. The host's own login is never read.
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...guard.integrations import settings_files
from ...policy.errors import SbxError
from ...store import files, homes
from ...system.confined_folder import ConfinedFolder
from .record import Login

_MAX_BYTES = 1 << 20
_POLL_SECONDS = 0.2

Tokens = dict[str, Any]


class SharedLogin:
    """An agent's login, as one sandbox's home has it at `name` and as the folder of all its sandboxes has it."""

    def __init__(self, agent: str, login: Login, sandbox: str, name: str) -> None:
        self.folder = files.make_private(homes.login_folder(agent))
        self._keys = login.keys
        self._own = (ConfinedFolder(homes.home_of(sandbox)), name)
        self._shared = (ConfinedFolder(self.folder), os.path.basename(name))
        # The digest of the tokens that both last had, which shows whose have changed since.
        self._agreed_file = os.path.join(homes.folder_of(sandbox), f"{agent}.login")
        self._failure: OSError | SbxError | None = None

    def exists(self) -> bool:
        return bool(self._read(*self._shared))

    def sync(self) -> None:
        """Carry a login, a refresh or a logout to the side that lacks it. If both changed, the later one wins."""
        # Sandboxes may see the shared folder, and could hold a lock on it for ever, so the folder above is locked.
        with files.locked(os.path.dirname(self.folder)):
            own, shared = self._read(*self._own), self._read(*self._shared)
            agreed = files.read_text(self._agreed_file) if files.exists(self._agreed_file) else _digest({})
            # A file that does not load may be half written, so it is left alone until the other side changes.
            if own is None or shared is None:
                whole, target = (shared, self._own) if own is None else (own, self._shared)
                if whole and _digest(whole) != agreed:
                    self._write(*target, whole)
                    files.write_atomic(self._agreed_file, _digest(whole))
                return
            if agreed == _digest(own) == _digest(shared):
                return
            only_own_changed = _digest(shared) == agreed
            own_is_later = _digest(own) != agreed and _changed_at(*self._own) > _changed_at(*self._shared)
            tokens, target = (own, self._shared) if only_own_changed or own_is_later else (shared, self._own)
            if own != shared:
                self._write(*target, tokens)
            files.write_atomic(self._agreed_file, _digest(tokens))

    def set_aside(self, content: Tokens) -> None:
        """Put something else in this home's file. It is not shared, and the next `sync` brings the login back."""
        with files.locked(os.path.dirname(self.folder)):
            self._write(*self._own, content)
            files.write_atomic(self._agreed_file, _digest(content))

    @contextmanager
    def following(self) -> Iterator[threading.Thread]:
        """Give a thread that syncs until the block ends. The caller starts it, once it has no more to fork."""
        ended = threading.Event()
        thread = threading.Thread(target=self._follow, args=(ended,), name="login", daemon=True)
        try:
            yield thread
        finally:
            ended.set()
            if thread.ident:
                thread.join()

    @property
    def warnings(self) -> list[str]:
        return [f"the login could not be shared with other sandboxes: {self._failure}"] if self._failure else []

    def _follow(self, ended: threading.Event) -> None:
        seen, is_last = None, False
        while not is_last:
            is_last = ended.wait(_POLL_SECONDS)
            try:
                now = (_changed_at(*self._own), _changed_at(*self._shared))
                # `sbx rm -f` may have removed the home, which is no logout.
                if (now != seen or is_last) and os.path.isdir(self._own[0].path):
                    self.sync()
                    seen, self._failure = now, None
            except (OSError, SbxError) as error:
                self._failure = error

    def _read(self, folder: ConfinedFolder, name: str) -> Tokens | None:
        """Empty if there is no login. None if the file is half written, or is otherwise of no use."""
        if folder.status(name) is None:
            return {}
        whole = _parse(folder.read(name, _MAX_BYTES))
        return {key: whole[key] for key in self._keys if key in whole} if whole and self._keys else whole

    def _write(self, folder: ConfinedFolder, name: str, tokens: Tokens) -> None:
        whole = (_parse(folder.read(name, _MAX_BYTES)) or {}) if self._keys else {}
        whole = {key: value for key, value in whole.items() if key not in self._keys} | tokens
        if whole:
            folder.write(name, json.dumps(whole, indent=2).encode())
        else:
            folder.remove(name)


def _parse(content: bytes | None) -> Tokens | None:
    if content and content.strip():
        with suppress(SbxError):
            return settings_files.parse(content.decode(errors="replace"), "login.json")
    return None


def _changed_at(folder: ConfinedFolder, name: str) -> int:
    """The time of a file's last change, which unlike that of its last writing cannot be set."""
    return status.st_ctime_ns if (status := folder.status(name)) else 0


def _digest(tokens: Tokens) -> str:
    return hashlib.sha256(json.dumps(tokens, sort_keys=True).encode()).hexdigest()
