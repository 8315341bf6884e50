"""The short-lived access tokens of Google Cloud and Azure, as their command lines print them."""

from __future__ import annotations

import json

from ..policy.errors import SbxError
from . import services
from .exec_credential import unix_time
from .header_kind import HeaderKind
from .model import Secret


class CloudTokenKind(HeaderKind):
    """A bearer token, alone or in the JSON that also says when it expires."""

    renews_when_rejected = True

    def handles(self, secret: Secret) -> bool:
        return secret.type == "service" and bool(services.get(secret.name).command)

    def token_in(self, value: str) -> tuple[str, float | None]:
        if not value.startswith("{"):
            return value, None
        try:
            document = json.loads(value)
            if from_gcloud := document.get("credential"):
                return from_gcloud["access_token"].strip(), unix_time(from_gcloud.get("token_expiry"), "the token")
            # Only this field of az has the time with its zone.
            expires = document.get("expires_on")
            return document["accessToken"].strip(), None if expires is None else float(expires)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise SbxError("the secret is JSON, but not that of an access token from gcloud or az") from None
