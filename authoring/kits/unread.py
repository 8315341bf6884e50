"""Making sure that no deny is left in the parts of a kit that were not read.

Most of a kit describes an image and its set-up, which mean nothing here. A deny that is misspelt, misplaced or in a
newer format would be passed over with them, so the whole file is searched for one.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..yaml_reader import Value

# The top-level keys of Docker's three schemas that hold no network rule.
_KEYS_WITHOUT_RULES = frozenset(
    """
    agent agentContext agentInstructions build commands conflicts dockerfile environment integrates kitDir locked memory
    oauth persistence ports provides publishedPorts requires sandbox security settings setup tmpfs volumes
    """.split()  # noqa: SIM905
)
# At these places the kit's author names arguments and services, each of which is described by a mapping.
_NAMED_MAPPINGS = (("args",), ("network", "serviceAuth"), ("credentials", "sources"))
# Directly below these keys the author names variables, each of which is one text.
_VARIABLES = ("args", "variables", "env")
# The places where the network sections are read.
_READ_SECTIONS = (("network",), ("egress",), ("permissions", "network"), ("caps", "network"))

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
# These keys have harmless uses too, as in `drop: [ALL]`, so they count only if they name a host.
_HOST_RULE_KEY = re.compile(r"^(reject|refus|drop|ban(s|ned|list)?$|prohibit|restrict|never|exclu.*(host|domain))")
_NETWORK_KEY = re.compile(r"^(network|egress|outbound|firewall)")
_DENY_WORD = r"deny|denied|block|blocked|reject|rejected|refuse|refused|drop|forbid|forbidden|disallow|disallowed|ban"
_VERDICT_KEYS = ("action", "decision", "default", "effect", "mode", "policy", "verdict")
_HOST_KEY = re.compile(r"(host|hostname|domain)s?")
_HOST = re.compile(r"\w+://\S+|[\w*-]*(\.[\w*-]+)+\.?(:[\d*]+)?(/\S*)?|\[?[\da-f]*:[\da-f]*:[\da-f:]*\]?([:/]\d+)?")
_REMEDY = "check its spelling and its indentation; denies go under permissions.network.deny"


class _Part(NamedTuple):
    """A value, with the keys that lead to it. A list's entry has an empty key."""

    path: tuple[str, ...]
    value: Value
    # Whether the mapping that holds it also names a host, as a rule would.
    beside_host: bool = False

    @property
    def key(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def word(self) -> str:
        return self.value.literal().lower() if self.value.is_text else ""


def check_name(part: Value, name: str) -> None:
    """Refuse to skip a key or a capability whose name is close to one that holds rules."""
    word = _letters(name.rpartition("/")[2].partition("@")[0])
    if _DENY_KEY.search(word) or difflib.get_close_matches(word, _RULE_SECTIONS, cutoff=0.85):
        raise part.error(f'unknown key "{name}", which may hold denies', _REMEDY)


def check_unknown_key(part: Value, key: str) -> None:
    """Refuse a key that no schema has if it lists hosts, as nothing says whether they are allowed or denied."""
    if key not in _KEYS_WITHOUT_RULES and _lists_hosts(part):
        raise part.error(f'unknown key "{key}", which lists hosts and may hold denies', _REMEDY)


def check_unknown_capability(capability: Value, kind: str) -> None:
    """Refuse a capability that lists hosts, if it is not Docker's or its name says that it is about the network."""
    if not kind.startswith("com.docker.sandbox/") or re.search("network|egress|firewall|dns|proxy", kind):
        check_unknown_key(capability, kind)


def check_service_domain(host: str, service: Value) -> None:
    """Refuse a network rule among the `HOST: SERVICE` entries, where it would be read as a credential."""
    is_label = "." not in host and (_DENY_KEY.search(_letters(host)) or _names_host(service))
    if is_label or (service.is_text and re.fullmatch(_DENY_WORD, service.literal().lower())):
        raise service.error(f'"{host}" stands where a host is given its credential, and may hold denies', _REMEDY)


def check_for_denies(root: Value) -> None:
    """Refuse a kit that has a deny anywhere but in the lists that were read."""
    for part in _walk(root):
        if part.value and (_key_denies(part) or _value_denies(part)):
            raise part.value.error(
                f'"{part.key or part.word[:80]}" is not read in this place, and may hold denies', _REMEDY
            )


def _key_denies(part: _Part) -> bool:
    word = _letters(part.key)
    if part.path[:-1] in _NAMED_MAPPINGS and part.value.is_mapping:
        return False
    if _is_variable(part):
        return not part.key.isupper() and bool(_DENY_KEY.search(word)) and _names_host(part.value)
    # A host such as blocked.example.com is a key where credentials are assigned.
    if part.path[:-1] in (("egress",), ("network", "serviceDomains")):
        return False
    if _HOST_RULE_KEY.search(word):
        return _names_host(part.value) or _lists_hosts(part.value) or bool(_DENY_KEY.search(word))
    if _NETWORK_KEY.search(word) and part.path not in _READ_SECTIONS and _lists_hosts(part.value):
        return True
    return bool(_DENY_KEY.search(word))


def _value_denies(part: _Part) -> bool:
    """Whether a text is a rule's verdict, as in `action: deny` or `HOST: deny`, or a whole rule, as in `deny HOST`."""
    key, word = part.key.lower(), part.word
    if re.fullmatch(_DENY_WORD, word):
        is_free_text = _is_variable(part) or part.path[0] == "args"
        return _is_host(key) or (not is_free_text and (key in _VERDICT_KEYS or part.beside_host))
    if word in ("false", "no", "off"):
        return part.beside_host and key in ("allow", "allowed")
    first, _, rest = word.partition(" ")
    return not key and bool(re.fullmatch(_DENY_WORD, first)) and _is_host(rest.strip())


def _is_variable(part: _Part) -> bool:
    return len(part.path) > 1 and part.path[-2] in _VARIABLES and part.value.is_text


def _lists_hosts(value: Value) -> bool:
    """Whether hosts stand anywhere below a value: in a list, as keys, or after a key such as `host`."""
    for part in _walk(value):
        if not part.path or _is_variable(part) or part.path[-2:] in (("args", ""), ("command", "")):
            continue
        if _is_host(part.word) and (not part.key or _HOST_KEY.fullmatch(part.key.lower())):
            return True
        if _is_host(part.key) and re.fullmatch(f"{_DENY_WORD}|allow|true|false|", part.word) and part.value.is_text:
            return True
    return False


def _names_host(value: Value) -> bool:
    """Whether a value is a text with a host in it, or a list with such a text."""
    texts = (one.literal() for one in (value.items() if value.is_list else [value]) if one.is_text)
    return any(_is_host(word) for text in texts for word in text.replace(",", " ").split())


def _is_host(text: str) -> bool:
    # A version such as 1.2.3 is no host, but an address is.
    is_version = re.fullmatch(r"v?\d+(\.\d+){1,2}", text)
    return len(text) <= 2048 and not is_version and _HOST.fullmatch(text.lower()) is not None


def _walk(value: Value) -> Iterator[_Part]:
    """A value and all below it, in the file's order, less what was read."""
    pending = [_Part((), value)]
    while pending:
        part = pending.pop()
        if part.value.was_read:
            continue
        yield part
        below = part.value.parts(len(part.path))
        has_host = part.value.is_mapping and any(_is_rule_target(key, child) for key, child in below)
        pending += (_Part((*part.path, key), child, has_host) for key, child in reversed(below))


def _is_rule_target(key: str, value: Value) -> bool:
    """A `path`, `file` or `name` with a dot in it, as a volume may have, is no host."""
    return bool(_HOST_KEY.fullmatch(key.lower())) or (key not in ("path", "file", "name") and _names_host(value))


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
