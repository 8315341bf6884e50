"""What `--kit` says to the user, and asks of them."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence

import click

from ..authoring import advice
from ..authoring.kits import install as kits
from ..authoring.kits.spec import Kit, SecretRequest
from ..credentials import index as secrets
from ..policy.errors import SbxError
from ..policy.text import printable
from ..sandbox import registration
from ..sandbox.registration import CreateOptions
from ..store.sandboxes import Sandbox
from ..store.snapshot import PolicySource, Snapshot
from .output import can_ask, note


def create_with_kits(sandbox: Sandbox, options: CreateOptions) -> Sandbox:
    """Read the kits, say what they do, ask about their secrets, and only then store the sandbox."""
    loaded = kits.load_all(options.kits, options.kit_arguments)
    snapshot = PolicySource().current()
    for kit in loaded:
        _describe(kit, snapshot, sandbox)
        for warning in kits.warnings(kit, loaded):
            note(warning, "warning")
    granted = _consent(loaded, options.kit_secrets)
    sandbox = registration.create(sandbox, options.denied_hosts, loaded, granted)
    for service in dict.fromkeys(request.service for request in granted):
        if not secrets.has_secret(sandbox.name, service):
            note(f"no {service} secret is stored yet; store it with: sbx secret set {service}")
    return sandbox


def _describe(kit: Kit, snapshot: Snapshot, sandbox: Sandbox) -> None:
    governance = snapshot.engine.governance
    if kit.skipped:
        note(f"kit {kit.name}: only network rules and credentials are used; skipped {', '.join(kit.skipped)}")
    if governance and any(rule.decision == "allow" for rule in kit.network):
        note(
            f"{governance.organization} manages this machine, so the allows of kit {kit.name} have no effect", "warning"
        )
    elif sweeping := kits.sweeping_allows(kit):
        note(f"kit {kit.name} allows {', '.join(sweeping)}", "warning")
    for rule in kit.network:
        for warning in advice.lifted_limits(snapshot, rule, sandbox.subject):
            note(f"kit {kit.name}: {warning}", "warning")
        if rule.decision == "deny" and (shallow := advice.one_label_wildcards(rule.resources)):
            note(f"kit {kit.name}, in its denies: {shallow}")


def _consent(loaded: Sequence[Kit], given: Sequence[str]) -> list[SecretRequest]:
    """The secrets that the user lets these kits have: by `--kit-secret`, or else when asked in a terminal."""
    granted = kits.agreed([request for kit in loaded for request in kit.secret_requests], given)
    settled = {request.service for request in granted}
    for kit in loaded:
        unsettled = (
            request for request in kit.secret_requests if request.service not in settled and kits.needs_consent(request)
        )
        granted += [request for request in unsettled if _ask(kit, request)]
    return granted


def _ask(kit: Kit, request: SecretRequest) -> bool:
    try:
        kits.check(request)
    except SbxError as error:
        note(f"kit {kit.name} does not get the {request.service} secret: {error}")
        return False
    how = f"header: {', '.join(request.headers) or 'authorization'}"
    if request.variable:
        how += f"; variable: {request.variable}"
    question = f"kit {kit.name} asks to send your {request.service} secret to {', '.join(request.hosts)} ({how})"
    if can_ask():
        # The whole request is shown, however long, as the answer covers all of it.
        return click.confirm(f"The {printable(question, sys.maxsize)}. Agree?", default=False, err=True)
    flag = shlex.quote(f"{request.service}={','.join(request.hosts)}")
    note(f"{question}, and does not get it; to agree, add --kit-secret {flag}")
    return False
