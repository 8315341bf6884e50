"""Signing commits inside as the user does outside, or saying why that cannot be done."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...system import real_paths
from ..ssh.wire import BASE64
from .program import Setting
from .settings import HostSettings

_SWITCHES = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign")
_PUBLIC_KEY = re.compile(rf"\s*((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+({BASE64})(?!\S)")


class Signing(NamedTuple):
    """The sandbox's settings for signing, and a notice if the user's commits are signed and its own will not be."""

    settings: list[Setting]
    notice: str = ""


def signing(host: HostSettings, folder: str, agent_keys: Sequence[bytes] | None) -> Signing:
    """`agent_keys` are those of the ssh agent, or None if the sandbox has none."""
    wanted = [key for key in _SWITCHES if host.is_on(key)]
    if host.in_force.get("gpg.format") != "ssh":
        return _unsigned(wanted, "only an ssh key can sign in a sandbox, and yours is for OpenPGP or X.509")
    if agent_keys is None:
        return _unsigned(wanted, "the sandbox has no key; to sign with your ssh agent, add --ssh-agent")
    named = host.in_force.get("user.signingkey", "")
    command = dict(host.of_user).get("gpg.ssh.defaultkeycommand", "")
    if command and not named:
        choice = ("gpg.ssh.defaultKeyCommand", command)
    elif (key := _public_key(named, folder)) is None:
        return _unsigned(wanted, "user.signingKey is not a public key, nor a file that has one or a .pub beside it")
    elif base64.b64decode(key[2]) not in agent_keys:
        return _unsigned(wanted, "your ssh agent does not hold the key of user.signingKey; add it with ssh-add")
    else:
        choice = ("user.signingKey", f"key::{key[1]} {key[2]}")
    # A program such as a password manager's is not in the sandbox, and ssh-keygen does the same through the agent.
    settings = [("gpg.format", "ssh"), ("gpg.ssh.program", "ssh-keygen"), choice]
    return Signing([*settings, *((key, host.in_force[key]) for key in wanted)])


def is_set_by_repository(host: HostSettings) -> bool:
    """Whether the repository's config would overrule the sandbox's global one."""
    return any(key in (*_SWITCHES, "user.signingkey") or key.startswith("gpg.") for key, _ in host.of_repository)


def _unsigned(wanted: Sequence[str], cause: str) -> Signing:
    """With signing left on, git would refuse to commit at all."""
    what = "commits" if "commit.gpgsign" in wanted else "tags and pushes"
    notice = f"git signs your {what}, but will not sign those made here: {cause}" if wanted else ""
    return Signing([(key, "false") for key in wanted], notice)


def _public_key(named: str, folder: str) -> re.Match[str] | None:
    """The setting is a key or a file's name. Of a file, nothing but a public key is ever passed on."""
    if literal := _PUBLIC_KEY.match(named.removeprefix("key::")):
        return literal
    path = os.path.join(folder, os.path.expanduser(named))
    contents = (real_paths.read(os.path.realpath(one)) or b"" for one in (path, f"{path}.pub"))
    return next(filter(None, (_PUBLIC_KEY.match(one.decode("utf-8-sig", "replace")) for one in contents)), None)
