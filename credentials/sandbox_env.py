"""The variables that send a sandbox's programs through the daemon, and the files that hold its placeholders."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence

from ..store import files
from ..store.sandboxes import Sandbox
from ..store.variable_names import CA_VARIABLES
from . import index as secrets
from . import services
from .bindings import by_kind, credentials
from .kind import SandboxFile
from .model import Credential
from .registry import KINDS, kind_of


def sandbox_variables(sandbox: Sandbox, address: str, ca_bundle: str, *, own_loopback: bool) -> dict[str, str]:
    """All that a sandbox is handed: proxy, CA and placeholders. `address` and `ca_bundle` are as it sees them."""
    common = proxy_variables(sandbox, address, own_loopback=own_loopback) | dict.fromkeys(CA_VARIABLES, ca_bundle)
    return common | _placeholder_variables(credentials(secrets.load(), sandbox.name), common)


def sandbox_files(sandbox: Sandbox, variables: Mapping[str, str]) -> list[SandboxFile]:
    """`variables` are the sandbox's own, from `sandbox_variables`."""
    grouped = by_kind(credentials(secrets.load(), sandbox.name))
    return [file for kind, of_kind in grouped.items() for file in kind.sandbox_files(of_kind, variables)]


def loopback_ports(sandbox: Sandbox) -> list[int]:
    return [
        port for one in credentials(secrets.load(), sandbox.name) for port in kind_of(one.secret).loopback_ports(one)
    ]


def file_variables(handed: Sequence[SandboxFile], folder: str) -> dict[str, str]:
    """The variables that name a sandbox's files, which it sees in `folder`."""
    return {file.variable: os.path.join(folder, file.name) for file in handed}


def write_files(sandbox: Sandbox, handed: Sequence[SandboxFile]) -> str:
    """Write the files of a sandbox that `sbx run` does not start. Gives their folder."""
    folder = secrets.handed_folder(sandbox.name)
    for file in handed:
        # A container's user may be another, and the folders above keep this machine's other users out.
        files.write_atomic(os.path.join(folder, file.name), file.text, 0o644)
    return folder


def proxy_variables(sandbox: Sandbox, address: str, *, own_loopback: bool) -> dict[str, str]:
    """The proxy settings. `address` is the forward listener as the sandbox sees it.

    A sandbox that has its `own_loopback` reaches that without the proxy.
    """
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


def _placeholder_variables(sandbox_credentials: list[Credential], common: Mapping[str, str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    # A custom secret may set the variable of any service, and must then win.
    for kind, of_kind in sorted(by_kind(sandbox_credentials).items(), key=lambda pair: KINDS.index(pair[0])):
        variables |= kind.sandbox_env(of_kind, common)
    git_settings = [setting for credential in sandbox_credentials for setting in _git_settings(credential)]
    if git_settings:
        variables["GIT_CONFIG_COUNT"] = str(len(git_settings))
        for number, (key, value) in enumerate(git_settings):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _git_settings(credential: Credential) -> list[tuple[str, str]]:
    """Git reads no token variable, so it gets a credential helper that gives the placeholder."""
    secret = credential.secret
    if secret.type != "service" or not (service := services.get(secret.name)).git_user:
        return []
    answer = shlex.join(["printf", r"%s\n", f"username={service.git_user}", f"password={secret.placeholder}"])
    # The empty value drops the user's own helpers, which would save the placeholder over their real token.
    helpers = ("", f'!f() {{ test "$1" != get || {answer}; }}; f')
    hosts = (*service.git_hosts, *secret.hosts)
    return [(f"credential.https://{host}.helper", helper) for host in hosts for helper in helpers]
