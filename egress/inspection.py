"""Which connections the proxy must see into, and the policy for the API calls that it finds there."""

from __future__ import annotations

from ..apis.decide import ApiPolicy
from ..apis.family import families
from ..apis.rules import ApiGuard
from ..credentials.bindings import SecretSource
from ..guard.command_policy import command_policy
from ..guard.rules.matching import rule_line
from ..policy.model import Subject
from ..policy.network.hosts import Target
from ..policy.network.view import NetworkView
from ..store.policies.packs import all_packs
from ..store.settings import Settings
from ..store.snapshot import Snapshot
from .attempt import Caller, Inspection


def settings_for(stored: Settings, snapshot: Snapshot, secrets: SecretSource, sandbox: str) -> Settings:
    """The settings in force for a sandbox. Its organisation and its stored logins add to the hosts that are guarded."""
    return stored.in_force(snapshot.engine.governance).with_api_hosts(secrets.api_hosts(sandbox))


def decide_inspection(
    view: NetworkView, apis: ApiPolicy, secrets: SecretSource, caller: Caller, target: Target
) -> Inspection:
    """Whether HTTP rules, the wire guard or a secret need the requests to a target."""
    if view.must_read(target) or apis.must_read(target):
        return Inspection.REQUIRED
    decrypt = apis.settings.wire_decrypt
    decrypts_apis = decrypt == "always" or (decrypt == "run" and caller.trusts_ca)
    if decrypts_apis and any(family.inspects(target) for _, family in families()):
        return Inspection.REQUIRED
    # Any host may take a push, so a confined sandbox has all of its HTTPS read.
    return Inspection.WANTED if apis.rules.confinement or secrets.bound_to(caller.sandbox, target) else Inspection.NONE


def api_policy(snapshot: Snapshot, settings: Settings, subject: Subject) -> ApiPolicy:
    """The command policy that the guard applies in a shell, with the packs, made ready for API calls."""
    commands = command_policy(snapshot, subject)
    rules, governance = ApiGuard([*all_packs(), *commands.policies], rule_line), snapshot.engine.governance
    server_names = governance.server_names if governance else ()
    return ApiPolicy(rules, settings, snapshot.engine.grants_for(subject), commands.refusal, server_names)
