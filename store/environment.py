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
