"""What is stored in clear about a context: where its API server is, and how that is verified."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.network.hosts import Target, as_address, is_localhost, parse_target, split_url
from ...store import files
from ..model import Secret
from .kubeconfig import Context, Entry

SERVICE = "kubernetes"
PLACEHOLDER_START = "sbx-kube-"


class Cluster(NamedTuple):
    """The `details` of a stored context. An empty field is not stored."""

    # The API server's `host:port`, and the path under which a gateway serves it.
    address: str
    base_path: str = ""
    # The only CAs that the server is verified by, in PEM. If empty, the machine's roots are.
    authorities: str = ""
    # The name in the server's certificate, if that is not its host's.
    server_name: str = ""
    namespace: str = ""
    # Not empty if this was the kubeconfig's current context.
    current: str = ""
    # The Impersonate headers of a user that acts as another, as JSON.
    impersonation: str = ""
    # Not empty if the login is read from a file or a plugin, and so can change.
    renewed: str = ""

    @classmethod
    def of(cls, secret: Secret) -> Cluster:
        return cls(*map(secret.detail, cls._fields))

    @property
    def target(self) -> Target:
        return parse_target(self.address)

    @property
    def is_on_loopback(self) -> bool:
        address = as_address(self.target.host)
        return address.is_loopback if address else is_localhost(self.target.host)

    def secret(self, context: str) -> Secret:
        """The placeholder depends on the context's name alone, so that running sandboxes outlast a new login."""
        placeholder = PLACEHOLDER_START + hashlib.sha256(context.encode()).hexdigest()[:16]
        details = tuple((name, value) for name, value in self._asdict().items() if value)
        return Secret(
            "service", SERVICE, hosts=(self.address,), placeholder=placeholder, label=context, details=details
        )


def current_context(secrets: Sequence[Secret]) -> str:
    """Of the stored contexts, the one that was last stored as its kubeconfig's current one, or else the first."""
    contexts = [secret for secret in secrets if secret.is_for_service(SERVICE)]
    were_current = sorted((one for one in contexts if one.detail("current")), key=lambda one: -one.updated_at)
    return next((one.label for one in (*were_current, *contexts)), "")


def server_target(url: str) -> Target:
    """k3d writes 0.0.0.0 for a server on this machine."""
    target = parse_target(url if "://" in url else f"https://{url}")
    return Target({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(target.host, target.host), target.port)


def cluster_of(context: Context) -> Cluster:
    """Raises if the server could not be verified, since its login must go to nobody else."""
    entry, server = context.cluster, context.cluster.text("server")
    url = split_url(server if "://" in server else f"https://{server}")
    if not server or url is None or url.scheme != "https":
        raise SbxError(f'the server of "{context.name}" is not an https URL', "use the context of the cluster itself")
    if entry.text("insecure-skip-tls-verify").lower() in ("true", "yes", "on"):
        remedy = "give it its CA: kubectl config set-cluster NAME --certificate-authority FILE"
        raise SbxError(f'the cluster of "{context.name}" has insecure-skip-tls-verify, and sbx always verifies', remedy)
    target, written = server_target(server), parse_target(f"https://{url.authority}")
    return Cluster(
        address=str(target),
        base_path=url.rest.rstrip("/"),
        authorities=_authorities(entry, context.name),
        server_name=entry.text("tls-server-name") or (written.host if written != target else ""),
        namespace=context.namespace,
        impersonation=_impersonation(context.user),
    )


def _authorities(cluster: Entry, context: str) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding
    from cryptography.x509 import load_pem_x509_certificates

    file = cluster.path("certificate-authority")
    if not (text := cluster.data("certificate-authority") or (file and files.read_text(file))):
        return ""
    try:
        # Only the certificates are kept, should the file hold a key too.
        return "".join(one.public_bytes(Encoding.PEM).decode() for one in load_pem_x509_certificates(text.encode()))
    except ValueError:
        raise SbxError(f'the certificate authority of "{context}" is not a certificate in PEM') from None


def _impersonation(user: Entry) -> str:
    extra = user.entry("as-user-extra")
    headers = {
        "impersonate-user": [user.text("as")],
        "impersonate-uid": [user.text("as-uid")],
        "impersonate-group": user.texts("as-groups"),
        **{f"impersonate-extra-{_escaped(str(key))}": extra.texts(key) for key in extra.settings},
    }
    given = {name: values for name, values in headers.items() if any(values)}
    if not all(value.isprintable() for values in given.values() for value in values):
        raise SbxError("the user that the context acts as has a line break in its name or groups")
    return json.dumps(given) if given else ""


def _escaped(key: str) -> str:
    from urllib.parse import quote

    return quote(key, safe="").lower()
