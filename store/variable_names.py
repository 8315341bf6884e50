"""The names of the environment variables that the product sets, and of those that a secret may take."""

from __future__ import annotations

import re

from ..policy.errors import SbxError
from ..policy.text import printable

# The variables by which common clients are told which roots to trust.
CA_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, Python, Go, Ruby, httpx and uv
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "DENO_CERT",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "HTTPLIB2_CA_CERTS",  # Google's discovery-based Python client
)

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
# A placeholder in one of these would break the sandbox, or the shell that evaluates `sbx env`.
_RESERVED = re.compile(
    r"(HTTPS?|ALL|NO|NODE_USE_ENV)_PROXY|SANDBOX_NAME|SBX_HOME|GIT_CONFIG\w*|PATH|HOME|SHELL|IFS|ENV|BASH_ENV|PS[0-4]"
    r"|PROMPT_COMMAND|(LD|DYLD)_(PRELOAD|AUDIT|LIBRARY_PATH|INSERT_LIBRARIES)|" + "|".join(CA_VARIABLES),
    re.IGNORECASE,
)


def check_variable(text: str) -> str:
    """The name of a variable that is to hold a placeholder."""
    name = text.strip().removeprefix("$")
    if not _NAME.fullmatch(name):
        # What follows an equals sign may be the secret.
        shown = printable(re.sub(r"(?s)=.*", "=…", name), 80)
        raise SbxError(f'"{shown}" is not a variable\'s name', "use letters, digits and underscores, as in API_KEY")
    if _RESERVED.fullmatch(name):
        raise SbxError(f"the variable {name} has another use, so it cannot hold a placeholder")
    return name
