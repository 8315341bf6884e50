"""Giving kits to a sandbox: each becomes a policy of its own, and binds the secrets that the user agreed to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from ...credentials import index as secrets
from ...credentials import services
from ...policy.errors import SbxError
from ...policy.model import DEFAULT_SANDBOX, Policy
from ...policy.network.addresses import carried, classify
from ...policy.network.hosts import LOCALHOST
from ...policy.network.patterns import parse_pattern
from ...store import files, sandboxes
from ...store.policies.edit import wait_until_held
from ...store.policies.render import policy_text
from ...store.shared_domains import fits_strangers
from . import spec as kits_spec
from .spec import Kit, SecretRequest

# Docker's own agents, which a kit may extend by name. They are part of Docker's program, so a user has no file to give.
_BUILT_IN_AGENTS = re.compile(
    r"claude(-code)?|codex|copilot|cursor|devin|docker-agent|droid|gemini|kiro|opencode|shell"
)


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
    loaded = list(kits.values())
    for kit in loaded:
        for reference in _missing_includes(kit, loaded):
            if not _BUILT_IN_AGENTS.fullmatch(reference):
                raise SbxError(
                    f'kit {kit.name} takes in the kit "{_name_in(reference)}", which was not given and may hold denies',
                    "fetch it and give it with a --kit of its own, or take that line out of the kit",
                )
    return loaded


def _missing_includes(kit: Kit, loaded: Sequence[Kit]) -> list[str]:
    given = {other.name.lower().removeprefix("sbx-kit-") for other in loaded if other is not kit}
    return [reference for reference in kit.includes if _name_in(reference) not in given]


def _name_in(reference: str) -> str:
    """The kit's name in a path, an image reference or a git URL, such as `gh` in `example.com/me/sbx-kit-gh:2`."""
    folder = re.search(r"[#&]dir=([^&]+)", reference)
    path = folder[1] if folder else reference.partition("#")[0]
    path = re.sub(r"/(spec|kit)\.ya?ml$", "", path.lower().rstrip("/"))
    name = re.split("[:@]", path.rpartition("/")[2])[0]
    return re.sub(r"^sbx-kit-|\.(ya?ml|git|zip)$", "", name)


def warnings(kit: Kit, loaded: Sequence[Kit]) -> Iterator[str]:
    """What a kit counts on, and will not get here."""
    for agent in _missing_includes(kit, loaded):
        yield f"kit {kit.name} builds on Docker's {agent} agent, whose own allows and denies are not applied"
    for request in kit.secret_requests:
        service = services.get(request.service)
        if not request.variable and not service.variables:
            yield (
                f"kit {kit.name} names no variable for the {service.name} secret, so the sandbox gets no placeholder; "
                f"the secret is sent only where a client sends {service.placeholder}, "
                f"which you can pass in with: sbx run --env VARIABLE={service.placeholder}"
            )


def sweeping_allows(kit: Kit) -> list[str]:
    """The allows that reach strangers' hosts, this machine, or an address such as a cloud's metadata service."""
    found = []
    for pattern in (parse_pattern(host) for rule in kit.network if rule.decision == "allow" for host in rule.resources):
        addresses = carried(pattern.network.network_address) if pattern.network else ()
        special = any(classify(address).needs_own_rule for address in addresses)
        if special or fits_strangers(pattern) or pattern.host == LOCALHOST:
            found.append(str(pattern))
    return found


def needs_consent(request: SecretRequest) -> bool:
    """Whether a kit asks for more hosts, headers or variables than storing the service's secret already gives."""
    service = services.get(request.service)
    hosts = {parse_pattern(host).host for host in request.hosts}
    headers = {"authorization", *service.headers}
    usual_variable = request.variable in ("", *service.variables)
    return not (hosts <= set(service.hosts) and set(request.headers) <= headers and usual_variable)


def agreed(requests: Sequence[SecretRequest], consents: Sequence[str]) -> list[SecretRequest]:
    """The requests cut down to the hosts that `consents` name, each as `SERVICE=HOST[,HOST]`."""
    result = []
    for consent in consents:
        service, _, listed = consent.strip().lower().partition("=")
        hosts = [str(parse_pattern(host)) for host in listed.split(",") if host.strip()]
        if not hosts:
            raise SbxError("--kit-secret takes SERVICE=HOST")
        for host in hosts:
            # Leaving the port out agrees to the port that the kit named.
            matching = [
                request._replace(hosts=(wanted,))
                for request in requests
                for wanted in request.hosts
                if request.service == service.strip() and host in (wanted, parse_pattern(wanted).host)
            ]
            if not matching:
                raise SbxError(f"no kit asks to send that secret to {host}", "leave the flag out to see what is asked")
            result += matching
    for request in result:
        check(request)
    return result


def check(request: SecretRequest) -> None:
    """Refuse a request that could not be bound, before any sandbox is made."""
    secrets.check_binding(DEFAULT_SANDBOX, request.service, request.hosts, request.variable, request.headers)


def install(sandbox: str, kits: Iterable[Kit], granted: Iterable[SecretRequest]) -> None:
    for kit in kits:
        policy = Policy(kit.name, "kit", f"sandbox:{sandbox}", kit.network)
        path = os.path.join(sandboxes.kits_folder(), f"{sandbox}@{kit.name}.toml")
        files.write_atomic(path, policy_text(policy))
        wait_until_held(path, "kit")
    for request in granted:
        secrets.bind(sandbox, request.service, request.hosts, request.variable, request.headers)
