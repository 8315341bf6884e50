"""Secrets that are described in a file, each with its value in another, as Kubernetes mounts them.

Nothing is stored, so every daemon that is given the same files has the same secrets and the same placeholders.
"""

from __future__ import annotations

import os
import shlex

from ..policy.errors import SbxError
from ..store import files, paths
from ..store.policies.parse import check_name
from ..store.toml_reader import FileError, Table, read_toml
from . import backends
from . import index as secrets
from .header_kind import HeaderKind
from .model import GLOBAL, Secret, SecretIndex
from .registry import kind_of

# A value is read again when it is needed and this old.
REFRESH_SECONDS = 5.0


def folder() -> str:
    return os.path.join(paths.config_dir(), "mounted-secrets")


def path() -> str:
    return os.path.join(folder(), "secrets.toml")


def load() -> SecretIndex:
    if not files.exists(path()):
        if files.listing(folder(), ""):
            raise FileError(folder(), 0, "holds files, but no secrets.toml that describes them")
        return SecretIndex()
    document = read_toml(files.read_text(path()), path())
    document.only("secrets")
    found: list[Secret] = []
    for table in document.tables("secrets"):
        try:
            found.append(_secret(table, found))
        except FileError:
            raise
        except SbxError as error:
            raise table.error("", str(error), error.remedy) from None
    return SecretIndex(tuple(found))


def _secret(table: Table, earlier: list[Secret]) -> Secret:
    secret = _described(table)
    for other in earlier:
        if other.identity == secret.identity:
            raise SbxError(f"{secret.name} is given twice for the same sandboxes")
        if other.placeholder == secret.placeholder and other.name != secret.name:
            raise SbxError(f"{other.name} has the same placeholder")
    value_file = os.path.join(folder(), table.text("file"))
    if "\0" in value_file:
        raise table.error("file", f"the file of {secret.name} cannot be read: its name holds a NUL")
    try:
        with open(value_file, "rb") as file:
            secrets.check_value(secret, backends.decode(file.read(backends.MAX_VALUE_BYTES + 1)), earlier)
    except OSError as error:
        # The name is not quoted, as it may be the value, pasted in the wrong place.
        raise table.error("file", f"the file of {secret.name} cannot be read: {error.strerror}") from None
    secret = secret._replace(
        command=f"cat {shlex.quote(value_file)}", storage=backends.COMMAND, refresh=REFRESH_SECONDS
    )
    # Values are remembered by id, so one that arrives together with a new description is used at once.
    return secret._replace(id=repr((secret.identity, value_file, files.stamp(value_file))))


def _described(table: Table) -> Secret:
    sandbox = check_name(table.text("sandbox")) if "sandbox" in table else GLOBAL
    if "service" in table:
        table.only("service", "file", "sandbox", "hosts")
        secret = secrets.service_secret(table.text("service"), sandbox, table.texts("hosts", ()))
        if not isinstance(kind_of(secret), HeaderKind):
            raise table.error("service", f"{secret.name} cannot be mounted; only a key that is sent in a header can")
        return secret
    table.only("env", "file", "sandbox", "hosts", "headers", "placeholder", "service")
    if "env" not in table:
        raise SbxError('a secret needs "service" or "env"')
    if not (placeholder := table.text("placeholder")) or "{rand}" in placeholder:
        raise table.error("placeholder", "the placeholder must be fixed text, as clients and replicas have to share it")
    hosts = table.texts("hosts")
    return secrets.custom_secret(table.text("env"), sandbox, hosts, table.texts("headers", ()), placeholder)
