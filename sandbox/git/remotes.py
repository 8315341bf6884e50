"""Having git use a host's stored token for a remote whose URL is for ssh.

The proxy can put a token only into HTTPS. So inside, git is told to reach such a remote by HTTPS. The repository's own
config stays as it is, and the host goes on using ssh.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...credentials import services
from ...credentials.model import Credential
from ...policy.network.host_set import HostSet
from ...policy.network.hosts import Target
from .program import Setting

# GitHub's and GitLab's ssh servers for networks that close port 22.
_FORGE_OF = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
# GitLab wants this name beside an OAuth token. With other tokens, it and most forges take any.
_TOKEN_USER = "oauth2"
_LOGIN, _HOST = r"(?:\w[\w.-]*@)?", r"(?P<host>\w[\w.-]*)"
_SSH_URLS = (
    re.compile(rf"(?:ssh|git\+ssh)://{_LOGIN}{_HOST}(?::\d+)?/", re.ASCII),
    re.compile(rf"{_LOGIN}{_HOST}:(?!:|//)/?", re.ASCII),
)
_HTTPS_URL = re.compile(rf"https://{_HOST}/", re.ASCII)
_URL_KEY = re.compile(r"(remote|submodule)\..+\.(url|pushurl)")


class SshRemote(NamedTuple):
    """The `start` of a remote's URL, up to its path, and the host or alias in it."""

    start: str
    host: str


def remote_urls(settings: Iterable[Setting]) -> list[str]:
    return [value for key, value in settings if _URL_KEY.fullmatch(key)]


def ssh_remotes(urls: Iterable[str]) -> list[SshRemote]:
    matches = (pattern.match(url) for url in urls for pattern in _SSH_URLS)
    return list(dict.fromkeys(SshRemote(found[0], found["host"]) for found in matches if found))


def token_settings(
    credentials: Sequence[Credential], urls: Sequence[str], real_names: dict[str, str], *, leave_ssh: bool
) -> list[Setting]:
    """The settings by which these remotes use the stored tokens. `real_names` are those behind ssh's aliases.

    A forge's own secret serves every URL of that forge. A custom secret serves a host that one of the `urls` names.
    """
    forges = [host for credential in credentials for host in _git_hosts(credential)]
    remotes = [SshRemote(start, host) for host in forges for start in (f"git@{host}:", f"ssh://git@{host}/")]
    remotes = [] if leave_ssh else list(dict.fromkeys([*remotes, *ssh_remotes(urls)]))
    servers = {remote: _server_of(real_names.get(remote.host, remote.host)) for remote in remotes}
    named = [*servers.values(), *(found["host"].lower() for found in map(_HTTPS_URL.match, urls) if found)]
    custom = {host: token for host in named if host not in forges and (token := _custom_token(credentials, host))}
    settings = [setting for host, token in custom.items() for setting in _helper(host, token)]
    for remote, host in servers.items():
        if host in forges or host in custom:
            settings.append((f"url.https://{host}/.insteadOf", remote.start))
    return settings


def _server_of(name: str) -> str:
    return _FORGE_OF.get(name.lower(), name.lower())


def _git_hosts(credential: Credential) -> list[str]:
    """The hosts for which the sandbox's variables already give git a credential helper."""
    secret = credential.secret
    if secret.type != "service" or not (service := services.get(secret.name)).git_user:
        return []
    return [host for host in (*service.git_hosts, *secret.hosts) if re.fullmatch(_HOST, host)]


def _custom_token(credentials: Sequence[Credential], host: str) -> str | None:
    """The placeholder of the custom secret that the proxy would put into this host's Authorization header."""
    for credential in reversed(credentials):
        fits_header = not credential.headers or "authorization" in map(str.lower, credential.headers)
        if credential.secret.type == "custom" and fits_header and Target(host, 443) in HostSet(credential.hosts):
            return credential.secret.placeholder
    return None


def _helper(host: str, placeholder: str) -> Iterator[Setting]:
    answer = shlex.join(["printf", r"%s\n", f"username={_TOKEN_USER}", f"password={placeholder}"])
    # The empty value drops the system's helpers, which could save the placeholder.
    for helper in ("", f'!f() {{ test "$1" != get || {answer}; }}; f'):
        yield f"credential.https://{host}.helper", helper
