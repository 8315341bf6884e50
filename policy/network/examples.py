"""The `match` and `not_match` examples of a network rule: a host or a URL, with or without a method before it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import SbxError
from ..model import NetworkRule, Policy
from .hosts import Target, parse_target, split_url
from .http_rules import parse_method
from .view import NetworkView, index_policy


class Example(NamedTuple):
    """A request. With no method given it is a GET, and with no path one for `/`."""

    method: str
    target: Target
    path: str


def parse_example(text: str) -> Example:
    *methods, place = text.split() or [""]
    is_range = re.fullmatch(r"[\d.]+/\d+|[\da-f:]+::/\d+", place, re.IGNORECASE)
    has_wildcard = "*" in place.rpartition("://")[2].partition("/")[0]
    if len(methods) > 1 or is_range or has_wildcard or "ANY" in map(str.upper, methods):
        raise SbxError("an example is one request, and no pattern", 'write "POST https://api.example.com/v1/items"')
    url = split_url(place)
    path = (url.rest if url else place.partition("/")[2]).partition("#")[0]
    return Example(parse_method(methods[0]) if methods else "GET", parse_target(place), "/" + path.removeprefix("/"))


def matches(rule: NetworkRule, example: Example) -> bool:
    """Whether a rule, with no other beside it, decides a request. A deny is tried on a host that is otherwise open."""
    opening = [NetworkRule("", "allow", (str(example.target),))] if rule.decision == "deny" else []
    policy = Policy("example", network=(rule, *opening))
    view = NetworkView([(policy, index_policy(policy))], governed=False, audit=False, grants=(), refusal=None)
    return view.decide(example.target, [example.method], example.path).rule_id == rule.id
