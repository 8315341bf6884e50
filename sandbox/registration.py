"""Making and removing a sandbox's record, together with its kits, rules, approvals, secrets and home."""

from __future__ import annotations

import os
from collections.abc import Sequence
from ipaddress import ip_interface
from typing import TYPE_CHECKING, NamedTuple

from ..credentials import index as secrets
from ..policy.errors import SbxError
from ..policy.model import NetworkRule
from ..store import homes, sandboxes
from ..store.approvals import grants as approvals
from ..store.policies import profiles
from ..store.policies.parse import check_name
from ..store.sandboxes import Sandbox
from ..store.snapshot import load_snapshot

# Kits bring in a YAML parser, and editing a policy brings in tomlkit. Either would slow the start of every `sbx run`,
# so they are imported where they are needed.
if TYPE_CHECKING:
    from ..authoring.kits.spec import Kit, SecretRequest


class CreateOptions(NamedTuple):
    """What a sandbox is created with, besides its name and workspaces. `denied_hosts` are patterns in normal form."""

    sources: Sequence[str] = ()
    profile: str | None = None
    audit: bool = False
    denied_hosts: Sequence[str] = ()
    kits: Sequence[str] = ()
    kit_arguments: Sequence[str] = ()
    kit_secrets: Sequence[str] = ()
    trusts_ca: bool = False

    @property
    def mentions_kits(self) -> bool:
        return bool(self.kits or self.kit_arguments or self.kit_secrets)


def describe(name: str, workspaces: Sequence[str], options: CreateOptions) -> Sandbox:
    """The checked record of a new sandbox. Nothing is stored."""
    return Sandbox(
        check_name(name),
        workspaces=tuple(map(_absolute_workspace, workspaces)),
        sources=tuple(map(_source_range, options.sources)),
        profile=None if options.profile is None else profiles.check(load_snapshot(), options.profile),
        audit=options.audit,
        trusts_ca=options.trusts_ca,
    )


def create(
    sandbox: Sandbox, denied_hosts: Sequence[str], kits: Sequence[Kit] = (), granted: Sequence[SecretRequest] = ()
) -> Sandbox:
    """Store a sandbox with its denies, its kits, and the secret requests that the user granted."""
    sandbox = sandboxes.create(sandbox._replace(kits=tuple(kit.name for kit in kits)))
    try:
        if denied_hosts:
            from ..store.policies import local_rules

            local_rules.add(NetworkRule("", "deny", tuple(denied_hosts)), sandbox.name)
        if kits:
            from ..authoring.kits.install import install

            install(sandbox.name, kits, granted)
    except BaseException:
        # The sandbox must not be left to run without its denies.
        sandboxes.remove(sandbox.name)
        raise
    return sandbox


def forget(name: str) -> None:
    """Remove a sandbox with all that was granted to it, so that a later one of that name starts clean."""
    from ..store.policies.edit import remove_sandbox_policy

    remove_sandbox_policy(name)
    sandboxes.remove(name)
    approvals.remove_all(name)
    secrets.forget_sandbox(name)
    homes.remove(name)


def differing_option(sandbox: Sandbox, options: CreateOptions) -> str | None:
    """The first option, as it is typed, that asks for something which an existing sandbox does not have."""
    if options.audit and not sandbox.audit:
        return "--audit"
    if options.profile not in (None, sandbox.profile):
        return "--profile"
    if not set(map(_source_range, options.sources)) <= set(sandbox.sources):
        return "--source"
    if options.denied_hosts and not _denies_all(sandbox, options.denied_hosts):
        return "--deny-network"
    if options.mentions_kits:
        from ..authoring.kits.install import load_all

        names = {kit.name for kit in load_all(options.kits, options.kit_arguments)}
        if not names or not names <= set(sandbox.kits):
            return "--kit"
    return None


def _denies_all(sandbox: Sandbox, hosts: Sequence[str]) -> bool:
    from ..policy.network.rule_search import naming

    policies = load_snapshot().engine.policies_for(sandbox.subject)
    found = (one for policy in policies for one in naming(policy.network, hosts))
    denied = {host for _, rule, named in found if rule.decision == "deny" and not rule.methods for host in named}
    return denied.issuperset(hosts)


def _absolute_workspace(text: str) -> str:
    path, writable = sandboxes.split_workspace(text)
    return os.path.abspath(path) + ("" if writable else ":ro")


def _source_range(text: str) -> str:
    try:
        given = ip_interface(text.strip().strip("[]"))
    except ValueError:
        raise SbxError(f'"{text}" is not an address or a range', "write it as 172.18.0.5 or 172.18.0.0/24") from None
    if given.ip != given.network.network_address:
        raise SbxError(f'"{text}" may mean one address or its range', f"write {given.ip} or {given.network}")
    return str(given.network)
