"""Giving kits to a sandbox: each becomes a policy of its own, and binds the secrets that the user agreed to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from ...credentials import index as secrets
from ...credentials import services
from ...policy.errors import SbxError
from ...policy.model import DEFAULT_SANDBOX, Policy
from ...policy.network.addresses import carried, classify
from ...policy.network.hosts import LOCALHOST
from ...policy.network.patterns import parse_pattern
from ...store import files, sandboxes
from ...store.policies.render import policy_text
from ...store.shared_domains import fits_strangers
from . import spec as kits_spec
from .spec import Kit, SecretRequest


def load_all(paths: Iterable[str], argument_texts: Sequence[str]) -> list[Kit]:
    """Read every kit before anything is changed. `argument_texts` are `NAME=VALUE`."""
    if any("=" not in text for text in argument_texts):
        raise SbxError("--kit-arg takes NAME=VALUE")
    arguments = {name.strip(): value for name, _, value in (text.partition("=") for text in argument_texts)}
    kits: dict[str, Kit] = {}
    for path in paths:
        kit = kits_spec.load(path, arguments)
        # Some file systems ignore case, and the name becomes a file's.
        if kits.setdefault(kit.name.lower(), kit) != kit:
            raise SbxError(f'two different kits are named "{kit.name}"', "rename one")
    for name in arguments:
        if not any(name in kit.arguments for kit in kits.values()):
            raise SbxError(f'no kit has an argument named "{name}"')
    return list(kits.values())


def sweeping_allows(kit: Kit) -> list[str]:
    """The allows that reach strangers' hosts, this machine, or an address such as a cloud's metadata service."""
    found = []
    for pattern in (parse_pattern(host) for rule in kit.network if rule.decision == "allow" for host in rule.resources):
        addresses = carried(pattern.network.network_address) if pattern.network else ()
        special = any(classify(address).needs_own_rule for address in addresses)
        if special or fits_strangers(pattern) or pattern.host == LOCALHOST:
            found.append(str(pattern))
    return found


def needs_consent(wish: SecretRequest) -> bool:
    """False if storing the service's secret already gives all that the kit asks for."""
    service = services.get(wish.service)
    hosts = {parse_pattern(host).host for host in wish.hosts}
    headers = {"authorization", *service.headers}
    return not (
        hosts <= set(service.hosts) and set(wish.headers) <= headers and wish.variable in ("", *service.variables)
    )


def agreed(wishes: Sequence[SecretRequest], consents: Sequence[str]) -> list[SecretRequest]:
    """The wishes cut down to the hosts that `consents` name, each as `SERVICE=HOST[,HOST]`."""
    result = []
    for consent in consents:
        service, _, listed = consent.strip().lower().partition("=")
        hosts = [str(parse_pattern(host)) for host in listed.split(",") if host.strip()]
        if not hosts:
            raise SbxError("--kit-secret takes SERVICE=HOST")
        for host in hosts:
            # Leaving the port out agrees to the port that the kit named.
            matching = [
                wish._replace(hosts=(wanted,))
                for wish in wishes
                for wanted in wish.hosts
                if wish.service == service.strip() and host in (wanted, parse_pattern(wanted).host)
            ]
            if not matching:
                raise SbxError(f"no kit asks to send that secret to {host}", "leave the flag out to see what is asked")
            result += matching
    for wish in result:
        check(wish)
    return result


def check(wish: SecretRequest) -> None:
    """Refuse a wish that could not be bound, before any sandbox is made."""
    secrets.check_binding(DEFAULT_SANDBOX, wish.service, wish.hosts, wish.variable, wish.headers)


def install(sandbox: str, kits: Iterable[Kit], granted: Iterable[SecretRequest]) -> None:
    for kit in kits:
        policy = Policy(kit.name, "kit", f"sandbox:{sandbox}", kit.network)
        files.write_atomic(os.path.join(sandboxes.kits_folder(), f"{sandbox}@{kit.name}.toml"), policy_text(policy))
    for wish in granted:
        secrets.bind(sandbox, wish.service, wish.hosts, wish.variable, wish.headers)
