"""Short ways to build policies and ask the pure engine."""

from ipaddress import ip_address

from sbx.policy.engine import Engine
from sbx.policy.model import NetworkRule, Policy, Subject
from sbx.policy.network.hosts import parse_target


def allow(*resources, **more):
    return NetworkRule(more.pop("id", "allowing"), "allow", resources, **more)


def deny(*resources, **more):
    return NetworkRule(more.pop("id", "denying"), "deny", resources, **more)


def policy(*rules, source="local", scope="all"):
    return Policy(f"{source}-policy", source, scope, network=rules)


def view(*rules):
    return Engine([policy(*rules)]).network(Subject())


def reaches(network, target, address=None):
    """Whether a target is allowed, and also at the address that its name resolved to."""
    parsed = parse_target(target)
    return network.connect(parsed).allowed and not (address and network.address_refusal(parsed, ip_address(address)))
