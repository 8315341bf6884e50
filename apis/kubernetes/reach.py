"""Which objects a running kubectl command can mean to change, so that its approval covers those and no others."""

from __future__ import annotations

from ...policy.commands import CommandLine
from . import operands, resources
from .operands import ANY, KubeObject

# The commands that change nothing, though `cluster-info dump` reads logs.
_READERS = ("api-resources", "api-versions", "cluster-info", "config", "events", "explain", "logs", "top", "version")
# The commands that work on one kind of resource, whatever their operands name.
_RESOURCES = {
    **dict.fromkeys(("attach", "cp", "debug", "exec", "port-forward", "rsh"), ("pods",)),
    **dict.fromkeys(("cordon", "uncordon", "taint"), ("nodes",)),
    "drain": ("nodes", "pods"),
    "expose": ("services",),
    "autoscale": ("horizontalpodautoscalers",),
    "certificate": ("certificatesigningrequests",),
}
# For each kind of session, the commands that open one. `proxy` and plugins may open any.
_SESSIONS = {
    "exec": ("exec", "cp", "rsh"),
    "attach": ("attach", "run", "debug"),
    "portforward": ("port-forward",),
    "proxy": (),
}


def objects_of(command: CommandLine) -> list[KubeObject] | None:
    """None if the words do not tell, as for a plugin."""
    words = command.words[1:]
    if {"--filename", "--kustomize"} & {*command.options}:
        return [KubeObject(ANY)]
    match words:
        case [verb, *_] if verb in operands.VERBS:
            return operands.objects_in_command(words, has_files=False) or None
        case ["set" | "rollout", _, *named]:
            return operands.objects_in_command(["label", *named], has_files=False) or None
        case ["create", "token", name]:
            return [KubeObject("serviceaccounts", name)]
        case ["create", typed, *_]:
            return [KubeObject(resources.full_name(typed))]
        case ["run", name, *_]:
            return [KubeObject("pods", name)]
        case [verb, *_] if verb in _RESOURCES:
            return [KubeObject(resource) for resource in _RESOURCES[verb]]
        case [verb, *rest] if verb in _READERS or (verb == "auth" and rest[:1] != ["reconcile"]):
            return []
    return None


def may_open(command: CommandLine, subresource: str) -> bool:
    """Whether the command may call a subresource. Only those that give a way into a pod or a node are told apart."""
    return subresource not in _SESSIONS or "".join(command.words[1:2]) in _SESSIONS[subresource]


def may_delete(command: CommandLine) -> bool:
    removing = {"replace": {"--force"}, "apply": {"--force", "--prune"}, "run": {"--rm"}}
    verb = "".join(command.words[1:2])
    return verb in ("delete", "drain", "adm", "debug", "auth") or bool(removing.get(verb, set()) & {*command.options})
