"""Deletions through an HTTP client: a search engine's index, or a resource of a platform. The data is `http.toml`."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from ...policy.commands import fits
from ...store.policies.packs import pack_words, shipped_table
from ..shell.call import Call
from ..shell.values import is_known, shown
from .grammar import Grammar

_BODY_OPTIONS = ("--data", "--data-raw", "--data-binary", "--data-urlencode", "--json", "--post-data", "--body-data")
# Matching a longer path against the services would take quadratic time.
_MAX_URL = 2000
_URL = re.compile(r"(?:\w+://)?(?:[^/?#]*@)?(\[[^]]*\]|[^/?#:]*)(?::([^/?#]*))?([^?#]*)\??([^#]*)")


class Address(NamedTuple):
    """The parts of a URL. `path` has no slash at its end, and each part may hold unknown text."""

    host: str
    port: str
    path: str
    query: str


def api_delete(call: Call) -> str:
    """A sentence on what the request would delete, or ""."""
    reader = Grammar(call.program, pack="http")
    arguments = reader.read(call.argv[1:])
    if {*arguments.options} & {*reader.names("help")}:
        return ""
    body = [value for name in (*_BODY_OPTIONS, "--raw") for value in arguments.options.get(name, ())]
    if call.program in ("curl", "wget"):
        method = arguments.last("--request", "--method") or ""
        urls = [*arguments.words, *arguments.options.get("--url", ())]
    else:
        # HTTPie and its kin take `[METHOD] URL [ITEM...]`.
        words = arguments.words
        has_method = len(words) > 1 and words[0].isalpha() and words[0] != "localhost"
        method, urls = (words[0], words[1:2]) if has_method else ("", words[:1])
        body += words[1 + has_method :]
    text = " ".join([*(part for part in body if part != "@-"), call.context.stdin or ""])
    addresses = map(_address, urls)
    found = (_deleted(one) if method.upper() == "DELETE" else _deleted_by_body(one, text) for one in addresses)
    return next(filter(None, found), "")


def _address(url: str) -> Address:
    parts = _URL.match(url[:_MAX_URL])
    assert parts, "every part of the pattern is optional"
    host, port, path, query = parts.groups("")
    # To HTTPie, `:3000/users` is on this machine.
    return Address(host.lower().rstrip(".") or "localhost", port, unquote(path).rstrip("/"), unquote(query))


def _among(kind: str, word: str) -> bool:
    return fits("|".join(pack_words("http", kind)), word)


def _deleted(address: Address) -> str:
    """What a DELETE of the address removes, if that is more than a record of one's own API."""
    segments = address.path.split("/")[1:]
    is_local = _among("local_hosts", address.host)
    if segments == ["_all"] or (segments == ["*"] and not is_local):
        return "it deletes every index of a search engine"
    if is_local and any(_among("scratch_names", segment) for segment in segments):
        return ""
    for service in shipped_table("commands/http").values["services"]:
        is_there = address.port in service.get("ports", "").split() or fits(service.get("hosts", ""), address.host)
        if (is_there or not service.keys() & {"ports", "hosts"}) and _is_path_of(service, address):
            return f"it deletes {service['deletes']}"
    if is_local or any(_among("minor_resources", segment) for segment in segments[-3:]):
        return ""
    if _among("platforms", address.host):
        return f"it deletes a resource through {shown(address.host)}"
    # A name with no dot is most often that of a container beside this one.
    if is_known(address.host) and "." not in address.host:
        return ""
    kinds = ("infrastructure", "data_stores") if is_known(address.host) else ("infrastructure",)
    kind = next((segment for segment in segments[-2:] if any(_among(one, segment) for one in kinds)), "")
    return f"it deletes from the {kind} of another machine" if kind else ""


def _is_path_of(service: dict[str, str], address: Address) -> bool:
    return bool(re.fullmatch(service["path"], address.path) and re.search(service.get("query", ""), address.query))


def _deleted_by_body(address: Address, body: str) -> str:
    for action in shipped_table("commands/http").values["actions"]:
        if re.fullmatch(action["path"], address.path) and re.search(action.get("text", ""), f"{address.query} {body}"):
            return f"it deletes {action['deletes']}"
    statement = r"(?i)(^|\bq(uery)?=)\s*(drop[\s+]+(table|database|measurement)|truncate[\s+]+table)\b"
    if address.port in pack_words("http", "sql_ports") and any(
        re.search(statement, one) for one in (body, address.query)
    ):
        return "it drops or empties a table or a database"
    mutation = re.search(r"\bmutation\b", body)
    if not mutation or _among("local_hosts", address.host):
        return ""
    kinds = ("infrastructure", "platform_resources") if _among("platforms", address.host) else ("infrastructure",)
    for field in re.findall(r"\b(\w{1,80})\s?\(", body[mutation.end() :]):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field).lower().split("_")
        nouns = [word for word in words if word not in ("delete", "destroy", "remove", "terminate", "wipe", "instance")]
        noun = "".join(nouns[-1:]) or "instance"
        if len(nouns) < len(words) - words.count("instance") and any(_among(kind, noun) for kind in kinds):
            return f"its GraphQL mutation is {field}"
    return ""
