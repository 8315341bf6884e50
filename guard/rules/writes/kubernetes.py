"""Which calls of kubectl, oc, helm and helmfile write to a cluster, or read its credentials."""

from __future__ import annotations

import re

from ....apis.kubernetes.operands import ANY, PROGRAMS
from ....apis.kubernetes.paths import read_path
from ....apis.kubernetes.resources import full_name
from ....policy.commands import fits
from ...shell.call import Call
from ...shell.values import is_exact, is_known
from ..grammar import OFF, Arguments

# Each subcommand that only reads or stays on this machine, with those of its own subcommands that do.
_KUBECTL_READS = {
    **dict.fromkeys(("api-resources", "api-versions", "cluster-info", "completion", "diff", "events", "explain"), "*"),
    **dict.fromkeys(("help", "kuberc", "kustomize", "logs", "options", "plugin", "top", "version"), "*"),
    **dict.fromkeys(("config", "status", "project", "projects", "whoami"), "*"),
    "apply": "view-last-applied",
    "auth": "can-i|whoami",
    "rollout": "status|history",
}
_READS_OBJECTS = ("get", "describe", "wait")
_HAVE_DRY_RUN = (
    "annotate|apply|auth|autoscale|cordon|create|delete|drain|expose|label|patch|replace|rollout|run|scale|set|taint"
    "|uncordon"
)
_SESSIONS = "attach|cp|debug|edit|exec|port-forward|proxy|rsh|certificate"
# Helm keeps its releases in Secrets, so even `helm list` reads credentials.
_HELM_READS = (
    "completion|create|dep|dependency|env|fetch|help|inspect|lint|package|plugin|pull|push|registry|repo|search|show"
    "|template|verify|version|build|deps|repos"
)
_HELM_WRITES = "install|upgrade|uninstall|delete|rollback|test|list|ls|status|get|history|apply|sync|destroy"


def writes(call: Call, arguments: Arguments) -> bool | None:
    verb, inner = [*arguments.words, "", ""][:2]
    if not is_exact(verb):
        return None
    if not verb:
        return False
    if call.program not in PROGRAMS:
        if fits(_HELM_READS, verb) or (verb == "install" and arguments.last("--dry-run") in ("true", "client")):
            return False
        return fits(_HELM_WRITES, verb) or None
    if _shows_own_login(verb, arguments):
        return True
    if verb in _KUBECTL_READS and fits(_KUBECTL_READS[verb], inner):
        return False
    if path := arguments.last("--raw"):
        read = read_path(path) if verb == "get" and is_exact(path.partition("?")[0]) else None
        return read is None or read.hands_out_access
    if verb in _READS_OBJECTS:
        return _names_secrets(verb, call, arguments)
    if fits(_HAVE_DRY_RUN, verb) and arguments.last("--dry-run") in ("true", "client", "server"):
        # A dry run of a change prints the object as it would be. A client's own `create` asks the server nothing.
        stays_here = verb == "create" and arguments.last("--dry-run") != "server"
        return not stays_here and full_name(inner.partition("/")[0]) == "secrets"
    return fits(f"{_HAVE_DRY_RUN}|{_SESSIONS}", verb) or None


def _shows_own_login(verb: str, arguments: Arguments) -> bool:
    options = {"config": ("--raw", "--flatten"), "whoami": ("-t", "--show-token")}.get(verb, ())
    return any(arguments.last(name) not in (None, *OFF) for name in options)


def _names_secrets(verb: str, call: Call, arguments: Arguments) -> bool | None:
    if (named := arguments.kube_object) is None:
        return False
    # `wait` prints nothing of an object, so it may take its objects from a file.
    if named.resource == ANY and verb != "wait":
        return False if _manifests_lack_secrets(call, arguments) else None
    return named.resource == "secrets"


def _manifests_lack_secrets(call: Call, arguments: Arguments) -> bool:
    if len(arguments.words) > 1 or "--kustomize" in arguments.options:
        return False
    texts = [call.read(name) for name in arguments.options.get("--filename", ())]
    return bool(texts) and all(
        is_known(text) and "kind" in text and not re.search(r"\bSecret\b", text) for text in texts
    )
