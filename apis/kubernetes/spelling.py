"""How kubectl spells calls: `DELETE /api/v1/namespaces/web/pods/a` is `kubectl delete pods a --namespace web`."""

from __future__ import annotations

from collections.abc import Sequence

from ...policy.api_targets import NOT_KNOWN, Facts, values_of
from ...policy.commands import CommandLine, fits
from ..command_lines import UNSHOWN
from ..family import CommandSpelling
from ..request import ApiCall
from . import operands, reach, resources
from .paths import ResourcePath

_READS = ("get", "list", "watch")
_DELETES = ("delete", "deletecollection")
_POD_COMMANDS = {"exec": "exec", "attach": "attach", "portforward": "port-forward", "log": "logs"}
# The commands whose calls no other kind of command makes. Those of `apply`, `patch` and `label` look alike.
_SHOWN = ("delete", "get", "drain", *_POD_COMMANDS.values())
_SHOWN_OPTIONS = {"--context": "kube_context", "--namespace": "kube_namespace"}


def command_lines(verb: str, path: ResourcePath | None, target: Facts) -> tuple[CommandLine, ...]:
    options = {
        option: [UNSHOWN if value == NOT_KNOWN else value for value in values_of(target, fact)] or [UNSHOWN]
        for option, fact in _SHOWN_OPTIONS.items()
    }
    return tuple(CommandLine((program, *_words(verb, path)), options) for program in operands.PROGRAMS)


def _words(verb: str, path: ResourcePath | None) -> tuple[str, ...]:
    if path is None:
        return ("delete" if verb in _DELETES else UNSHOWN, UNSHOWN, UNSHOWN)
    resource, name = resources.name_in_group(path.resource, path.group), path.name or UNSHOWN
    if path.subresource == "eviction":
        return ("drain", UNSHOWN)
    if resource == "pods" and path.subresource in _POD_COMMANDS:
        return (_POD_COMMANDS[path.subresource], name)
    if (resource, path.subresource) == ("serviceaccounts", "token"):
        return ("create", "token", name)
    if not path.resource or path.subresource not in ("", "status") or verb not in (*_READS, *_DELETES):
        return ()
    return ("get" if verb in _READS else "delete", resource, name)


class KubectlSpelling(CommandSpelling):
    """The spelling of `kubectl VERB RESOURCE NAME`."""

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        objects = operands.objects_in_rule(rule.words[1:])
        patterns = [CommandLine((*rule.words[:2], *one), rule.options) for one in objects] or [rule]
        return max(self.covers_as_written(pattern, call) for pattern in patterns)

    def shows(self, rule: CommandLine) -> bool:
        program, *words = rule.words
        if not any(fits(program, name) for name in operands.PROGRAMS) or rule.options.keys() - _SHOWN_OPTIONS:
            return False
        if words[:1] == ["drain"]:
            return len(words) == 1
        verbs = [verb for word in words[:1] for verb in word.split("|")]
        return words[:2] == ["create", "token"] or all(verb in _SHOWN for verb in verbs)

    def overreach(self, rule: CommandLine) -> str:
        is_drain = rule.words[1:2] == ("drain",) and self.shows(CommandLine(rule.words[:2], rule.options))
        return "an eviction does not name its node, so on the wire the rule stops every eviction" if is_drain else ""

    def fixed_facts(self, command: CommandLine, call: ApiCall) -> Sequence[str]:
        """A chart or a configuration may reach into any namespace."""
        works_in_one = command.words[0] in operands.PROGRAMS and values_of(call.target, "resource") != ["namespaces"]
        return ("kube_context", "kube_namespace") if works_in_one else ("kube_context",)

    def tidies_up(self, command: CommandLine, call: ApiCall) -> bool:
        """Helm keeps ten revisions of a release, and deletes the record of the oldest when it makes another."""
        facts = dict(call.target)
        is_record = facts.get("resource") in ("secrets", "configmaps") and "group" not in facts
        is_record = is_record and facts.get("name", "").startswith("sh.helm.release.v1.")
        return is_record and command.words[:2] in (("helm", "upgrade"), ("helm", "rollback"))

    def may_make(self, command: CommandLine, call: ApiCall) -> bool:
        if command.words[0] not in operands.PROGRAMS:
            return True
        facts = {"group": "", "resource": "", "name": "", "subresource": "", "verb": "", **dict(call.target)}
        resource, subcommand = resources.name_in_group(facts["resource"], facts["group"]), "".join(command.words[1:2])
        if not _is_where_told(command, call, resource):
            return False
        if (facts["verb"] in _DELETES or facts["subresource"] == "eviction") and not reach.may_delete(command):
            return False
        if subcommand in ("get", "describe", "wait") and facts["verb"] not in _READS:
            return False
        objects = reach.objects_of(command)
        # On its way, a command reads more than it names.
        if objects is None or not (call.writes or subcommand in operands.VERBS):
            return True
        # The name of a new object is in the request's body.
        name = operands.ANY if facts["verb"] in ("list", "watch") else facts["name"]
        name = name or (operands.ANY if facts["verb"] == "create" else "")
        return reach.may_open(command, facts["subresource"]) and any(_may_be(one, resource, name) for one in objects)


def _is_where_told(command: CommandLine, call: ApiCall, resource: str) -> bool:
    """Whether a call keeps to the command's `--context` and `--namespace`."""
    for option, fact in _SHOWN_OPTIONS.items():
        known = set(values_of(call.target, fact)) - {NOT_KNOWN}
        # The namespace that is deleted need not be the one that the command works in.
        is_ignored = option == "--namespace" and resource == "namespaces"
        if known and option in command.options and command.options[option][-1] not in known and not is_ignored:
            return False
    has_namespaces = resources.is_built_in(resource) and resource not in resources.CLUSTER_WIDE
    spans_all = call.writes and has_namespaces and not values_of(call.target, "kube_namespace")
    return not spans_all or bool({"--all-namespaces", "--raw"} & {*command.options})


def _may_be(named: operands.KubeObject, resource: str, name: str) -> bool:
    # A custom resource may have been named by a short name, which only the server knows.
    both_custom = not resources.is_built_in(named.resource) and not resources.is_built_in(resource)
    is_same_kind = named.resource in (operands.ANY, resource) or both_custom
    return is_same_kind and (operands.ANY in (named.name, name) or named.name == name)
