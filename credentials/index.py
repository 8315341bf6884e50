"""Which secrets exist and where each may go. The index holds no value: those are kept by `secrets_values`."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from ..policy.errors import SbxError
from ..policy.text import printable
from ..store import files, paths
from ..store.policies.parse import check_name
from ..store.settings import host_pattern
from ..store.toml_reader import FileError, suggestion
from ..store.variable_names import check_variable
from . import backends, services
from .aws import keys as secrets_aws
from .placeholders import NEVER_SWAPPED

VERSION = 1
GLOBAL = ""
DEFAULT_REFRESH_SECONDS = 55 * 60

_HEADER = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")
# Long enough not to turn up by chance, and the same in a URL, a header and a shell.
_PLACEHOLDER = re.compile(r"[A-Za-z0-9_.~-]{8,512}")
_RANDOM, _RANDOM_DIGITS = "{rand}", 16


class Secret(NamedTuple):
    """`name` is a service, or a custom secret's variable. A service's shipped hosts and headers are not repeated here.

    `id` is new with each value. `refresh` is how many seconds a command's output is used for.
    """

    type: Literal["service", "custom"]
    name: str
    sandbox: str = GLOBAL
    hosts: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    placeholder: str = ""
    command: str = ""
    refresh: float = DEFAULT_REFRESH_SECONDS
    id: str = ""
    storage: str = ""
    updated_at: float = 0.0

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.type, self.name, self.sandbox

    @property
    def is_aws(self) -> bool:
        return (self.type, self.name) == ("service", services.AWS)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.name,) if self.type == "custom" else services.get(self.name).variables


class Binding(NamedTuple):
    """Lets one sandbox use a service's secret on further hosts, and under a further variable."""

    sandbox: str
    service: str
    hosts: tuple[str, ...]
    variable: str = ""
    headers: tuple[str, ...] = ()


class SecretIndex(NamedTuple):
    secrets: tuple[Secret, ...] = ()
    bindings: tuple[Binding, ...] = ()

    def secrets_for(self, sandbox: str) -> list[Secret]:
        """The global secrets and the sandbox's own, which replace global ones of the same name."""
        scoped = (secret for scope in (GLOBAL, sandbox) for secret in self.secrets if secret.sandbox == scope)
        return list({(secret.type, secret.name): secret for secret in scoped}.values())


def path() -> str:
    return paths.state_path("secrets", "index.json")


def load() -> SecretIndex:
    if not os.path.exists(path()):
        return SecretIndex()
    try:
        stored = json.loads(files.read_text(path()))
        if stored["version"] != VERSION:
            raise FileError(path(), 0, f"only version {VERSION} of this file can be read", "upgrade sbx")
        return SecretIndex(
            tuple(Secret(**_fields(entry)) for entry in stored["secrets"]),
            tuple(Binding(**_fields(entry)) for entry in stored["bindings"]),
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        raise FileError(path(), 0, "not a valid list of secrets", "delete it and set the secrets again") from None


def service_secret(service: str, sandbox: str = GLOBAL, hosts: Sequence[str] = ()) -> Secret:
    """Describe the secret of a shipped service, or of one that a kit has declared."""
    service = service.strip().lower()
    known = dict.fromkeys([*services.shipped(), *(binding.service for binding in load().bindings)])
    if service not in known:
        # The word is not quoted, as it may be a key that was pasted in the wrong place.
        raise SbxError(
            "that is not a known service; any other needs `sbx secret set-custom`", suggestion(service, known)
        )
    return Secret("service", service, sandbox, check_hosts(hosts), placeholder=services.get(service).placeholder)


def custom_secret(
    variable: str, sandbox: str, hosts: Sequence[str], headers: Sequence[str] = (), placeholder: str = ""
) -> Secret:
    """Describe a secret of any other service. `{rand}` in the placeholder stands for random text."""
    placeholder = placeholder.strip()
    if placeholder and not _PLACEHOLDER.fullmatch(placeholder.replace(_RANDOM, "0" * _RANDOM_DIGITS)):
        raise SbxError("that placeholder cannot be used", "use 8 or more letters, digits and any of - _ . ~")
    if not (checked := check_hosts(hosts)):
        raise SbxError("a secret needs a host to go to", "add --host api.example.com")
    return Secret("custom", check_variable(variable), sandbox, checked, _check_headers(headers), placeholder)


def check_value(secret: Secret, value: str, others: Iterable[Secret] = ()) -> float | None:
    """Raise unless this can be the secret's value, which no error quotes. Gives the Unix time at which it expires."""
    parts, expires = {value}, None
    if secret.is_aws:
        keys = secrets_aws.parse_keys(value)
        parts, expires = {keys.key_id, keys.secret_key}, keys.expires
    elif not value.isprintable():
        raise SbxError("the secret has a line break or another invisible character, so no header can carry it")
    elif (name := value.removeprefix("export ").partition("=")[0].strip()) != value and name in secret.variables:
        raise SbxError(f"the secret starts with {name}=, as a line of a .env file does", "give the value alone")
    placeholders = {one.placeholder for one in (secret, *others)} | _shipped_placeholders()
    if parts & {*placeholders, secrets_aws.PLACEHOLDER_SECRET_KEY}:
        remedy = "set it, and start the daemon, from a shell that has not run `sbx env`"
        raise SbxError("that is the placeholder, not the secret", remedy)
    if expires is not None and expires <= time.time():
        raise SbxError("the AWS keys have expired", "log in again, or set the secret again")
    return expires


def put(secret: Secret, value: str | None) -> Secret:
    """Store a secret with its value, or with none if it has a command. It replaces one of that name and scope."""
    with files.locked(os.path.dirname(path())):
        index = load()
        secret = secret._replace(
            placeholder=_placeholder(secret, index), id=os.urandom(12).hex(), updated_at=time.time()
        )
        storage = backends.COMMAND if value is None else backends.save(secret.id, value)
        secret = secret._replace(storage=storage)
        replaced = [old for old in index.secrets if old.identity == secret.identity]
        _save(index._replace(secrets=(*(old for old in index.secrets if old not in replaced), secret)))
    for old in replaced:
        backends.delete(old.id, old.storage)
    return secret


def remove(wanted: Callable[[Secret], bool]) -> list[Secret]:
    with files.locked(os.path.dirname(path())):
        index = load()
        if removed := list(filter(wanted, index.secrets)):
            _save(index._replace(secrets=tuple(secret for secret in index.secrets if secret not in removed)))
    for secret in removed:
        backends.delete(secret.id, secret.storage)
    return removed


def has_secret(sandbox: str, service: str) -> bool:
    """Whether a secret of this service is stored, for this sandbox or for all."""
    return any((one.type, one.name) == ("service", service.lower()) for one in load().secrets_for(sandbox))


def bind(sandbox: str, service: str, hosts: Sequence[str], variable: str = "", headers: Sequence[str] = ()) -> Binding:
    """Let one sandbox use a service's secret on these hosts too, in these headers too, and under this variable too.

    The caller must have the user's consent for the hosts. The secret may be set before or after.
    """
    binding = check_binding(sandbox, service, hosts, variable, headers)
    with files.locked(os.path.dirname(path())):
        index = load()
        _save(index._replace(bindings=tuple(dict.fromkeys((*index.bindings, binding)))))
    return binding


def check_binding(sandbox: str, service: str, hosts: Sequence[str], variable: str, headers: Sequence[str]) -> Binding:
    """What `bind` would store."""
    return Binding(
        check_name(sandbox),
        check_name(service, "service").lower(),
        check_hosts(hosts),
        variable and check_variable(variable),
        _check_headers(headers),
    )


def forget_sandbox(name: str) -> None:
    """Remove the secrets and bindings of one sandbox."""
    if not os.path.exists(path()):
        return
    remove(lambda secret: secret.sandbox == check_name(name))
    with files.locked(os.path.dirname(path())):
        index = load()
        _save(index._replace(bindings=tuple(binding for binding in index.bindings if binding.sandbox != name)))


def check_hosts(texts: Sequence[str]) -> tuple[str, ...]:
    """Host patterns in normal form. One that strangers' hosts fit would let a sandbox send the secret to them."""
    from ..store.shared_domains import fits_strangers

    patterns = [host_pattern(part) for text in texts for part in text.split(",") if part.strip()]
    for pattern in patterns:
        wide_range = pattern.network is not None and pattern.network.num_addresses > 1
        if wide_range or fits_strangers(pattern):
            raise SbxError(
                f'"{pattern}" is too wide for a secret, as other people\'s hosts can match it',
                "name a host, an address, or the subdomains of one domain, as in *.example.com",
            )
    return tuple(dict.fromkeys(map(str, patterns)))


def _check_headers(texts: Sequence[str]) -> tuple[str, ...]:
    names = [text.strip().removesuffix(":").lower() for text in texts]
    for name in names:
        if not _HEADER.fullmatch(name):
            raise SbxError(
                f'"{printable(name.partition(":")[0], 80)}" is not a header\'s name alone', "write x-api-key"
            )
        if name in NEVER_SWAPPED:
            raise SbxError(f"no secret is put in the header {name}", "name the header that carries the key")
    return tuple(dict.fromkeys(names))


def _placeholder(secret: Secret, index: SecretIndex) -> str:
    """A variable keeps its placeholder through new values and scopes, so that running sandboxes go on working."""
    if secret.type == "service":
        return secret.placeholder
    others = [other for other in index.secrets if other.type == "custom" and other.name != secret.name]
    earlier = sorted(
        (other for other in index.secrets if (other.type, other.name) == ("custom", secret.name)),
        key=lambda other: (other.sandbox != secret.sandbox, other.sandbox != GLOBAL),
    )
    form = f"[0-9a-f]{{{_RANDOM_DIGITS}}}".join(map(re.escape, secret.placeholder.split(_RANDOM))) or ".+"
    if kept := [other.placeholder for other in earlier if re.fullmatch(form, other.placeholder)]:
        return kept[0]
    if secret.placeholder in {one.placeholder for one in others} | _shipped_placeholders():
        raise SbxError("another secret has that placeholder", "put {rand} in it")
    random = os.urandom(12).hex()
    return secret.placeholder.replace(_RANDOM, random[:_RANDOM_DIGITS]) or f"sbx-cs-{random}"


def _shipped_placeholders() -> set[str]:
    return {service.placeholder for service in services.shipped().values()}


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def _save(index: SecretIndex) -> None:
    lists = {name: [entry._asdict() for entry in entries] for name, entries in index._asdict().items()}
    files.write_atomic(path(), json.dumps({"version": VERSION, **lists}, indent=2) + "\n")
