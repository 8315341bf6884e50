"""Reading a policy file. The guard imports this for every command, so other rules' parsers are imported late."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar

from ...policy.errors import SbxError
from ...policy.model import (
    APPROVED,
    FilesystemRule,
    GitRule,
    NetworkRule,
    Policy,
    Source,
)
from .. import paths
from ..files import read_text
from ..toml_cache import read_cached_toml
from ..toml_reader import FileError, Table, read_toml
from .command_rules import parse_command_rule

R = TypeVar("R", NetworkRule, FilesystemRule, GitRule)

VERSION = 1

_ORG_KEYS = ("api_hosts", "kube_contexts")
_EXAMPLE_KEYS = ("match", "not_match")
_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
# A second path, or a comment, after the first path.
_SECOND_ENTRY = r"[\r\n]|[\s,](/|~/|\*\*/)|\s#\s"


def check_one_path(text: str) -> str:
    """Refuse a pasted list of file or URL paths. As one pattern it would match none of them."""
    if re.search(_SECOND_ENTRY, re.sub(r"\{[^{}]*\}", "{}", text.strip())):
        raise SbxError(
            f'"{text.strip()[:100]}" holds several paths, or a comment',
            "give each path by itself; if it is one path, write * in place of the space or comma",
        )
    return text


def is_name(text: str) -> bool:
    """Whether a text could be the name of a sandbox or a profile."""
    return re.fullmatch(_NAME, text) is not None


def check_name(name: str, what: str = "sandbox") -> str:
    """Refuse a name that is not plain, as it ends up in file names, URLs and shell commands."""
    if not is_name(name):
        raise SbxError(
            f'"{name[:80]}" is not a valid {what} name',
            "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit",
        )
    return name


def load_policy(path: str, source: Source = "local") -> Policy:
    return parse_policy(read_text(path), path, source)


def load_command_rules(path: str, source: Source = "local") -> Policy:
    """A policy with only its command rules. It fails for the same files as `load_policy`."""
    return policy_of(check_once(read_text(path), path, source, os.path.basename(path)), source, commands_only=True)


def check_once(text: str, file: str, source: Source, cache_name: str) -> Table:
    """Check a whole policy, unless this very text has passed before, and give the part that the guard needs.

    A mistake in any section may be a lost command rule, as when its `[[rules]]` line is missing.
    """

    def select(table: Table) -> dict[str, Any]:
        policy_of(table, source)
        return {key: value for key, value in table.values.items() if key not in ("network", "filesystem")}

    cache_stem = paths.state_path("cache", f"{source}.{cache_name}.checked")
    return read_cached_toml(text, file, cache_stem, private=True, select=select)


def parse_policy(text: str, file: str, source: Source = "local", *, commands_only: bool = False) -> Policy:
    """Check a policy and bring its patterns to normal form. `commands_only` is for a text that passed `check_once`."""
    return policy_of(read_toml(text, file), source, commands_only=commands_only)


def policy_of(table: Table, source: Source, *, commands_only: bool = False) -> Policy:
    """As `parse_policy`, for a text that is parsed already."""
    file = table.file
    version = table.values.get("version", VERSION)
    if type(version) is int and version > VERSION:
        raise table.error("version", f"version {version} is for a newer release", "upgrade sbx-policy")
    if version != VERSION or isinstance(version, bool):
        raise table.error("version", f"version {version!r} is not supported", "write version = 1")
    table.only(
        "version",
        "name",
        "description",
        "preset",
        "applies_to",
        "network",
        "filesystem",
        "rules",
        "git",
        "identities",
        "approvals",
        *_ORG_KEYS,
    )
    name = table.text("name", "") or os.path.splitext(os.path.basename(file))[0]
    policy = Policy(
        name, source, _scope(table), commands=tuple(map(parse_command_rule, table.tables("rules"))), file=file
    )
    if "approvals" in table:
        from .org_approvals import with_endpoint

        policy = with_endpoint(policy, table)
    if commands_only:
        return policy
    policy = policy._replace(
        network=tuple(network_rules(table.tables("network"), name)),
        filesystem=tuple(_rules(table.tables("filesystem"), name, _filesystem_rule)),
        git=tuple(_rules(table.tables("git"), name, _git_rule)),
    )
    if "identities" in table:
        from . import identities

        policy = policy._replace(identities=identities.parse(table, policy, check_name))
    if keys := [key for key in _ORG_KEYS if key in table]:
        from .org_servers import with_servers

        return with_servers(policy, table, keys)
    return policy


def network_rules(tables: Iterable[Table], policy: str) -> Iterator[NetworkRule]:
    from ...policy.network.patterns import normal_form

    return _rules(tables, policy, lambda table, _: _network_rule(table, policy, normal_form))


def _rules(tables: Iterable[Table], policy: str, read: Callable[[Table, str], R]) -> Iterator[R]:
    """Read a section's rules. Two different rules may not be given the same id, because `rm` finds a rule by it."""
    by_id: dict[str, R] = {}
    for table in tables:
        rule = read(table, policy)
        if "id" in table and by_id.setdefault(rule.id, rule) != rule:
            raise table.error("id", f'an earlier rule has the id "{rule.id}"', "give each rule its own, or none")
        yield rule


def _scope(table: Table) -> str:
    kind, colon, name = (part.strip() for part in table.text("applies_to", "all").partition(":"))
    if kind.lower() == "all" and not colon:
        return "all"
    if kind.lower() not in ("sandbox", "profile") or not is_name(name):
        raise table.error("applies_to", '"applies_to" is not valid', 'write "all", "sandbox:NAME" or "profile:NAME"')
    return f"{kind.lower()}:{name}"


def _network_rule(table: Table, policy: str, normal_form: Callable[[str], str]) -> NetworkRule:
    table.only("id", "name", "description", "decision", "resources", "methods", "paths", *_EXAMPLE_KEYS)
    for key in (key for key in _EXAMPLE_KEYS if key in table):
        from ...policy.network.examples import parse_example

        # Only `sbx policy test` and its kin run them, so that removing a host from a rule cannot stop the policy.
        table.each(key, parse_example)
    resources = _filled(table, "resources", table.each("resources", normal_form))
    methods, paths = _requests(table, resources) if "methods" in table or "paths" in table else ((), ())
    decision = _decision(table)
    rule_id = _rule_id(table, policy, decision, *resources, *methods, *paths)
    return NetworkRule(rule_id, decision, resources, table.text("name", ""), methods, paths)


def _requests(table: Table, resources: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The methods and the paths of an HTTP rule."""
    from ...policy.network.http_rules import parse_method, parse_path_pattern

    methods = _filled(table, "methods", table.each("methods", parse_method, ()))
    paths = _filled(table, "paths", table.each("paths", parse_path_pattern, ()))
    # An approval's path is that of one real request, whatever it looks like.
    if table.text("name", "") != APPROVED:
        table.each("paths", check_one_path, ())
    if paths and not methods:
        raise table.error("paths", '"paths" needs "methods"', 'add methods = ["ANY"], or the methods that you mean')
    if methods and (ranges := [resource for resource in resources if "/" in resource]):
        raise table.error("resources", f'an HTTP rule cannot cover the range "{ranges[0]}"', "name a host", ranges[0])
    return methods, paths


def _filesystem_rule(table: Table, policy: str) -> FilesystemRule:
    from ...policy.filesystem import ACTIONS, parse_action, parse_file_pattern

    table.only("id", "name", "description", "decision", "resources", "actions")
    resources = _filled(
        table, "resources", table.each("resources", lambda text: parse_file_pattern(check_one_path(text)))
    )
    actions = _filled(table, "actions", table.each("actions", parse_action, ACTIONS))
    decision = _decision(table)
    rule_id = _rule_id(table, policy, decision, *resources, *actions)
    return FilesystemRule(rule_id, decision, resources, table.text("name", ""), actions)


def _git_rule(table: Table, policy: str) -> GitRule:
    from ...policy.git_confinement import parse_branches, parse_repository

    table.only("id", "description", "repository", "branches")
    try:
        repository = parse_repository(table.text("repository"))
    except FileError:
        raise
    except SbxError as error:
        raise table.error("repository", str(error), error.remedy) from None
    lists = table.each("branches", parse_branches, ("*",))
    branches = _filled(table, "branches", tuple(pattern for listed in lists for pattern in listed))
    return GitRule(_rule_id(table, policy, repository, *branches), repository, branches)


def _filled(table: Table, key: str, values: tuple[str, ...]) -> tuple[str, ...]:
    if key in table and not values:
        raise table.error(key, f'"{key}" is empty, so the rule can never match', "add an entry, or remove the rule")
    return values


def _decision(table: Table) -> Literal["allow", "deny"]:
    return "allow" if table.choice("decision", ("allow", "deny")) == "allow" else "deny"


def _rule_id(table: Table, *content: str) -> str:
    """The rule's own id, or one made from its content, which therefore stays the same while the rule does."""
    # The guard reads policies for every command, and never needs this.
    import zlib

    data = "\n".join(content).encode()
    return table.text("id", "") or f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]) & 0xFFFF:04x}"
