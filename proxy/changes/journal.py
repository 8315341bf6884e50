"""Comparing the watched files with what they last held, and logging the difference once, under the right name."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from ...policy.errors import SbxError
from ...store import files, paths
from ...store.log import changes as change_log
from ...store.log.attribution import user_name
from ...store.log.changes import Change
from ...store.log.writer import WRITE_ERRORS
from ...store.state_files import MalformedError, StateFormat, field
from ...system.file_paths import ancestors
from . import contents
from .contents import Item, Source

NOTICED = "noticed on disk"

_FORMAT = StateFormat("record of known files", 1, "delete the file")
_SHOWN_ITEMS = 3


class _Known(NamedTuple):
    """A file as it was last seen. If it did not load, `items` are those of the last version that did."""

    stamp: files.Stamp = None
    items: tuple[Item, ...] = ()
    is_broken: bool = False


@contextmanager
def made_by(command: str, warn: Callable[[str], None]) -> Iterator[None]:
    """Log what changes during the block as the work of this user and this command, even if the block fails.

    Trouble with the log goes to `warn` and stops nothing: a deny must be possible on a full disk. The change is then
    logged when it is next noticed.
    """
    if _is_root_in_anothers_home():
        yield
        return
    with ExitStack() as stack:
        is_first_use = False
        # If the trouble lasts, the second look meets it too, and reports it.
        with suppress(*WRITE_ERRORS):
            is_first_use = not os.path.exists(_folder()) and not any(stamps().values())
            if not is_first_use:
                notice()
        with suppress(*WRITE_ERRORS):
            if not is_first_use:
                stack.enter_context(_claim(fcntl.LOCK_SH))
        try:
            yield
        finally:
            try:
                # In a new home, a command that stores nothing leaves nothing behind.
                if not is_first_use or any(stamps().values()):
                    _log_differences(_as_run(command), user_name(), was_empty=is_first_use)
            except WRITE_ERRORS as error:
                warn(f"changes are not being logged: {error}")


def notice() -> bool:
    """Log what no command has claimed. False, with nothing done, while a command that may claim it is running."""
    with suppress(BlockingIOError), _claim(fcntl.LOCK_EX | fcntl.LOCK_NB):
        _log_differences(NOTICED, None)
        return True
    return False


def stamps() -> dict[str, files.Stamp]:
    """A value that differs when `notice` may have something to log."""
    return {source.path: files.settled(files.stamp(source.path)) for source in contents.sources()}


def _as_run(command: str) -> str:
    """Only root's word is taken for who called sudo."""
    caller = os.environ.get("SUDO_USER") if os.getuid() == 0 else None
    return f"{command}, by sudo from {caller}" if caller else command


def _folder() -> str:
    return paths.state_path("changes")


@contextmanager
def _claim(mode: int) -> Iterator[None]:
    """The lock that commands share, and that `notice` needs for itself."""
    descriptor = os.open(os.path.join(files.make_private(_folder()), "claims.lock"), os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        # Closing is not enough, as a child that was forked meanwhile has the lock too.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _is_root_in_anothers_home() -> bool:
    """As under `sudo -E`. Files that root made there would shut out their user, whose daemon notices the change."""
    if os.geteuid() != 0:
        return False
    return os.stat(next(filter(os.path.exists, ancestors(_folder())))).st_uid != 0


def _log_differences(how: str, user: str | None, *, was_empty: bool = False) -> None:
    """The log is written first, so a crash can repeat a change but not lose it."""
    record = os.path.join(_folder(), "known.json")
    with files.locked(_folder()):
        try:
            before = _FORMAT.load_if_present(record, _from_record)
        except MalformedError:
            before = None
        if before is None and was_empty:
            # Saved first, so that the change is noticed later if the log cannot take it now.
            _FORMAT.save(record, {"files": (before := {})})
        known = before or {}
        now = {one.path: seen for one in contents.sources() if (seen := _look(one, known.get(one.path, _Known())))}
        # With nothing to compare with, as after an upgrade, the files are taken as they are.
        compared = {} if before is None else {**known, **now}
        differing = [path for path in compared if known.get(path) != now.get(path)]
        changes = [
            change
            for path in differing
            for change in _changes(contents.source_of(path), known.get(path, _Known()), now.get(path, _Known()))
        ]
        if changes:
            change_log.write([one._replace(how=how, user=user or one.user) for one in changes])
        if now != before:
            _FORMAT.save(record, {"files": {_key(path): seen for path, seen in now.items()}})


def _key(path: str) -> str:
    """A file's name in the record. It has no folder of ours in it, so that a home that is moved shows no change."""
    for mark, folder in _roots():
        if path.startswith(folder + os.sep):
            return mark + path.removeprefix(folder)
    return path


def _roots() -> tuple[tuple[str, str], ...]:
    return ("state", paths.state_dir()), ("config", paths.config_dir())


def _from_record(stored: dict[str, Any]) -> dict[str, _Known]:
    known = {}
    for key, (stamp, items, is_broken) in field(stored, "files", dict).items():
        mark, separator, rest = key.partition(os.sep)
        path = dict(_roots()).get(mark, mark) + separator + rest
        known[path] = _Known(files.FileStamp(*stamp), tuple(Item(*item) for item in items), is_broken)
    return known


def _look(source: Source, known: _Known) -> _Known | None:
    if (stamp := files.settled(files.stamp(source.path))) is None:
        return None
    if stamp == known.stamp and stamp != files.UNREAD:
        return known
    try:
        return _Known(stamp, tuple({item.key: item for item in source.read(source.path)}.values()))
    except (SbxError, FileNotFoundError, PermissionError, IsADirectoryError):
        # The error is not logged, as it may quote a secret.
        return _Known(stamp, known.items, is_broken=True)


def _changes(source: Source, before: _Known, now: _Known) -> Iterator[Change]:
    """One change for each sandbox that the difference in a file is for."""
    change = Change(source.topic, "", _owner(source.path))
    old, new = ({(item.sandbox, item.key): item for item in one.items} for one in (before, now))
    differences = {
        "added": [item for key, item in new.items() if key not in old],
        "changed": [item for key, item in new.items() if key in old and old[key].digest != item.digest],
        "removed": [item for key, item in old.items() if key not in new],
    }
    if now.stamp and now.is_broken != before.is_broken:
        yield change._replace(what=f"{source.title}: {'does not load' if now.is_broken else 'loads again'}")
    for sandbox in dict.fromkeys(item.sandbox for items in differences.values() for item in items):
        own = {verb: [item.text for item in items if item.sandbox == sandbox] for verb, items in differences.items()}
        is_long = any(len(texts) > _SHOWN_ITEMS for texts in own.values())
        whole = _sentence(own, None) if is_long else ""
        yield change._replace(what=f"{source.title}: {_sentence(own, _SHOWN_ITEMS)}", sandbox=sandbox, detail=whole)


def _sentence(differences: dict[str, list[str]], limit: int | None) -> str:
    def listed(texts: Sequence[str]) -> str:
        left_out = len(texts) - len(texts[:limit])
        return ", ".join(texts[:limit]) + (f" and {left_out:,} more" if left_out else "")

    return "; ".join(f"{verb} {listed(texts)}" for verb, texts in differences.items() if texts)


def _owner(path: str) -> str:
    """The system does not say who edited a file. Its owner stands in, or for one that has gone, this user."""
    try:
        return user_name(os.stat(path).st_uid)
    except OSError:
        return user_name()
