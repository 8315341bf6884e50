"""Which secrets exist and where each may go. The index holds no value: those are kept by `backends`."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..policy.errors import SbxError
from ..policy.text import printable
from ..store import files, paths
from ..store.policies.parse import check_name
from ..store.settings import host_pattern
from ..store.state_files import StateFormat, field, texts
from ..store.toml_reader import suggestion
from ..store.variable_names import check_variable
from . import backends, services
from .model import GLOBAL, Binding, Secret, SecretIndex
from .placeholders import NEVER_SWAPPED
from .registry import KINDS, kind_of

_FORMAT = StateFormat("list of secrets", 2, "delete it and set the secrets again")
# The fields that version 2 added. An index that needs none of them is written as version 1, which older releases read.
_ADDED_IN_VERSION_2 = ("label", "details")

_HEADER = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")
# Long enough not to turn up by chance, and the same in a URL, a header and a shell.
_PLACEHOLDER = re.compile(r"[A-Za-z0-9_.~-]{8,512}")
_RANDOM, _RANDOM_DIGITS = "{rand}", 16


class Stored(NamedTuple):
    """The result of `put`."""

    secret: Secret
    # The hosts that the replaced secret had, and this one has not.
    dropped_hosts: list[str]
    # An error for each value that is out of use but could not be deleted.
    leftovers: list[SbxError]


class Removed(NamedTuple):
    """The result of `remove`. The secrets are out of use, even those whose values could not be deleted."""

    secrets: list[Secret]
    leftovers: list[SbxError]

    def raise_for_leftovers(self) -> None:
        if self.leftovers:
            remedies = "; ".join(error.remedy for error in self.leftovers)
            raise SbxError("; ".join(map(str, self.leftovers)), remedies)


def path() -> str:
    return paths.state_path("secrets", "index.json")


def handed_folder(sandbox: str) -> str:
    """Where `sbx env` writes the files that hold a sandbox's placeholders."""
    return paths.state_path("env", check_name(sandbox))


def load() -> SecretIndex:
    index = _FORMAT.load_if_present(path(), _build_index)
    return SecretIndex() if index is None else index


def service_secret(
    service: str, sandbox: str = GLOBAL, hosts: Sequence[str] = (), also_known: Iterable[str] = ()
) -> Secret:
    """Describe the secret of a shipped service, or of one that a kit has declared. Errors suggest `also_known` too."""
    service = service.strip().lower()
    known = dict.fromkeys([*services.shipped(), *(binding.service for binding in load().bindings)])
    if service not in known:
        # The word is not quoted, as it may be a key that was pasted in the wrong place.
        remedy = suggestion(service, dict.fromkeys([*known, *also_known]))
        raise SbxError("that is not a known service; any other needs `sbx secret set-custom`", remedy)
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
    parsed = kind_of(secret).parse(secret, value)
    placeholders = {one.placeholder for one in (secret, *others)} | _shipped_placeholders()
    placeholders.update(text for kind in KINDS for text in kind.extra_placeholders)
    if placeholders.intersection(parsed.keys):
        remedy = "set it, and start the daemon, from a shell that has not run `sbx env`"
        raise SbxError("that is the placeholder, not the secret", remedy)
    return parsed.expires


def value_warning(value: str) -> str | None:
    """What is probably wrong with a value that can be stored all the same."""
    if value[0] == value[-1] and value[0] in "'\"":
        return "the value is in quotes, which are sent as part of it; `jq -r` leaves them out"
    return None


def put(secret: Secret, value: str | None) -> Stored:
    """Store a secret with its value, or with none if it has a command. It replaces one of that identity."""
    with files.locked(os.path.dirname(path())):
        index = load()
        secret = secret._replace(
            placeholder=_placeholder(secret, index), id=os.urandom(12).hex(), updated_at=time.time()
        )
        saved = backends.Saved(backends.COMMAND, []) if value is None else backends.save(secret.id, value)
        secret = secret._replace(storage=saved.storage)
        replaced = [old for old in index.secrets if old.identity == secret.identity]
        try:
            _save(index._replace(secrets=(*(old for old in index.secrets if old not in replaced), secret)))
        except OSError:
            # Nothing lists the new value, so no later command could delete it.
            Removed([secret], _delete_values([secret], "the unsaved value")).raise_for_leftovers()
            raise
    dropped_hosts = [host for old in replaced for host in old.hosts if host not in secret.hosts]
    return Stored(secret, dropped_hosts, saved.leftovers + _delete_values(replaced, "the old value"))


def remove(wanted: Callable[[Secret], bool]) -> Removed:
    """Remove secrets. The index is changed first, so that a locked keyring cannot keep a secret in use."""
    with files.locked(os.path.dirname(path())):
        index = load()
        if removed := list(filter(wanted, index.secrets)):
            _save(index._replace(secrets=tuple(secret for secret in index.secrets if secret not in removed)))
    return Removed(removed, _delete_values(removed, "the value"))


def _delete_values(secrets: Iterable[Secret], which: str) -> list[SbxError]:
    failures = [backends.delete(secret.id, secret.storage, f"{which} of {secret.title}") for secret in secrets]
    return [failure for failure in failures if failure]


def has_secret(sandbox: str, service: str) -> bool:
    """Whether a secret of this service is stored, for this sandbox or for all."""
    return any(one.is_for_service(service.lower()) for one in load().secrets_for(sandbox))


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
    """Remove the secrets and bindings of one sandbox. If a value could not be deleted, it raises at the very end."""
    if not files.exists(path()):
        return
    removed = remove(lambda secret: secret.sandbox == check_name(name))
    if files.exists(handed_folder(name)):
        shutil.rmtree(handed_folder(name))
    with files.locked(os.path.dirname(path())):
        index = load()
        _save(index._replace(bindings=tuple(binding for binding in index.bindings if binding.sandbox != name)))
    removed.raise_for_leftovers()


def check_hosts(typed: Sequence[str]) -> tuple[str, ...]:
    """Host patterns in normal form. One that strangers' hosts fit would let a sandbox send the secret to them."""
    # Imported here, as only commands that store hosts need it.
    from ..store.shared_domains import fits_strangers

    patterns = [host_pattern(part) for text in typed for part in text.split(",") if part.strip()]
    for pattern in patterns:
        wide_range = pattern.network is not None and pattern.network.num_addresses > 1
        if wide_range or fits_strangers(pattern):
            raise SbxError(
                f'"{pattern}" is too wide for a secret, as other people\'s hosts can match it',
                "name a host, an address, or the subdomains of one domain, as in *.example.com",
            )
    return tuple(dict.fromkeys(map(str, patterns)))


def _check_headers(typed: Sequence[str]) -> tuple[str, ...]:
    names = [text.strip().removesuffix(":").lower() for text in typed]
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
    # This scope's placeholder is preferred, then the global one, then any other sandbox's.
    earlier = sorted(
        (other for other in index.secrets if (other.type, other.name) == ("custom", secret.name)),
        key=lambda other: (other.sandbox != secret.sandbox, other.sandbox != GLOBAL),
    )
    # An earlier placeholder is kept if it has the form that was asked for, or if none was.
    form = f"[0-9a-f]{{{_RANDOM_DIGITS}}}".join(map(re.escape, secret.placeholder.split(_RANDOM))) or ".+"
    if kept := [other.placeholder for other in earlier if re.fullmatch(form, other.placeholder)]:
        return kept[0]
    if secret.placeholder in {one.placeholder for one in others} | _shipped_placeholders():
        raise SbxError("another secret has that placeholder", "put {rand} in it")
    random = os.urandom(12).hex()
    return secret.placeholder.replace(_RANDOM, random[:_RANDOM_DIGITS]) or f"sbx-cs-{random}"


def _shipped_placeholders() -> set[str]:
    return {service.placeholder for service in services.shipped().values()}


def _build_index(content: dict[str, Any]) -> SecretIndex:
    return SecretIndex(
        tuple(map(_build_secret, field(content, "secrets", list))),
        tuple(Binding(**_fields(entry, Binding("", "", ()))) for entry in field(content, "bindings", list)),
    )


def _build_secret(entry: dict[str, Any]) -> Secret:
    details = field(entry, "details", dict) if "details" in entry else {}
    others = _fields({name: value for name, value in entry.items() if name != "details"}, Secret("custom", ""))
    return Secret(**others, details=tuple((name, field(details, name, str)) for name in details))


def _fields(entry: dict[str, Any], example: Secret | Binding) -> dict[str, Any]:
    """A stored entry's fields, each of which must have the type that it has in the example."""
    types = {name: type(value) for name, value in example._asdict().items()}
    return {name: texts(entry, name) if types[name] is tuple else field(entry, name, types[name]) for name in entry}


def _save(index: SecretIndex) -> None:
    secrets = list(map(_entry, index.secrets))
    bindings = [binding._asdict() for binding in index.bindings]
    version = 2 if any(name in entry for entry in secrets for name in _ADDED_IN_VERSION_2) else 1
    _FORMAT.save(path(), {"version": version, "secrets": secrets, "bindings": bindings})


def _entry(secret: Secret) -> dict[str, Any]:
    fields = secret._asdict() | {"details": dict(secret.details)}
    return {name: value for name, value in fields.items() if value or name not in _ADDED_IN_VERSION_2}
