"""What a request's path means to a Kubernetes API server. The guard imports this module, for `kubectl get --raw`."""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import unquote

# The fact of a request's identity that holds the path under which a gateway, such as Rancher, serves the cluster.
BASE_PATH = "base_path"

# The paths outside the API that only describe the server.
_DESCRIPTIONS = ("version", "healthz", "livez", "readyz", "openapi", "metrics", "openid", ".well-known")
# Reading one of these hands out credentials. Each is a group and a resource.
_CREDENTIALS = {
    ("", "secrets"),
    *(("oauth.openshift.io", f"{kind}tokens") for kind in ("oauthaccess", "oauthauthorize", "useroauthaccess")),
    ("oauth.openshift.io", "oauthclients"),
}
# Any other subresource may open a session or hand out a token, as `exec` does.
_PLAIN_SUBRESOURCES = (
    *("", "status", "scale", "log", "ephemeralcontainers", "resize", "eviction", "binding", "finalize", "approval"),
)
# Creating one of these asks a question, and stores nothing.
_QUESTIONS = {
    *(("authentication.k8s.io", f"{kind}reviews") for kind in ("selfsubject", "token")),
    *(("authorization.k8s.io", f"{kind}subjectaccessreviews") for kind in ("", "self", "local")),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
}


class ResourcePath(NamedTuple):
    """The parts of a path. With no `resource`, it is one that describes the server or its API."""

    group: str = ""
    resource: str = ""
    subresource: str = ""
    # A namespace counts as lying in itself, as it does for the server.
    namespace: str = ""
    name: str = ""

    @property
    def hands_out_access(self) -> bool:
        """Whether even a GET or a dry run may give the caller credentials, or a way into a pod or a node."""
        return (self.group, self.resource) in _CREDENTIALS or self.subresource not in _PLAIN_SUBRESOURCES

    @property
    def is_question(self) -> bool:
        return (self.group, self.resource) in _QUESTIONS and not self.subresource


def read_path(target: str) -> ResourcePath | None:
    """None for a path that is not known, or that a proxy on the way might take for another."""
    steps = [unquote(step) for step in target.partition("?")[0].removeprefix("/").removesuffix("/").split("/")]
    if steps == [""]:
        return ResourcePath()
    if "#" in target or any(step in ("", ".", "..") or any(char in step for char in "/\\%;\0") for step in steps):
        return None
    if steps[0] == "api":
        return _resource_path("", steps[2:])
    if steps[0] == "apis":
        return _resource_path("".join(steps[1:2]), steps[3:])
    return ResourcePath() if steps[0] in _DESCRIPTIONS else None


def _resource_path(group: str, steps: list[str]) -> ResourcePath | None:
    """`steps` follow the API's version."""
    if steps[:1] == ["proxy"]:
        return None
    if steps[:1] == ["watch"]:
        steps = steps[1:]
    namespace = steps[1] if len(steps) > 1 and steps[0] == "namespaces" else ""
    if namespace and len(steps) > 2 and steps[2] not in ("status", "finalize"):
        steps = steps[2:]
    resource, name, subresource = [*steps, "", "", ""][:3]
    # Only in the core group is `namespaces/NAME` the namespace itself.
    if group and resource == "namespaces":
        namespace = ""
    return ResourcePath(group, resource, subresource, namespace, name)
