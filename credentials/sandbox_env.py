"""The environment variables that send a sandbox's programs through the daemon."""

from __future__ import annotations

import shlex

from ..store.sandboxes import Sandbox
from ..store.variable_names import CA_VARIABLES
from . import index as secrets
from . import services
from .aws.keys import PLACEHOLDER_SECRET_KEY
from .bindings import Credential, credentials

# Emptied, as the shell may hold a real token under either name, and a time at which SDKs would give up on the keys.
_AWS_SESSION_VARIABLES = ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CREDENTIAL_EXPIRATION")


def sandbox_variables(sandbox: Sandbox, address: str, ca_bundle: str, *, own_loopback: bool) -> dict[str, str]:
    """All that a sandbox is handed: proxy, CA and placeholders. `address` and `ca_bundle` are as it sees them."""
    return {
        **proxy_variables(sandbox, address, own_loopback=own_loopback),
        **dict.fromkeys(CA_VARIABLES, ca_bundle),
        **_placeholder_variables(credentials(secrets.load(), sandbox.name)),
    }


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
        # Left to itself git first tries with no credentials, and from loopback would be taken for `default`.
        "GIT_HTTP_PROXY_AUTHMETHOD": "basic",
        "SANDBOX_NAME": sandbox.name,
    }


def _placeholder_variables(held: list[Credential]) -> dict[str, str]:
    variables = {name: one.secret.placeholder for one in held for name in one.variables}
    if any(one.secret.is_aws for one in held):
        variables |= {"AWS_SECRET_ACCESS_KEY": PLACEHOLDER_SECRET_KEY, **dict.fromkeys(_AWS_SESSION_VARIABLES, "")}
    if git_settings := [setting for one in held for setting in _git_settings(one)]:
        variables["GIT_CONFIG_COUNT"] = str(len(git_settings))
        for number, (key, value) in enumerate(git_settings):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _git_settings(held: Credential) -> list[tuple[str, str]]:
    """Git reads no token variable, so it gets a credential helper that gives the placeholder."""
    secret = held.secret
    if secret.type != "service" or not (service := services.get(secret.name)).git_user:
        return []
    answer = shlex.join(["printf", r"%s\n", f"username={service.git_user}", f"password={secret.placeholder}"])
    # The empty value drops the user's own helpers, which would save the placeholder over their real token.
    helpers = ("", f'!f() {{ test "$1" != get || {answer}; }}; f')
    hosts = (*service.git_hosts, *secret.hosts)
    return [(f"credential.https://{host}.helper", helper) for host in hosts for helper in helpers]
