"""What `--kit` says to the user, and asks of them."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence

import click

from ..authoring.kits import install as kits
from ..authoring.kits.spec import Kit, SecretRequest
from ..credentials import index as secrets
from ..policy.errors import SbxError
from ..policy.text import printable
from ..store import sandboxes
from ..store.org import state as org_state
from ..store.sandboxes import Sandbox
from .output import note


def create_with_kits(
    sandbox: Sandbox, paths: Sequence[str], arguments: Sequence[str], consents: Sequence[str]
) -> Sandbox:
    loaded = kits.load_all(paths, arguments)
    governance = org_state.load().governance
    for kit in loaded:
        _describe(kit, governance.organization if governance else None)
    granted = _consent(loaded, consents)
    sandbox = sandboxes.create(sandbox._replace(kits=tuple(kit.name for kit in loaded)))
    try:
        kits.install(sandbox.name, loaded, granted)
    except BaseException:
        # It must not be left to run without a kit's denies.
        sandboxes.remove(sandbox.name)
        raise
    for service in dict.fromkeys(wish.service for wish in granted):
        if not secrets.has_secret(sandbox.name, service):
            note(f"no {service} secret is stored yet; store it with: sbx secret set {service}")
    return sandbox


def _describe(kit: Kit, organization: str | None) -> None:
    if kit.skipped:
        note(f"kit {kit.name}: only network rules and credentials are used; skipped {', '.join(kit.skipped)}")
    if organization and any(rule.decision == "allow" for rule in kit.network):
        note(f"{organization} manages this machine, so the allows of kit {kit.name} have no effect", "warning")
    elif sweeping := kits.sweeping_allows(kit):
        note(f"kit {kit.name} allows {', '.join(sweeping)}", "warning")


def _consent(loaded: Sequence[Kit], given: Sequence[str]) -> list[SecretRequest]:
    """The secrets that the user lets these kits have: by `--kit-secret`, or else when asked in a terminal."""
    granted = kits.agreed([wish for kit in loaded for wish in kit.wishes], given)
    settled = {wish.service for wish in granted}
    for kit in loaded:
        open_wishes = (wish for wish in kit.wishes if wish.service not in settled and kits.needs_consent(wish))
        granted += [wish for wish in open_wishes if _ask(kit, wish)]
    return granted


def _ask(kit: Kit, wish: SecretRequest) -> bool:
    try:
        kits.check(wish)
    except SbxError as error:
        note(f"kit {kit.name} does not get the {wish.service} secret: {error}")
        return False
    how = f"header: {', '.join(wish.headers) or 'authorization'}" + f"; variable: {wish.variable}" * bool(wish.variable)
    request = f"kit {kit.name} asks to send your {wish.service} secret to {', '.join(wish.hosts)} ({how})"
    if sys.stdin.isatty():
        # The whole request is shown, however long, as the answer covers all of it.
        return click.confirm(f"The {printable(request, sys.maxsize)}. Agree?", default=False, err=True)
    flag = shlex.quote(f"{wish.service}={','.join(wish.hosts)}")
    note(f"{request}, and does not get it; to agree, add --kit-secret {flag}")
    return False
