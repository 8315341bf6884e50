"""Telling a person of new requests. The messages are sent by a process of its own, which runs this module.

So no command waits for a webhook, and Apprise is loaded neither by the daemon nor by the guard.
"""

from __future__ import annotations

import fcntl
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial

from ...policy.api_targets import API_PREFIX, split_call
from ...policy.errors import SbxError
from ...system import notifications
from .. import files, settings
from ..daemon.outbound import USUAL_ROUTE, OutboundRoute
from ..snapshot import PolicySource, Snapshot
from . import announcements, queue
from .queue import Pending

_MAX_NAMED = 5
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def news(snapshot: Snapshot, state: announcements.Announcements) -> list[Pending]:
    """The waiting requests of which nobody has been told."""
    recent = queue.queued(snapshot, since=time.time() - announcements.NEWS_SECONDS)
    untold = (one for one in recent if state.is_news(one.id, one.last_seen))
    return [one for one in untold if not queue.why_not_approvable(snapshot, one)]


def message(requests: Sequence[Pending]) -> tuple[str, str]:
    """A title and a body. A path or an argument may be a secret that no pattern recognises, so none is given."""
    count = len(requests)
    title = "sbx: a request needs approval" if count == 1 else f"sbx: {count} requests need approval"
    lines = [
        f"{_inert(one.sandbox)}: {_subject(one)} ({one.id.partition(':')[2][:8]})" for one in requests[:_MAX_NAMED]
    ]
    if count > _MAX_NAMED:
        lines.append(f"and {count - _MAX_NAMED} more")
    return title, "\n".join([*lines, "To answer, see: sbx policy approval ls"])


def _subject(request: Pending) -> str:
    if request.type == "network":
        return _inert(f"{request.method} {request.target}".strip(), 300)
    if request.host.startswith(API_PREFIX):
        what = split_call(request.host)[0].removeprefix(API_PREFIX)
    else:
        first = request.host.partition(" ")[0]
        what = first if re.fullmatch(r"[a-z][a-z0-9-]{0,19}", first) else "a command"
    return f"{_inert(what)}, under the rule {_inert(request.rule_id)}"


def _inert(text: str, limit: int = 80) -> str:
    """A sandbox's text with no markup, mention or link. A chat service would fetch a link, to show a preview of it."""
    return re.sub(r"[^A-Za-z0-9 .:_-]", "?", text[:limit]).replace(".", "[.]")


def start(route: OutboundRoute = USUAL_ROUTE, webhook: str = "") -> subprocess.Popen[bytes]:
    """Start the sender, which outlives its caller. A shell's proxy may be the daemon, which would judge the webhook."""
    environment = {name: value for name, value in os.environ.items() if name.lower() not in _PROXY_VARIABLES}
    for scheme in ("http", "https"):
        # A URL such as slack://… does not show the host that it stands for.
        url = webhook if webhook.startswith(f"{scheme}://") else f"{scheme}://webhook.invalid/"
        if proxy := route.choose_proxy(url):
            environment[f"{scheme}_proxy"] = proxy
    null = subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=environment,
        cwd="/",
        stdin=null,
        stdout=null,
        stderr=null,
        start_new_session=True,
    )


def send_all() -> None:
    """Send until nothing is new. What the rate limit holds back goes into one later message."""
    source = PolicySource()
    while news(source.current(), announcements.load()) and settings.load().notifies:
        with open(os.path.join(files.make_private(announcements.folder()), "sender.lock"), "wb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                # The sender that has the lock looks for news again after it lets go.
                return
            time.sleep(announcements.load().delay())
            _send(source.current())


def _send(snapshot: Snapshot) -> None:
    with announcements.changing() as state:
        if not (requests := news(snapshot, state)):
            return
        state.note_message([one.id for one in requests])
    chosen, errors = settings.load(), []
    senders = (
        (chosen.notify_desktop, notifications.to_desktop),
        (chosen.notify_webhook, partial(notifications.to_webhook, chosen.notify_webhook)),
    )
    for is_on, send in senders:
        try:
            if is_on:
                send(*message(requests))
        except SbxError as error:
            errors.append(str(error))
    with announcements.changing() as state:
        state.error = "; ".join(errors)


if __name__ == "__main__":
    send_all()
