"""The environment variables that send a sandbox's programs through the daemon."""

from __future__ import annotations

from .sandboxes import Sandbox


def proxy_variables(sandbox: Sandbox, address: str, *, own_loopback: bool) -> dict[str, str]:
    """`address` is the forward listener as the sandbox sees it. A sandbox with its `own_loopback` keeps that direct."""
    login = f"{sandbox.name}:{sandbox.token}@" if sandbox.token else ""
    direct = "localhost,127.0.0.1,::1" if own_loopback else ""
    variables = {
        "HTTP_PROXY": f"http://{login}{address}",
        "HTTPS_PROXY": f"http://{login}{address}",
        "NO_PROXY": direct,
    }
    return {
        **variables,
        **{name.lower(): value for name, value in variables.items()},
        "NODE_USE_ENV_PROXY": "1",
        "SANDBOX_NAME": sandbox.name,
    }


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
)


def sandbox_variables(sandbox: Sandbox, address: str, ca_bundle: str, *, own_loopback: bool) -> dict[str, str]:
    """All that a sandbox is handed: proxy, CA and placeholders. `address` and `ca_bundle` are as it sees them."""
    return {**proxy_variables(sandbox, address, own_loopback=own_loopback), **dict.fromkeys(CA_VARIABLES, ca_bundle)}
