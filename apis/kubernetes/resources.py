"""The names of Kubernetes resources, brought to one form. The guard imports this module, so it must stay cheap.

The *full name* of a built-in resource is its plural, as in `pods`. Any other has its group too, as in
`certificates.cert-manager.io`, or `*` in its place if a command leaves the group out.
"""

from __future__ import annotations

from ...policy.commands import fits

# For each group, its resources as `kubectl api-resources` lists them: the plural, then any short names.
_NAMESPACED = {
    "": """bindings configmaps,cm endpoints,ep events,ev limitranges,limits persistentvolumeclaims,pvc pods,po
        podtemplates replicationcontrollers,rc resourcequotas,quota secrets serviceaccounts,sa services,svc""",
    "apps": "controllerrevisions daemonsets,ds deployments,deploy replicasets,rs statefulsets,sts",
    "autoscaling": "horizontalpodautoscalers,hpa",
    "batch": "cronjobs,cj jobs",
    "coordination.k8s.io": "leases",
    "discovery.k8s.io": "endpointslices",
    "networking.k8s.io": "ingresses,ing networkpolicies,netpol",
    "policy": "poddisruptionbudgets,pdb",
    "rbac.authorization.k8s.io": "rolebindings roles",
    "resource.k8s.io": "resourceclaims resourceclaimtemplates",
    "storage.k8s.io": "csistoragecapacities",
}
_CLUSTER_WIDE = {
    "": "componentstatuses,cs namespaces,ns nodes,no persistentvolumes,pv",
    "admissionregistration.k8s.io": """mutatingadmissionpolicies mutatingadmissionpolicybindings
        mutatingwebhookconfigurations validatingadmissionpolicies validatingadmissionpolicybindings
        validatingwebhookconfigurations""",
    "apiextensions.k8s.io": "customresourcedefinitions,crd,crds",
    "apiregistration.k8s.io": "apiservices",
    "certificates.k8s.io": "certificatesigningrequests,csr",
    "flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    "networking.k8s.io": "ingressclasses ipaddresses,ip servicecidrs",
    "node.k8s.io": "runtimeclasses",
    "rbac.authorization.k8s.io": "clusterrolebindings clusterroles",
    "resource.k8s.io": "deviceclasses resourceslices",
    "scheduling.k8s.io": "priorityclasses,pc",
    "storage.k8s.io": "csidrivers csinodes storageclasses,sc volumeattachments volumeattributesclasses,vac",
}
# The built-in resources that `kubectl get all` means.
ALL = (
    *("pods", "replicationcontrollers", "services", "daemonsets", "deployments", "replicasets", "statefulsets"),
    *("horizontalpodautoscalers", "cronjobs", "jobs"),
)


def _rows(table: dict[str, str]) -> list[tuple[str, list[str]]]:
    return [(group, entry.split(",")) for group, entries in table.items() for entry in entries.split()]


def _singular(plural: str) -> str:
    if plural.endswith("ies"):
        return plural[:-3] + "y"
    return plural[:-2] if plural.endswith(("sses", "tuses")) else plural[:-1]


_GROUPS = {names[0]: group for group, names in _rows(_NAMESPACED) + _rows(_CLUSTER_WIDE)}
_PLURALS = {
    name: names[0] for _, names in _rows(_NAMESPACED) + _rows(_CLUSTER_WIDE) for name in (*names, _singular(names[0]))
}
CLUSTER_WIDE = frozenset(names[0] for _, names in _rows(_CLUSTER_WIDE))


def is_built_in(full_name: str) -> bool:
    return full_name in _GROUPS


def name_in_group(plural: str, group: str) -> str:
    """The full name of a resource as a request's path gives it."""
    return plural if _GROUPS.get(plural) == group else f"{plural}.{group}"


def full_name(typed: str) -> str:
    """The full name for any way to write a resource: `po`, `Pod`, `deployments.v1.apps` or `certificate`."""
    name, dot, group = typed.lower().partition(".")
    version, _, rest = group.partition(".")
    if version[:1] == "v" and version[1:2].isdecimal():
        group = rest
    if name in _PLURALS and (not dot or _GROUPS[_PLURALS[name]].startswith(group)):
        return _PLURALS[name]
    return f"{_guessed_plural(name)}.{group or '*'}"


def pattern_for(typed: str) -> str:
    """A pattern for the full names of the resources that a rule's word means. The word may have `|`, `,` and `*`."""
    found: list[str] = []
    for choice in typed.lower().replace(",", "|").split("|"):
        if choice == "all":
            found += ALL
        elif "*" in choice:
            found += [choice, f"{choice}.*", *(plural for name, plural in _PLURALS.items() if fits(choice, name))]
        else:
            found.append(full_name(choice))
    return "|".join(dict.fromkeys(found))


def _guessed_plural(name: str) -> str:
    """Only the server knows a custom resource's plural, but nearly all follow the rules of English."""
    if name.endswith(("ss", "us", "x", "ch", "sh")):
        return name + "es"
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name if name.endswith("s") else name + "s"
