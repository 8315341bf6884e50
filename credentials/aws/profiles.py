"""AWS profiles: the user's own, which the daemon reads on the host, and those that a sandbox gets in their place."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from ...apis.aws.key_ids import PROFILE_PLACEHOLDER
from ...policy.errors import SbxError
from ...store import paths
from ...system.file_paths import is_within
from ..kind import SandboxFile
from ..model import Secret
from .keys import PLACEHOLDER_SECRET_KEY

DEFAULT = "default"
_STORED = "sbx_profile"
_NAME = re.compile(r"[\w.+@/:=,-]{1,128}", re.ASCII)
_FILES = {
    "config_file": ("AWS_CONFIG_FILE", "~/.aws/config"),
    "credentials_file": ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
}


def check_name(name: str) -> str:
    """The name becomes a heading in the sandbox's files."""
    if not _NAME.fullmatch(name := name.strip()):
        raise SbxError("that profile name cannot be used", "use letters, digits and any of . _ - + @ / : = ,")
    return name


def placeholder(profile: str, account: str) -> str:
    """A key id that shows the account, so that the guard in a sandbox can test it without asking the daemon."""
    return f"{PROFILE_PLACEHOLDER}{account or 'UNKNOWN'}{hashlib.sha256(profile.encode()).hexdigest()[:12].upper()}"


def stored_text(profile: str) -> str:
    """What is stored in place of keys: the profile's name, and the user's files that define it."""
    places = {}
    for key, (variable, usual) in _FILES.items():
        named = os.path.abspath(os.path.expanduser(os.environ.get(variable) or usual))
        # The file that `sbx env` wrote is not the user's own.
        places[key] = os.path.expanduser(usual) if is_within(named, paths.state_path("env")) else named
    return json.dumps({_STORED: {"profile": profile, **places}})


def keys_of(stored: str) -> str:
    """A profile's keys as JSON, by whatever means it names: keys, a role, single sign-on or a program."""
    from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound

    profile = json.loads(stored)[_STORED]["profile"]
    try:
        session = _session(stored)
        # A profile with no keys must not get those of the machine, or of the container, that the daemon runs in.
        for source in ("iam-role", "container-role", "boto-config", "ec2-credentials-file"):
            session.get_component("credential_provider").remove(source)
        if session.get_scoped_config().get("mfa_serial"):
            raise SbxError(f'the profile "{profile}" asks for an MFA code', "pipe its keys in, or give --command")
        credentials = session.get_credentials()
        keys = credentials and credentials.get_frozen_credentials()
    except ProfileNotFound:
        raise SbxError(f'AWS\'s files have no profile "{profile}"', "pipe its keys in, or give --command") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        # The message may quote a program's output.
        remedy = f"see why with: aws sts get-caller-identity --profile {profile}"
        raise SbxError(f'the profile "{profile}" gave {type(error).__name__}', remedy) from None
    if not keys:
        raise SbxError(f'the profile "{profile}" has no keys', "pipe them in, or give --command")
    return json.dumps({"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "SessionToken": keys.token})


def region_of(profile: str) -> str:
    """The region in the user's own profile of this name, if there is one."""
    region = str(_settings(profile).get("region", ""))
    return region if re.fullmatch(r"[a-z0-9-]+", region) else ""


def has_own_endpoint(profile: str) -> bool:
    return bool({"endpoint_url", "services"} & {*_settings(profile)})


def _settings(profile: str) -> dict[str, Any]:
    from botocore.exceptions import BotoCoreError

    try:
        return dict(_session(stored_text(profile)).get_scoped_config())
    except BotoCoreError:
        return {}


def sandbox_files(secrets: Sequence[Secret]) -> list[SandboxFile]:
    """Keys that were stored with no name are the default profile, unless another has that name."""
    by_name = {secret.label or DEFAULT: secret for secret in sorted(secrets, key=lambda secret: secret.label)}
    keys, settings = "", ""
    for name, secret in by_name.items():
        keys += (
            f"[{name}]\naws_access_key_id = {secret.placeholder}\naws_secret_access_key = {PLACEHOLDER_SECRET_KEY}\n"
        )
        settings += f"[{name if name == DEFAULT else f'profile {name}'}]\n"
        settings += f"region = {region}\n" if (region := secret.detail("region")) else ""
    return [
        SandboxFile(".aws/credentials", keys, "AWS_SHARED_CREDENTIALS_FILE"),
        SandboxFile(".aws/config", settings, "AWS_CONFIG_FILE"),
    ]


def _session(stored: str) -> Any:
    from botocore.session import Session

    session = Session()
    for name, value in json.loads(stored)[_STORED].items():
        session.set_config_variable(name, value)
    return session
