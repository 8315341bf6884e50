"""The Kubernetes context and namespace that a command would act on, from its options, variables and kubeconfig.

Each answer lists every possible value, with `UNKNOWN` for one that cannot be told.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ...apis.kubernetes import operands, resources
from ...policy.commands import fits
from ...policy.errors import SbxError
from ...policy.model import ServerName
from ..shell.call import Call
from ..shell.values import UNKNOWN, UNSEEN, is_exact, is_fully_unknown, is_known
from .findings import TERRAFORMS
from .grammar import Arguments
from .variables import variable

CLIENTS = (*operands.PROGRAMS, "helm", "helmfile")
_SWITCHERS = ("kubectx", "kubens", "kubie", "minikube", "kind", "k3d")
_REWRITES = {"use-context", "use", "set-context", "rename-context", "set", "update-kubeconfig", "get-credentials"}
# These act on nodes or certificates, which lie in no namespace, or on whatever path they are given.
_CLUSTER_COMMANDS = ("drain", "cordon", "uncordon", "taint", "certificate", "adm", "proxy")


class KubeContext:
    """The reader of Kubernetes' conditions for the commands of one text."""

    def __init__(self) -> None:
        self._switched = False
        # Parsing is slow, and each condition of each rule asks again.
        self._parsed: dict[str, Any] = {}

    def note(self, call: Call, arguments: Arguments) -> None:
        """Remember a call that rewrites the kubeconfig, which is out of date from then on."""
        words = set(arguments.words[:4])
        # `kubectl set image` changes a workload, and `kubectl config set` the kubeconfig.
        rewrites = words & _REWRITES and (call.program not in operands.PROGRAMS or "config" in words)
        self._switched |= call.program in _SWITCHERS or bool(rewrites)

    def contexts(self, call: Call, arguments: Arguments) -> list[str]:
        if arguments.last("--server", "--cluster", "--kube-apiserver"):
            return [UNKNOWN]
        if call.program in CLIENTS and (given := arguments.last("--context", "--kube-context")):
            return [given]
        if call.program == "helm" and any(named := variable(call, "HELM_KUBECONTEXT")):
            return [name or UNKNOWN for name in named]
        if of_providers := _provider_contexts(call, arguments):
            return of_providers
        current = (str(one.get("current-context") or "") for one in self._kubeconfigs(call, arguments))
        return [next(filter(None, current), UNKNOWN)]

    def namespaces(self, call: Call, arguments: Arguments) -> list[str]:
        if (named := arguments.kube_object) and named.resource == "namespaces":
            return [named.name if is_exact(named.name) else UNKNOWN]
        if call.program in operands.PROGRAMS and (made := _namespace_made(arguments)):
            return [made]
        if _may_span_namespaces(call, arguments) or _provider_contexts(call, arguments):
            return [UNKNOWN]
        if given := arguments.last("--namespace"):
            return [given]
        name, *others = self.contexts(call, arguments)
        # A manifest names its own namespace, unless the option above ties it to one.
        if others or arguments.last("--filename", "--kustomize") or any(variable(call, "HELM_NAMESPACE")):
            return [UNKNOWN]
        context = self._entry("context", name, call, arguments)
        return [UNKNOWN if context is None else str(context.get("namespace") or "default")]

    def as_organisation_names(
        self, contexts: Sequence[str], call: Call, arguments: Arguments, names: Sequence[ServerName]
    ) -> list[str]:
        """The contexts by the names that an organisation has given to their servers, as on the wire."""
        from ...policy.network.host_set import is_listed
        from ...policy.network.hosts import parse_target

        found: list[str] = []
        for context in contexts:
            cluster = (self._entry("context", context, call, arguments) or {}).get("cluster")
            url = (self._entry("cluster", cluster, call, arguments) or {}).get("server")
            try:
                server = parse_target(str(url or ""))
            except SbxError:
                found.append(context)
                continue
            given = [one.name for one in names if is_listed((one.host,), server)]
            found += given or [context, *(UNKNOWN for one in names if one.name == context)]
        return found

    def _entry(self, kind: str, name: object, call: Call, arguments: Arguments) -> dict[str, Any] | None:
        """The settings of a context or a cluster."""
        for entry in (entry for one in self._kubeconfigs(call, arguments) for entry in one.get(f"{kind}s") or ()):
            if isinstance(entry, dict) and entry.get("name") == name and isinstance(entry.get(kind), dict):
                return dict(entry[kind])
        return None

    def _kubeconfigs(self, call: Call, arguments: Arguments) -> list[dict[str, Any]]:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        lists = [given] if (given := arguments.last("--kubeconfig")) else variable(call, "KUBECONFIG")
        if self._switched or len(lists) > 1 or not is_known(lists[0]):
            return []
        names = (lists[0] or f"{call.scope.texts('HOME')[0]}/.kube/config").split(os.pathsep)
        texts = [text for name in names if (text := call.read(name)) != UNSEEN]
        try:
            self._parsed |= {text: YAML(typ="safe").load(text) for text in texts if text not in self._parsed}
        except YAMLError:
            return []
        loaded = [self._parsed[text] for text in texts]
        return loaded if all(isinstance(one, dict) for one in loaded) else []


def may_hide_option(call: Call, arguments: Arguments) -> bool:
    """Whether an unknown word after a resource's name may be an option that names another context."""
    spare = arguments.words[3 : len(arguments.words) - arguments.after_dashes] if call.program in CLIENTS else []
    return any(map(is_fully_unknown, spare))


def _namespace_made(arguments: Arguments) -> str:
    match arguments.words:
        case ["create", "ns" | "namespace", name]:
            return name
    return ""


def _may_span_namespaces(call: Call, arguments: Arguments) -> bool:
    if arguments.last("--all-namespaces", "--raw"):
        return True
    if arguments.kube_object:
        # With a manifest, --namespace is taken at its word, and the wire stops an object that lies in no namespace.
        is_unknown = arguments.kube_object.resource == operands.ANY and not arguments.last("--filename", "--kustomize")
        return is_unknown or arguments.kube_object.resource in resources.CLUSTER_WIDE
    words = arguments.words[: len(arguments.words) - arguments.after_dashes]
    if call.program not in operands.PROGRAMS:
        return any(fits("ns|namespace*", word.lower()) for word in words[1:])
    typed = (one for word in words[1:2] for one in word.partition("/")[0].split(","))
    is_cluster_wide = any(resources.full_name(one) in resources.CLUSTER_WIDE for one in typed)
    return is_cluster_wide or any(word in _CLUSTER_COMMANDS for word in words[:1])


def _provider_contexts(call: Call, arguments: Arguments) -> list[str]:
    """Terraform's providers take their cluster from the configuration. Empty if that has none of them."""
    if call.program not in TERRAFORMS:
        return []
    from .terraform_files import read_configuration

    configuration = read_configuration(call, arguments)
    if configuration is None or not configuration.uses("kubernetes"):
        return []
    blocks = configuration.providers("kubernetes")
    return [name for settings in blocks or [{}] for name in settings.get("config_context") or [UNKNOWN]]
