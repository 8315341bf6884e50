"""Opening a URL in this machine's browser for a sandbox, if the policy would let that sandbox fetch it."""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import subprocess
import threading
import time
from collections import deque
from urllib.parse import quote

from ...egress.attempt import Attempt, Caller, Refused, Request, Unreachable
from ...egress.gate import EgressGate
from ...egress.refusals import fail
from ...egress.routing import bad_request
from ...policy.errors import SbxError
from ...policy.model import built_in_refusal
from ...policy.network.hosts import Target, parse_target
from ...system.trusted_programs import find_program
from .login_callbacks import LoginCallbacks, RunName

MAX_URL = 8192
OPENS_PER_MINUTE = 6

# No login, and no backslash before the query: browsers and libraries disagree on where the host of such a URL is.
_URL = re.compile(r"(?i)(https?)://([^/?#\\@\s]+)((?:/[^?#\\]*)?(?:[?#].*)?)")
_PORTS = {"http": 80, "https": 443}
_NOWHERE = Target("invalid-url", 443)
# An opener that still runs after this long is taken to be the browser itself, and so to have worked.
_OPENER_SECONDS = 2.0

_SWITCHED_OFF = built_in_refusal(
    "browser-disabled", "browser.enabled is off", remedy="sbx settings set browser.enabled true"
)
_TOO_MANY = built_in_refusal(
    "rate-limit", f"more than {OPENS_PER_MINUTE} URLs in a minute", remedy="wait, and try again"
)


class Browser:
    """The service that judges a sandbox's URL, and opens it in the host's browser at a limited rate."""

    def __init__(self, gate: EgressGate, callbacks: LoginCallbacks) -> None:
        self._gate, self._callbacks = gate, callbacks
        self._opened: deque[tuple[float, str]] = deque()

    async def talk(
        self, caller: Caller, run: RunName, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Serve one request from `sandbox/linux/xdg_open.py`."""
        url = b""
        while len(url) <= MAX_URL and (more := await reader.read(MAX_URL)):
            url += more
        writer.write((await self._open(caller, run, url.decode(errors="replace"))).encode())

    async def _open(self, caller: Caller, run: RunName, text: str) -> str:
        gate, attempt = self._gate, Attempt(caller, _NOWHERE, "browser-open")
        try:
            scheme, attempt.target, rest = _read_url(text)
            attempt.request = Request(("GET",), rest.partition("#")[0])
            if not gate.settings.current().browser_enabled:
                raise Refused(_SWITCHED_OFF)
            gate.refresh()
            gate.check_host(attempt)
            await gate.check_addresses(attempt)
            self._check_rate(caller.sandbox)
            # This comes first, and stays if no browser starts, since the user may then open the URL by hand.
            warning = await self._callbacks.expect(run, text)
            # The browser gets the host as it was judged, not as it was spelt.
            await _show(f"{scheme}://{str(attempt.target).removesuffix(f':{_PORTS[scheme]}')}{rest}")
        except Exception as error:
            return fail(gate, attempt, error).body
        gate.record(attempt)
        return f"ok\nwarning: {warning}\n" if warning else "ok\n"

    def _check_rate(self, sandbox: str) -> None:
        now = time.monotonic()
        while self._opened and self._opened[0][0] < now - 60:
            self._opened.popleft()
        if sum(name == sandbox for _, name in self._opened) >= OPENS_PER_MINUTE:
            raise Refused(_TOO_MANY)
        self._opened.append((now, sandbox))


def _read_url(text: str) -> tuple[str, Target, str]:
    """The scheme, the target, and the rest with all escaped that an opener's shell script might trip over."""
    if len(text) > MAX_URL or not text.isprintable() or not (url := _URL.fullmatch(text)):
        raise bad_request("only a plain http or https URL can be opened")
    try:
        target = parse_target(f"{url[1]}://{url[2]}")
    except SbxError as error:
        raise bad_request(str(error)) from None
    return url[1].lower(), target, "/" + quote(url[3].removeprefix("/"), safe="/?#%&=+:,;@!*[]")


def _opener(url: str) -> list[str]:
    if words := shlex.split(os.environ.get("BROWSER", "").partition(os.pathsep)[0]):
        return [word.replace("%s", url) for word in words] if any("%s" in word for word in words) else [*words, url]
    if program := find_program("xdg-open"):
        return [program, url]
    raise Unreachable("the host has no xdg-open, and the daemon no BROWSER variable")


async def _show(url: str) -> None:
    command, nothing = _opener(url), subprocess.DEVNULL
    try:
        opener = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)
    except OSError as error:
        raise Unreachable(f"the host's browser did not start: {error.strerror}") from None
    # A thread reaps it, since asyncio would kill a browser that outlives the daemon.
    threading.Thread(target=opener.wait, name="browser", daemon=True).start()
    deadline = time.monotonic() + _OPENER_SECONDS
    while opener.returncode is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    if opener.returncode:
        raise Unreachable(f"the host's browser exited with status {opener.returncode}")
