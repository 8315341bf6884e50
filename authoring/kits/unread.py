"""Making sure that no deny is left in the parts of a kit that were not read.

Most of a kit describes an image and its set-up, which mean nothing here. A deny that is misspelt, misplaced or in a
newer format would be passed over with them, so the whole file is searched for one.
"""

from __future__ import annotations

import difflib
import re

from .yaml_reader import Value

# The top-level keys of Docker's three schemas that hold no network rule.
_KEYS_WITHOUT_RULES = frozenset(
    """
    agent agentContext agentInstructions build commands conflicts dockerfile environment integrates kitDir locked memory
    oauth persistence ports provides publishedPorts requires sandbox security settings setup tmpfs volumes
    """.split()  # noqa: SIM905
)
# The kit's author chooses the keys below these, as with the names of variables, so their spelling means nothing.
_FREE_FORM = ("args", "variables", "env", "serviceDomains", "serviceAuth", "sources", "egress")

_RULE_SECTIONS = (
    "network",
    "networkpolicy",
    "permissions",
    "caps",
    "capabilities",
    "firewall",
    "deny",
    "denieddomains",
)
_DENY_KEY = re.compile(r"deny|denie|blocked|blacklist|disallow|forbid|^block(s?$|list|host|domain)")
_VERDICT_KEYS = ("action", "decision", "default", "effect", "mode", "policy")
_HOST = re.compile(r"[\w*-]*(\.[\w*-]+)+(:\d+|/\d+)?")
_REMEDY = "check its spelling and its indentation; denies go under permissions.network.deny"


def check_name(part: Value, name: str) -> None:
    """Refuse to skip a key or a capability whose name is close to one that holds rules."""
    word = _letters(name.rpartition("/")[2].partition("@")[0])
    if _DENY_KEY.search(word) or difflib.get_close_matches(word, _RULE_SECTIONS, cutoff=0.85):
        raise part.error(f'unknown key "{name}", which may hold denies', _REMEDY)


def check_unknown_key(part: Value, key: str) -> None:
    """Refuse a key that no schema has if it lists hosts, as nothing says whether they are allowed or denied."""
    if key in _KEYS_WITHOUT_RULES:
        return
    for _, value in part.unread_parts(_FREE_FORM):
        if value.is_list and any(item.is_text and _HOST.fullmatch(item.literal()) for item in value.items()):
            raise part.error(f'unknown key "{key}", which lists hosts and may hold denies', _REMEDY)


def check_unknown_capability(capability: Value, kind: str) -> None:
    """Refuse a capability that lists hosts, if it is not Docker's or its name says that it is about the network."""
    if not kind.startswith("com.docker.sandbox/") or re.search("network|egress|firewall|dns|proxy", kind):
        check_unknown_key(capability, kind)


def check_for_denies(root: Value) -> None:
    """Refuse a kit that has a deny anywhere but in the lists that were read."""
    for key, value in root.unread_parts(_FREE_FORM):
        says_deny = key in _VERDICT_KEYS and value.is_text and value.literal().lower() in ("deny", "block")
        if says_deny or (value and _DENY_KEY.search(_letters(key))):
            raise value.error(f'"{key}" is not read in this place, and may hold denies', _REMEDY)


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
