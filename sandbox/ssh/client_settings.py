"""What the user's ssh knows of a host, such as the real name behind an alias, and the keys of the servers it trusts."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...policy.errors import SbxError
from ...system import real_paths
from .known_hosts import SSH_PORT, KnownHosts

USER_CONFIG = "~/.ssh/config"

_HOST_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_TIMEOUT_SECONDS = 5
_MAX_KNOWN_HOSTS_BYTES = 16 << 20
_USER_FILES = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2")
_SYSTEM_FILES = ("/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2")
# A value that can be written into a config file in quotes, and holds no token for ssh to expand.
_PLAIN = re.compile(r"[^\0-\x1f\"\\%$]+")


class SshHost(NamedTuple):
    """The settings for the host that the user calls `alias`. None of them names a program."""

    alias: str
    name: str
    port: int = SSH_PORT
    user: str = ""
    identity_files: tuple[str, ...] = ()
    known_hosts_files: tuple[str, ...] = ()

    def config_text(self, is_seen: Callable[[str], bool]) -> str:
        """A block for ssh_config. A key is named only if the user has let the sandbox see it."""
        settings = [("HostName", self.name), ("Port", str(self.port)), ("User", self.user)]
        settings += (("IdentityFile", path) for path in self.identity_files if is_seen(os.path.realpath(path)))
        lines = (f'  {name} "{value}"\n' for name, value in settings if _PLAIN.fullmatch(value))
        return f"Host {self.alias}\n{''.join(lines)}"


def settings_for(ssh: str | None, alias: str) -> SshHost | None:
    """Ask the user's ssh, which connects to nothing for this. None if the user has no ssh config."""
    config = os.path.expanduser(USER_CONFIG)
    if ssh is None or not os.path.isfile(config) or not _HOST_NAME.fullmatch(alias):
        return None
    command = [ssh, "-G", "-F", config, "-o", "CanonicalizeHostname=no", "--", alias]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise SbxError("ssh did not answer in time") from None
    if done.returncode:
        raise SbxError(f"`ssh -G {alias}` fails")
    lines = [line.partition(" ")[::2] for line in os.fsdecode(done.stdout).splitlines()]
    values = dict(lines)
    keys = tuple(os.path.expanduser(value) for name, value in lines if name == "identityfile")
    # Without such a setting, ssh looks in the home folder of the password database, which need not be HOME.
    files = tuple(path for path in values.get("userknownhostsfile", "").split() if not _is_default(path))
    return SshHost(alias, values["hostname"], int(values["port"]), values.get("user", ""), keys, files)


def known_hosts(hosts: Iterable[SshHost], is_denied: Callable[[str], object]) -> KnownHosts:
    """The entries of the usual files, and of those that the user's config names for these hosts."""
    named = (path for host in hosts for path in host.known_hosts_files)
    paths = dict.fromkeys(map(os.path.expanduser, (*_USER_FILES, *named, *_SYSTEM_FILES)))
    allowed = (os.path.realpath(path) for path in paths if not is_denied(path))
    contents = (real_paths.read(path, _MAX_KNOWN_HOSTS_BYTES) for path in allowed if not is_denied(path))
    return KnownHosts(content.decode("utf-8-sig", "replace") for content in contents if content)


def _is_default(path: str) -> bool:
    return path.endswith(tuple(name.removeprefix("~") for name in _USER_FILES))
