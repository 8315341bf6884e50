"""Sending a short message to the desktop or to a webhook. A webhook's URL is a secret, so no error quotes it."""

from __future__ import annotations

import logging
import subprocess
import sys
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..policy.errors import SbxError
from .trusted_programs import find_program

if TYPE_CHECKING:
    from apprise import Apprise

_SECONDS = 10
# The text is passed as arguments, so none of it is read as AppleScript.
_APPLESCRIPT = ("on run words", "display notification (item 2 of words) with title (item 1 of words)", "end run")
_PLAIN_WEBHOOKS = {"http": "json", "https": "jsons"}


def desktop_command() -> list[str]:
    """The command that shows a title and a body, which follow it."""
    if sys.platform == "darwin":
        return ["/usr/bin/osascript", *(word for line in _APPLESCRIPT for word in ("-e", line))]
    if program := find_program("notify-send"):
        return [program, "--app-name=sbx", "--"]
    raise SbxError("desktop notifications need notify-send", "install libnotify-bin, or your system's libnotify")


def to_desktop(title: str, body: str) -> None:
    try:
        done = subprocess.run([*desktop_command(), title, body], capture_output=True, timeout=_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SbxError(f"the desktop notification was not shown: {type(error).__name__}") from None
    if done.returncode:
        raise SbxError(f"the desktop notification was not shown: its program exited with {done.returncode}")


def webhook(url: str) -> Apprise:
    """The sender for one of Apprise's URLs. An http or https URL of no service that it knows is posted JSON."""
    try:
        import apprise
    except ImportError:
        raise SbxError("a webhook needs Apprise", 'pip install "sbx-policy[notify]"') from None
    # Its messages quote the URL.
    logging.getLogger("apprise").disabled = True
    sender = apprise.Apprise()
    try:
        if len(url.split()) == 1 and (sender.add([url]) or sender.add([_as_json_service(url)])):
            return sender
    except ValueError:
        pass
    raise SbxError(
        "that is not a URL to which Apprise can send", "give one https URL, or one such as ntfys://HOST/TOPIC"
    )


def to_webhook(url: str, title: str, body: str) -> None:
    if not webhook(url).notify(body, title, body_format="text"):
        raise SbxError("the webhook did not take the notification")


def _as_json_service(url: str) -> str:
    """Apprise takes a query for its own options, unless each name begins with a dash."""
    parts = urlsplit(url)
    query = "&".join(f"-{pair}" for pair in parts.query.split("&") if pair)
    return parts._replace(scheme=_PLAIN_WEBHOOKS.get(parts.scheme, parts.scheme), query=query).geturl()
