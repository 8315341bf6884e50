"""The AWS profile, account and region that a command would act on, from its options, variables and files.

Each answer lists every possible value, with `UNKNOWN` for one that cannot be told.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...apis.aws import key_ids
from ...apis.aws.arns import ACCOUNT_PARAMETERS, DATA_PARAMETERS, Owner, owner_of
from ..shell.call import Call
from ..shell.values import UNKNOWN, UNSEEN, is_fully_unknown, is_known
from .findings import TERRAFORMS
from .grammar import Arguments
from .variables import variable

TAKE_PROFILE = ("aws", "cdk", "sam", "eksctl")
# These can take an account or a region from a project's own code or settings, which are not read.
_CHOOSE_ACCOUNT = ("cdk", "cdktf", "serverless", "sls", "sst", "pulumi", "aws-nuke")
_CHOOSE_REGION = (*_CHOOSE_ACCOUNT, "sam", "eksctl", "cloud-nuke")
# Whatever region is chosen, a call to one of these is signed for the region of its single endpoint.
_GLOBAL_SERVICES = {
    **dict.fromkeys(("iam", "route53", "cloudfront", "organizations", "account", "budgets"), "us-east-1"),
    **dict.fromkeys(("ce", "shield", "waf"), "us-east-1"),
    "networkmanager": "us-west-2",
}


class Login(NamedTuple):
    """How one client of a command chooses its keys and its region. A field is empty if the command leaves it open."""

    profile: str = ""
    region: str = ""
    # Set if the account is fixed whatever the keys are, as by a role to assume.
    account: str = ""


class AwsContext:
    """The reader of AWS's conditions for the commands of one text."""

    def __init__(self) -> None:
        self._settings_changed = False

    def note(self, call: Call, arguments: Arguments) -> None:
        """Remember a call that rewrites AWS's settings files, which are out of date from then on."""
        group, command = [*arguments.words, "", ""][:2]
        only_reads = command in ("get", "list", "list-profiles", "export-credentials")
        self._settings_changed |= call.program == "aws" and group in ("configure", "login") and not only_reads

    def profiles(self, call: Call, arguments: Arguments) -> list[str]:
        return [name for login in _logins(call, arguments) for name in self._profiles_of(call, login)]

    def accounts(self, call: Call, arguments: Arguments) -> list[str]:
        """That of the keys, and those of the resources that the arguments name."""
        if call.program in _CHOOSE_ACCOUNT or "--no-sign-request" in arguments.options:
            return [UNKNOWN]
        own = [account for login in _logins(call, arguments) for account in self._accounts_of(call, login)]
        return own + [owner.account for owner in _named_owners(call) if owner.account]

    def regions(self, call: Call, arguments: Arguments) -> list[str]:
        own = [region for login in _logins(call, arguments) for region in self._regions_of(call, login)]
        if call.program == "aws" and (fixed := _GLOBAL_SERVICES.get("".join(arguments.words[:1]))):
            own = [UNKNOWN if region.startswith(("cn-", "us-gov-", "eusc-")) else fixed for region in own]
        return own + [owner.region for owner in _named_owners(call) if owner.region]

    def _profiles_of(self, call: Call, login: Login) -> list[str]:
        # Keys in the environment override a profile that a variable names, and have no name of their own.
        if not login.profile and any(variable(call, "AWS_ACCESS_KEY_ID")):
            return [UNKNOWN]
        return [UNKNOWN if self._has_unnamed_keys(call, name) else name for name in _chosen_profiles(call, login)]

    def _has_unnamed_keys(self, call: Call, profile: str) -> bool:
        """A sandbox with several profiles has the keys that were stored with no name as its default one."""
        if profile != "default" or not any(variable(call, "AWS_SHARED_CREDENTIALS_FILE")):
            return False
        return self._settings(call, profile).get("aws_access_key_id") == key_ids.UNNAMED_PLACEHOLDER

    def _accounts_of(self, call: Call, login: Login) -> Iterator[str]:
        if login.account:
            yield login.account
            return
        keys = [""] if login.profile else variable(call, "AWS_ACCESS_KEY_ID")
        for key_id in filter(None, keys):
            yield from _accounts_of_key(call, key_id)
        if not login.profile:
            yield from map(_account_of_role, filter(None, variable(call, "AWS_ROLE_ARN")))
        # A wrapper such as aws-vault replaces the keys with those of the profile that it names.
        if not all(keys) or any(variable(call, "AWS_PROFILE")):
            for profile in _chosen_profiles(call, login):
                yield from list(_accounts_of_profile(call, self._settings(call, profile))) or [UNKNOWN]

    def _regions_of(self, call: Call, login: Login) -> Iterator[str]:
        if login.region or call.program in _CHOOSE_REGION:
            yield login.region or UNKNOWN
            return
        newer, older = variable(call, "AWS_REGION"), variable(call, "AWS_DEFAULT_REGION")
        # Version 1 of the AWS CLI reads only the older variable, so with both set either may count.
        yield from filter(None, (*newer, *older))
        if not all(older):
            for profile in _chosen_profiles(call, login):
                if (region := self._settings(call, profile).get("region")) or not all(newer):
                    yield region or UNKNOWN

    def _settings(self, call: Call, profile: str) -> dict[str, str]:
        """A profile's settings in both of AWS's files. Empty if either cannot be read."""
        if self._settings_changed or not is_known(profile):
            return {}
        headings = [f"profile {profile}", *(["default"] if profile == "default" else [])]
        config = _read_sections(call, "AWS_CONFIG_FILE", "config", headings)
        credentials = _read_sections(call, "AWS_SHARED_CREDENTIALS_FILE", "credentials", [profile])
        return {} if config is None or credentials is None else config | credentials


def _logins(call: Call, arguments: Arguments) -> list[Login]:
    if call.program in TERRAFORMS:
        return list(_terraform_logins(call, arguments))
    if call.program not in TAKE_PROFILE:
        return [Login()]
    if _may_hide_option(call, arguments):
        return [Login(UNKNOWN, UNKNOWN)]
    profile = arguments.last("--profile", *(["-p"] if call.program == "eksctl" else [])) or ""
    # SAM can take a profile from samconfig.toml.
    account = UNKNOWN if call.program == "sam" and not profile else ""
    return [Login(profile, arguments.last("--region") or "", account)]


def _may_hide_option(call: Call, arguments: Arguments) -> bool:
    """Whether an unknown word stands where it could only be an option. The commands of `aws s3` take operands."""
    service, command = [*arguments.words, "", ""][:2]
    operands = (2 if command in ("cp", "mv", "sync") else 1) if service == "s3" else 0
    is_spare = call.program == "aws" and any(map(is_fully_unknown, arguments.words[2 + operands :]))
    return is_spare or not all(map(is_known, arguments.options))


def _terraform_logins(call: Call, arguments: Arguments) -> Iterator[Login]:
    """One for each configuration of the AWS provider, and one for a state that is kept in S3."""
    from .terraform_files import read_configuration

    if (configuration := read_configuration(call, arguments)) is None:
        yield Login(region=UNKNOWN, account=UNKNOWN)
        return
    providers = configuration.providers("aws")
    resources = [block.settings for block in configuration.blocks if block.head[:1] == ("resource",)]
    uses_default = any("provider" not in settings for settings in resources)
    if not providers or (uses_default and all("alias" in settings for settings in providers)):
        providers.append({})
    # A resource may name a region of its own.
    others = [region for settings in resources for region in settings.get("region", ())]
    for settings in providers + ([configuration.backend_settings] if configuration.backend == "s3" else []):
        for profile in settings.get("profile", [""]):
            for region in dict.fromkeys([*settings.get("region", [""]), *others]):
                yield from (Login(profile, region, account) for account in _provider_accounts(settings))


def _provider_accounts(settings: dict[str, list[str]]) -> list[str]:
    """The provider refuses to work in an account that `allowed_account_ids` leaves out."""
    if (allowed := settings.get("allowed_account_ids")) and all(map(key_ids.is_account, allowed)):
        return allowed
    if roles := settings.get("role_arn"):
        return [_account_of_role(role) for role in roles]
    if keys := settings.get("access_key"):
        return [key_ids.encoded_account(key_id) or UNKNOWN for key_id in keys]
    has_own_files = any(name.startswith(("shared_credentials_file", "shared_config_file")) for name in settings)
    return [UNKNOWN if has_own_files else ""]


def _chosen_profiles(call: Call, login: Login) -> list[str]:
    if login.profile:
        return [login.profile]
    usual, older = variable(call, "AWS_PROFILE"), variable(call, "AWS_DEFAULT_PROFILE")
    return [*filter(None, (*usual, *older)), *(["default"] if "" in usual and "" in older else [])]


def _accounts_of_profile(call: Call, settings: dict[str, str]) -> Iterator[str]:
    """SDKs differ in which source of keys they prefer, so each that the profile has counts."""
    if role := settings.get("role_arn") or settings.get("login_session"):
        yield _account_of_role(role)
        return
    if account := settings.get("sso_account_id"):
        yield account if key_ids.is_account(account) else UNKNOWN
    if key_id := settings.get("aws_access_key_id"):
        yield from _accounts_of_key(call, key_id)
    if "credential_process" in settings:
        yield UNKNOWN


def _accounts_of_key(call: Call, key_id: str) -> list[str]:
    if key_id == key_ids.UNNAMED_PLACEHOLDER:
        return [account or UNKNOWN for account in variable(call, key_ids.UNNAMED_ACCOUNT_VARIABLE)]
    return [key_ids.placeholder_account(key_id) or key_ids.encoded_account(key_id) or UNKNOWN]


def _account_of_role(arn: str) -> str:
    return (owner_of(arn) or Owner()).account or UNKNOWN


def _named_owners(call: Call) -> Iterator[Owner]:
    """The owners of the resources that an `aws` command names."""
    option = ""
    for word in call.argv[1:] if call.program == "aws" else ():
        value = word
        if word.startswith("--"):
            name, _, value = word.partition("=")
            option = name.replace("-", "")
        if option in ACCOUNT_PARAMETERS and key_ids.is_account(value):
            yield Owner(value)
        elif option not in DATA_PARAMETERS and (owner := owner_of(value.removeprefix("s3://"))):
            yield owner


def _read_sections(call: Call, path_variable: str, usual_name: str, headings: list[str]) -> dict[str, str] | None:
    """The settings under these headings in one of AWS's files. None if that cannot be read."""
    import configparser

    path, *others = variable(call, path_variable)
    home, *other_homes = call.scope.texts("HOME")
    path = path or f"~/.aws/{usual_name}"
    path = home + path[1:] if path.startswith("~/") else path
    if others or other_homes or not is_known(path):
        return None
    if (text := call.read(path)) == UNSEEN:
        return {}
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
    except configparser.Error:
        return None
    sections = [name for name in parser.sections() if " ".join(name.replace('"', "").split()) in headings]
    return {key: value for name in sections for key, value in parser.items(name)} if is_known(text) else None
