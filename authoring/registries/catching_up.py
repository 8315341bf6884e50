"""Keeping Balanced right: asking again the package managers that left a gap, and those that were installed since."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ...policy.errors import SbxError
from ...store.org import state as org_state
from ...store.policies import presets
from ...system.trusted_programs import SYSTEM_PATH, search_path
from . import installed, ledger, written

WAIT_SECONDS = 10


def catch_up(tell: Callable[[str], object], writable: Sequence[str] = ()) -> None:
    """Learn what is due, and `tell` of it. `writable` are the real paths that the sandbox about to start can write."""
    try:
        _catch_up(tell, writable)
    except SbxError as error:
        tell(f"no package registry is learned: {error}{f'; try: {error.remedy}' if error.remedy else ''}")


def _catch_up(tell: Callable[[str], object], writable: Sequence[str]) -> None:
    if installed.choice() == [] or not _is_balanced():
        return
    record = ledger.load() or _first_ledger()
    limit = installed.choice() or record.only
    due = [name for name in (installed.SIGNS if limit is None else limit) if record.is_due(name, time.time())]
    # To look for a program is quicker than to read every sandbox's record, which is seldom needed.
    if due := [name for name in due if name in record.failures or installed.is_installed(name, search_path())]:
        _ask(due, writable, tell)
    if due or record.news:
        with ledger.editing() as record:
            news, record.news = record.news, []
        for line in news:
            tell(line)


def _is_balanced() -> bool:
    """Whether the policy began from Balanced, and its allows count."""
    # A policy that does not load is reported by whatever needs it next.
    with suppress(SbxError):
        return presets.chosen() == "balanced" and not org_state.load(commands_only=True).governance
    return False


def _first_ledger() -> ledger.Ledger:
    """For a policy from before there was a ledger, in which a missing host may be one that the user removed."""
    with ledger.editing() as record:
        record.has_rule = True
        record.settled = [name for name in installed.SIGNS if installed.is_installed(name, search_path())]
    return record


def _ask(managers: Sequence[str], writable: Sequence[str], tell: Callable[[str], object]) -> None:
    """A sandbox must not choose its own rules, by leaving a program on PATH or a mirror in the user's settings."""
    path = search_path(written.with_programs(writable)) or list(SYSTEM_PATH)
    with ledger.editing() as record:
        # Noted first, so that runs which start together do not all ask.
        now = time.time()
        asked = [
            name
            for name in managers
            if record.is_due(name, now) and (name in record.failures or installed.is_installed(name, path))
        ]
        for name in asked:
            record.note_attempt(name, now)
    if not asked:
        return
    if folder := written.with_settings(writable):
        tell(
            f"the registries of {', '.join(asked)} are not learned while a sandbox has {folder}, where it could change "
            "their settings; try: sbx ls, and sbx rm NAME"
        )
        return
    # It is a process of its own, as its threads cannot be stopped, and a sandbox is about to be forked from this one.
    learner = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.learning", *asked],
        cwd="/",
        env={**os.environ, "PATH": os.pathsep.join(path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        learner.wait(WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        tell(f"still learning the registries of {', '.join(asked)}; they are allowed as soon as they are known")
