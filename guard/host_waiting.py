"""Waiting and notifying for a guard on the host, where no daemon may be running. Only an `ask` loads this."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from ..policy.approvals import endpoint_for
from ..policy.errors import SbxError
from ..policy.model import Subject
from ..store import settings
from ..store.snapshot import PolicySource, Snapshot
from .protocol import Waited, WaitRequest


def wait(snapshot: Snapshot, subject: Subject, request: WaitRequest, on_wait: Callable[[], object]) -> Waited | None:
    seconds = _settings().approvals_wait
    if not seconds and not endpoint_for(snapshot.engine.policies_for(subject), request.decision.rule_id):
        return None
    import asyncio

    from ..store.approvals.waiting import Waiter
    from .waiting import HeldCommand

    def on_seated() -> None:
        on_wait()
        notify()

    source, parent = PolicySource(commands_only=True), os.getppid()
    waiter = Waiter(
        source.current,
        seconds,
        lambda: os.getppid() != parent,
        patience=request.patience,
        waited=request.waited,
    )
    held = HeldCommand(subject, request.decision, request.text, request.detail, request.at_shim)
    ending = asyncio.run(held.wait(snapshot, waiter, on_seated))
    return ending and Waited(ending.refusal, ending.stays_queued)


def notify() -> None:
    if (chosen := _settings()).notifies:
        from ..store.approvals import notifier

        notifier.start(webhook=chosen.notify_webhook)


def _settings() -> settings.Settings:
    """With a file that does not load, an `ask` is refused at once, as it is by default."""
    with suppress(SbxError):
        return settings.load()
    return settings.Settings()
