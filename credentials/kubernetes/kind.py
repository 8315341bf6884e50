"""A Kubernetes context as a kind of credential."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...apis.kubernetes.paths import BASE_PATH
from ...apis.request import ApiRequest
from ...policy.api_targets import Facts
from ...policy.errors import SbxError
from ...policy.network.http_rules import path_interpretations
from ..exec_credential import Login
from ..kind import CredentialKind, Injection, OriginTls, ParsedValue, SandboxFile
from ..model import Credential, Secret
from . import logins
from .clusters import PLACEHOLDER_START, SERVICE, Cluster, current_context

if TYPE_CHECKING:
    from ...apis.denials import Denial


class KubernetesKind(CredentialKind):
    """One context of a kubeconfig. The sandbox sends a placeholder token, and the proxy logs in as the context does."""

    guarded_as = "kubernetes"
    renews_when_rejected = True

    def handles(self, secret: Secret) -> bool:
        # A kit may declare a service of this name, whose secret is a plain token.
        return secret.is_for_service(SERVICE) and bool(secret.label)

    def is_renewed(self, secret: Secret) -> bool:
        return bool(secret.command or Cluster.of(secret).renewed)

    def resolve(self, secret: Secret, stored: str) -> str:
        return json.dumps(logins.resolve(stored, secret.updated_at or time.time()))

    def parse(self, secret: Secret, value: str) -> ParsedValue:
        login = Login(*json.loads(value))
        if login.token.startswith(PLACEHOLDER_START):
            raise SbxError("that is a sandbox's kubeconfig, which holds no login", "name your own with --kubeconfig")
        if not (login.token or login.certificate) or not login.token.isprintable() or " " in login.token:
            raise SbxError("the login is neither a token on one line nor a client certificate")
        expiries = [login.expires, _certificate_expiry(login) if login.certificate or login.key else None]
        expires = min(filter(None, expiries), default=None)
        if expires is not None and expires <= time.time():
            raise SbxError("the login has expired", "log in to the cluster again, then set the secret again")
        return ParsedValue((login.token,), expires)

    def sandbox_files(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> Sequence[SandboxFile]:
        return [SandboxFile(".kube/config", _kubeconfig([one.secret for one in credentials], variables), "KUBECONFIG")]

    def loopback_ports(self, credential: Credential) -> Sequence[int]:
        cluster = Cluster.of(credential.secret)
        return [cluster.target.port] if cluster.is_on_loopback else []

    def is_used_by(self, request: ApiRequest, credential: Credential) -> bool:
        sent = [value.split() for value in request.values("authorization")]
        has_placeholder = any(words[1:] == [credential.secret.placeholder] for words in sent)
        return has_placeholder and _serves(credential, request)

    def identity(self, request: ApiRequest, bound: Sequence[Credential]) -> Facts:
        """A request with a login of its own may be meant for any context of its server."""
        serving = [one for one in bound if _serves(one, request)]
        used = [one for one in serving if self.is_used_by(request, one)] or serving
        contexts = [("kube_context", one.secret.label) for one in used]
        return (*contexts, *((BASE_PATH, base) for one in used if (base := one.secret.detail("base_path"))))

    def origin_tls(self, credential: Credential) -> OriginTls:
        cluster = Cluster.of(credential.secret)
        return OriginTls(cluster.authorities, cluster.server_name)

    def apply(self, request: ApiRequest, values: Mapping[Credential, str]) -> Injection:
        if len(values) > 1:
            raise SbxError("the request carries the logins of several contexts")
        [(credential, value)] = values.items()
        login = Login(*json.loads(value))
        headers: dict[str, list[str]] = {}
        if impersonation := credential.secret.detail("impersonation"):
            # The context may be narrower than its login, so the sandbox does not get to choose whom it acts as.
            headers = {name: [] for name, _ in request.headers if name.startswith("impersonate-")}
            headers |= json.loads(impersonation)
        headers["authorization"] = [f"Bearer {login.token}"] if login.token else []
        tls = self.origin_tls(credential)._replace(certificate=login.certificate, key=login.key)
        return Injection(headers, {login.token: credential.secret.placeholder}, tls=tls)

    def denial(self, request: ApiRequest, error: SbxError) -> Denial:
        # Only the daemon needs this, and importing it would slow the start of every `sbx run`.
        from ...apis.kubernetes.family import status_denial

        return status_denial(
            f"sbx cannot log in for this request: {error}" + (error.remedy and f". Try: {error.remedy}")
        )


def _serves(credential: Credential, request: ApiRequest) -> bool:
    """A gateway serves several clusters on one host, and often takes one token for all of them."""
    if not (base := credential.secret.detail("base_path")):
        return True
    wanted = tuple(base.lower().split("/")[1:])
    stays_within = all(path[: len(wanted)] == wanted for path in path_interpretations(request.path))
    return stays_within and f"{request.path.partition('?')[0]}/".startswith(f"{base}/")


def _certificate_expiry(login: Login) -> float:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from cryptography.x509 import load_pem_x509_certificates

    try:
        leaf = load_pem_x509_certificates(login.certificate.encode())[0]
        key = load_pem_private_key(login.key.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SbxError("the client certificate or its key is missing, is not PEM, or needs a passphrase") from None
    if leaf.public_key() != key.public_key():
        raise SbxError("the client key does not belong to the client certificate")
    return leaf.not_valid_after_utc.timestamp()


def _kubeconfig(secrets: Sequence[Secret], variables: Mapping[str, str]) -> str:
    """JSON is YAML too. It names the proxy itself, as Go's clients ignore HTTPS_PROXY for a server on loopback."""
    clusters, users, contexts = [], [], []
    for secret in secrets:
        cluster, name = Cluster.of(secret), secret.label
        server = {
            "server": f"https://{cluster.address}{cluster.base_path}",
            "certificate-authority": variables["SSL_CERT_FILE"],
            "proxy-url": variables["HTTPS_PROXY"],
        }
        namespace = {"namespace": cluster.namespace} if cluster.namespace else {}
        clusters.append({"name": name, "cluster": server})
        users.append({"name": name, "user": {"token": secret.placeholder}})
        contexts.append({"name": name, "context": {"cluster": name, "user": name, **namespace}})
    top = {"apiVersion": "v1", "kind": "Config", "current-context": current_context(secrets)}
    return (
        json.dumps({**top, "clusters": clusters, "users": users, "contexts": contexts}, indent=2, ensure_ascii=False)
        + "\n"
    )
