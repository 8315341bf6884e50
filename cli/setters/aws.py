"""`sbx secret set aws`, which can store several identities under their profile names."""

from __future__ import annotations

import click

from ...apis.aws.key_ids import encoded_account, is_account
from ...credentials import index as secrets
from ...credentials.aws import profiles
from ...credentials.aws.keys import parse_keys
from ...credentials.model import Secret
from ...policy.errors import SbxError
from ..output import note, say
from .common import SetOptions, Setter, finish, obtain, save

# botocore does not say when a profile's temporary keys expire, but those that it gives last at least 10 minutes more.
_PROFILE_SECONDS = 9 * 60.0


def _set(options: SetOptions, profile: str | None, account: str | None) -> None:
    label = "" if profile is None else profiles.check_name(profile)
    secret = secrets.service_secret("aws", hosts=options.hosts)._replace(label=label)
    secret = secret._replace(details=(("account", _typed_account(account)),) if account is not None else ())
    if label and options.gives_no_value():
        secret = secret._replace(details=(*secret.details, ("renewed", "true")), refresh=_PROFILE_SECONDS)
        options = options._replace(value=profiles.stored_text(label))
        if profiles.has_own_endpoint(label):
            note(f'the endpoint of the profile "{label}" is not passed on; give sandboxes AWS_ENDPOINT_URL', "warning")
    obtained = obtain(secret, options)
    secret = _tied_to_account(obtained.secret, obtained.resolved)
    save(secret, obtained.stored)
    if known := secret.detail("account"):
        say(f"It is tied to the account {known}.")
    elif label:
        note("its account is not known, so every rule on an account takes the stricter verdict; add --account ID")
    finish([secret], options)


def _typed_account(text: str) -> str:
    if not is_account(account := text.replace("-", "").replace(" ", "")):
        raise SbxError("that is not the ID of an AWS account", "write its 12 digits")
    return account


def _tied_to_account(secret: Secret, keys: str | None) -> Secret:
    account = secret.detail("account") or (encoded_account(parse_keys(keys).key_id) if keys else "")
    details = {**dict(secret.details), "account": account}
    if secret.label:
        details["region"] = profiles.region_of(secret.label)
        secret = secret._replace(placeholder=profiles.placeholder(secret.label, account))
    return secret._replace(details=tuple((name, value) for name, value in details.items() if value))


SETTER = Setter(
    [
        click.Option(["--profile"], metavar="NAME", help="aws: the profile's name. With no keys given, yours is used."),
        click.Option(["--account"], metavar="ID", help="aws: the account, for keys whose id does not show it."),
    ],
    _set,
)
