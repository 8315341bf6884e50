"""The list of credential kinds."""

from __future__ import annotations

from .aws.kind import AwsKind
from .cloud_token_kind import CloudTokenKind
from .header_kind import HeaderKind
from .kind import CredentialKind
from .kubernetes.kind import KubernetesKind
from .model import Secret
from .postgres.kind import PostgresKind

# A secret is of the first kind that handles it. `HeaderKind` handles every secret, so it stays last.
KINDS: list[CredentialKind] = [
    AwsKind(),
    KubernetesKind(),
    PostgresKind(),
    CloudTokenKind(),
    HeaderKind(),
]


def kind_of(secret: Secret) -> CredentialKind:
    return next(kind for kind in KINDS if kind.handles(secret))
