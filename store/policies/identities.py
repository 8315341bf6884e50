"""Reading a policy's `[[identities]]`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from ...policy.errors import SbxError
from ...policy.identities import OWN_CLUSTER, Identity, Issuer
from ...policy.model import DEFAULT_SANDBOX, Policy
from ..toml_reader import Table

SECTION = "identities"
# How the subjects of public CI services begin. The owner's name comes next.
_PUBLIC_KINDS = ("repo:", "project_path:", "repository_owner:", "job_workflow_ref:", "organization:")

# Gives back a valid name, and raises for any other. Its second argument says what the name is for.
NameCheck = Callable[[str, str], str]


def parse(table: Table, policy: Policy, check_name: NameCheck) -> tuple[Identity, ...]:
    if policy.source == "kit":
        raise table.error(SECTION, "a kit cannot have identities")
    if policy.scope != "all":
        remedy = 'move them to a policy with applies_to = "all", and give each its "sandbox" and "profile"'
        raise table.error(SECTION, "identities hold for the whole daemon, and this policy does not", remedy)
    return tuple(_identity(one, check_name) for one in table.tables(SECTION))


def is_https(url: str) -> bool:
    """Whether a URL is one that keys may come from. Whoever could alter them on the way could be any client."""
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme == "https" and bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    return False


def _identity(table: Table, check_name: NameCheck) -> Identity:
    table.only(
        "description",
        "issuer",
        "keys",
        "ca_file",
        "token_file",
        "audience",
        "subject",
        "sandbox",
        "profile",
        "trusts_ca",
    )
    identity = Identity(
        _issuer(table),
        _filled(table, "audience"),
        _subjects(table),
        _name(table, "sandbox", check_name),
        _name(table, "profile", check_name) if "profile" in table else None,
        table.flag("trusts_ca", False),
    )
    if identity.sandbox.lower() == DEFAULT_SANDBOX:
        raise table.error("sandbox", f'"{DEFAULT_SANDBOX}" is for clients with no token', "choose another name")
    return identity


def _issuer(table: Table) -> Issuer:
    name, keys = _filled(table, "issuer"), table.text("keys", "")
    if "/.well-known/" in name:
        remedy = f'write issuer = "{name.partition("/.well-known/")[0]}", exactly as the tokens\' "iss" has it'
        raise table.error("issuer", '"issuer" is the address of a document, not the issuer', remedy)
    if keys.endswith("/openid-configuration") or not keys.isprintable():
        raise table.error("keys", '"keys" is not the address of a key set', 'give the "jwks_uri" of the issuer')
    ca_file, token_file = _path(table, "ca_file"), _path(table, "token_file")
    # A discovery document could send the bearer token anywhere.
    if token_file and not is_https(keys):
        raise table.error("token_file", '"token_file" needs "keys" to be an https URL', "name the server that gets it")
    if ca_file and keys and not is_https(keys):
        raise table.error("ca_file", '"ca_file" is only for keys that come from an https URL', "remove it")
    if keys.lower() == OWN_CLUSTER:
        return Issuer(name, OWN_CLUSTER)
    if keys and not keys.startswith("/") and not is_https(keys):
        remedy = f'give an https URL with no login, an absolute path, or "{OWN_CLUSTER}"'
        raise table.error("keys", '"keys" does not say where the keys are', remedy)
    if not keys and not is_https(name):
        remedy = 'write it as the tokens\' "iss" has it; if that is no https URL, add "keys"'
        raise table.error("issuer", '"issuer" is not an https URL, so its keys cannot be discovered', remedy)
    return Issuer(name, keys, ca_file, token_file)


def _path(table: Table, key: str) -> str:
    if (path := table.text(key, "")) and not path.startswith("/"):
        raise table.error(key, f'"{key}" is not an absolute path', "give the whole path, as the daemon sees it")
    return path


def _subjects(table: Table) -> tuple[str, ...]:
    given = table.texts("subject") if isinstance(table.values.get("subject"), list) else (table.text("subject"),)
    subjects = tuple(subject.strip() for subject in given)
    if not subjects or not all(subjects):
        raise table.error("subject", '"subject" is empty')
    for subject in subjects:
        if ", " in subject:
            raise table.error("subject", f'"{subject}" holds several subjects', 'write a list: ["a", "b"]', subject)
        # GitHub and GitLab sign a token, with any audience, for everyone who has an account.
        if _leaves_owner_open(subject):
            remedy = 'spell out the owner or the namespace: "repo:acme/*", or "system:serviceaccount:agents:*"'
            raise table.error("subject", f'"{subject}" also fits the tokens of strangers', remedy, subject)
    return subjects


def _leaves_owner_open(pattern: str) -> bool:
    """True for `*` and `repo:acme*`. False for `repo:acme/*`, and for the addresses of one domain, `*@acme.example`."""
    start, star, rest = pattern.partition("*")
    if not star or (not start and rest.startswith("@") and "*" not in rest):
        return False
    owners = (start.removeprefix(kind) for kind in _PUBLIC_KINDS if start.startswith(kind))
    return any(kind.startswith(start) for kind in _PUBLIC_KINDS) or any(not {"/", ":"} & {*owner} for owner in owners)


def _filled(table: Table, key: str) -> str:
    if not (text := table.text(key)):
        raise table.error(key, f'"{key}" is empty')
    return text


def _name(table: Table, key: str, check_name: NameCheck) -> str:
    name = table.text(key)
    try:
        return check_name(name, key)
    except SbxError as error:
        raise table.error(key, str(error), error.remedy) from None
