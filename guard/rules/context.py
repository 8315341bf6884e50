"""The account, cluster and workspace that a command would act on."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from ...policy.commands import fits
from ...policy.model import CommandRule
from ..shell.call import Call
from ..shell.environment import LOST_TRACK
from ..shell.scope import NOT_SET
from ..shell.values import UNKNOWN, UNSEEN, is_fully_unknown, is_known
from .findings import TERRAFORMS
from .grammar import Arguments
from .matching import MAYBE, NO, YES

_KUBE_CLIENTS = ("kubectl", "oc", "k", "helm")


class ContextTracker:
    """The judge of a rule's conditions, such as `kube_context`, for the commands of one text.

    Each condition has a method of its name that gives the possible values. After a command that switches context, the
    settings files are out of date, and the value is unknown.
    """

    def __init__(self) -> None:
        self._switched: set[str] = set()

    def note(self, call: Call, arguments: Arguments) -> None:
        """Remember a call that switches the workspace or the cluster."""
        words = arguments.words
        if call.program in TERRAFORMS and words[:1] == ["workspace"] and words[1:2] not in (["list"], ["show"]):
            self._switched.add("terraform")
        rewrites = ("use-context", "use", "set-context", "set", "update-kubeconfig", "get-credentials")
        if call.program in ("kubectx", "kubens", "kubie", "minikube", "kind", "k3d") or {*words[:4]} & {*rewrites}:
            self._switched.add("kube")

    def holds(self, rule: CommandRule, call: Call, arguments: Arguments) -> int:
        """Whether all of a rule's conditions hold for a call: NO, MAYBE or YES."""
        if _may_hide_option(call, arguments):
            return MAYBE
        level = YES
        for condition, patterns in rule.when:
            values = getattr(self, f"_{condition}")(call, arguments)
            fitting = {any(fits(one, value) for one in patterns) if is_known(value) else None for value in values}
            level = min(level, YES if fitting == {True} else NO if fitting == {False} else MAYBE)
        return level

    def _aws_profile(self, call: Call, arguments: Arguments) -> list[str]:
        if call.program in ("aws", "cdk", "sam", "eksctl") and (given := arguments.last("--profile")):
            return [given]
        # Access keys in the environment override the profile, and do not show which account they belong to.
        if any(_variable(call, "AWS_ACCESS_KEY_ID")):
            return [UNKNOWN]
        named = [name for name in (*_variable(call, "AWS_PROFILE"), *_variable(call, "AWS_DEFAULT_PROFILE")) if name]
        may_be_unset = "" in _variable(call, "AWS_PROFILE") and "" in _variable(call, "AWS_DEFAULT_PROFILE")
        return [*named, "default"] if may_be_unset else named

    def _terraform_workspace(self, call: Call, arguments: Arguments) -> list[str]:
        named = _variable(call, "TF_WORKSPACE")
        if all(named):
            return named
        if "terraform" in self._switched or call.program == "terragrunt" or any(_variable(call, "TF_DATA_DIR")):
            return [UNKNOWN]
        files = call.paths(os.path.join(arguments.last("-chdir") or "", ".terraform/environment"))
        stored = [call.disk.read([file]).strip() if is_known(file) else UNKNOWN for file in files]
        return [*filter(None, named), *("default" if name in ("", UNSEEN) else name for name in stored)]

    def _kube_context(self, call: Call, arguments: Arguments) -> list[str]:
        if arguments.last("--server", "--cluster", "--kube-apiserver"):
            return [UNKNOWN]
        if call.program in _KUBE_CLIENTS and (given := arguments.last("--context", "--kube-context")):
            return [given]
        if call.program == "helm" and any(named := _variable(call, "HELM_KUBECONTEXT")):
            return [name or UNKNOWN for name in named]
        return [_first(one.get("current-context") for one in self._kubeconfigs(call, arguments)) or UNKNOWN]

    def _kube_namespace(self, call: Call, arguments: Arguments) -> list[str]:
        # A manifest or a namespace object can lie outside the namespace that the options name.
        spans = any(fits("ns|namespace*|ns/*|ns,*|*,ns*|*,namespace*", word.lower()) for word in arguments.words[1:])
        if spans or arguments.last("--all-namespaces"):
            return [UNKNOWN]
        if given := arguments.last("--namespace"):
            return [given]
        name, *others = self._kube_context(call, arguments)
        if others or arguments.last("--filename", "--kustomize") or any(_variable(call, "HELM_NAMESPACE")):
            return [UNKNOWN]
        for entry in (entry for one in self._kubeconfigs(call, arguments) for entry in one.get("contexts") or ()):
            match entry:
                case {"name": found, "context": dict(settings)} if found == name:
                    return [str(settings.get("namespace") or "default")]
        return [UNKNOWN]

    def _kubeconfigs(self, call: Call, arguments: Arguments) -> list[dict[str, Any]]:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        lists = [given] if (given := arguments.last("--kubeconfig")) else _variable(call, "KUBECONFIG")
        if "kube" in self._switched or len(lists) > 1 or not is_known(lists[0]):
            return []
        names = (lists[0] or f"{call.scope.texts('HOME')[0]}/.kube/config").split(os.pathsep)
        try:
            loaded = [YAML(typ="safe").load(text) for name in names if (text := call.read(name)) != UNSEEN]
        except YAMLError:
            return []
        return loaded if all(isinstance(one, dict) for one in loaded) else []


def _may_hide_option(call: Call, arguments: Arguments) -> bool:
    """Whether an unknown word may name another context: one before the subcommand, or after a resource's name."""
    spare = arguments.words[3 : len(arguments.words) - arguments.after_dashes] if call.program in _KUBE_CLIENTS else []
    return arguments.unknown_options or any(map(is_fully_unknown, spare))


def _variable(call: Call, name: str) -> list[str]:
    return call.scope.environment(name) if call.scope.exported(LOST_TRACK) == NOT_SET else [UNKNOWN]


def _first(values: Iterable[object]) -> str:
    return next((str(value) for value in values if value), "")
