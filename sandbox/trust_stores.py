"""Having Java and Chromium trust the proxy's CA. They read neither the CA variables nor the system's bundle.

Each gets a copy of its own trust store with the CA added, mounted read-only. The copies are kept in the state folder
and made again only when their source changes, so a usual start costs a few `stat` calls.
"""

from __future__ import annotations

import glob
import hashlib
import os
import re
from binascii import a2b_base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..store import ca, files, paths
from ..system import java_keystore, nss_database
from .layout import Layout

# Beside the sandbox's own files and not among them, as nothing can be mounted into that read-only folder.
_FOLDER = "/run/sbx-trust"
JAVA_STORE = f"{_FOLDER}/cacerts"
_NSS_FOLDER = f"{_FOLDER}/nssdb"
_ALIAS = "sbx-policy"

# Where distributions and version managers put JDKs that no folder on PATH need lead to.
_JDK_FOLDERS = (
    *("/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java", "/opt", "/opt/java", "~/.jdks", "~/.gradle/jdks"),
    *("~/.sdkman/candidates/java", "~/.asdf/installs/java", "~/.local/share/mise/installs/java", "~/.jenv/versions"),
    *("$SDKMAN_DIR/candidates/java", "$ASDF_DATA_DIR/installs/java", "$MISE_DATA_DIR/installs/java"),
    "$XDG_DATA_HOME/mise/installs/java",
)
# Java prefers `jssecacerts` where there is one. Up to Java 8, a JDK has them under `jre`.
_JAVA_STORES = [f"{jre}lib/security/{name}" for jre in ("", "jre/") for name in ("cacerts", "jssecacerts")]
# Chromium takes the first if it exists. Before version 146 it knew no other.
_NSS_HOMES = (".pki/nssdb", ".local/share/pki/nssdb")


class TrustSettings(NamedTuple):
    """What a sandbox needs beside the mounts, and a warning for each store that could not be read."""

    variables: dict[str, str]
    home_files: dict[str, str]
    warnings: list[str]


def add_to(layout: Layout, variables: Mapping[str, str], bundle: str) -> TrustSettings:
    """Mount the stores. `variables` are the sandbox's, which say what Java it will run. `bundle` is its CA bundle."""
    made = TrustSettings({}, {}, [])
    layout.own(JAVA_STORE, "--ro-bind", _cached(bundle, None, partial(_java_store_of_bundle, bundle)))
    _add_java(layout, variables, made)
    _add_chromium(layout, variables["HOME"], made)
    return made


def _add_java(layout: Layout, variables: Mapping[str, str], made: TrustSettings) -> None:
    in_use = list(_jdks_in_use(variables))
    for store in _stores_of([*in_use, *_installed_jdks()]):
        if layout.kind(store) != "read":
            continue
        try:
            layout.own(store, "--ro-bind", _cached(store, files.stamp(store), partial(_java_store_from, store)))
        except (ValueError, PermissionError):
            made.warnings.append(
                f"{store} cannot be read as a Java trust store, so that Java does not trust the proxy's CA; "
                f"try: --env JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore={JAVA_STORE}"
            )
    # A mount in a writable folder could not be deleted, and the host must not read what a sandbox may have put there.
    if any(layout.kind(store) == "write" for store in _stores_of(in_use)):
        options = [f"-Djavax.net.ssl.trustStore={JAVA_STORE}", variables.get("JAVA_TOOL_OPTIONS", "")]
        made.variables["JAVA_TOOL_OPTIONS"] = " ".join(options).strip()


def _jdks_in_use(variables: Mapping[str, str]) -> Iterator[str]:
    if home := variables.get("JAVA_HOME"):
        yield home
    for folder in variables["PATH"].split(os.pathsep):
        if os.path.exists(java := os.path.join(folder, "java")):
            yield os.path.dirname(os.path.dirname(os.path.realpath(java)))


def _installed_jdks() -> Iterator[str]:
    for folder in _JDK_FOLDERS:
        yield from glob.glob(os.path.join(glob.escape(os.path.expanduser(os.path.expandvars(folder))), "*"))


def _stores_of(jdks: list[str]) -> list[str]:
    candidates = (os.path.join(jdk, store) for jdk in jdks if os.path.isabs(jdk) for store in _JAVA_STORES)
    return sorted({os.path.realpath(path) for path in candidates if os.path.isfile(path)})


def _java_store_from(source: str) -> bytes:
    roots = java_keystore.read_certificates(Path(source).read_bytes())
    return java_keystore.write_jks({**roots, _ALIAS.encode(): _our_certificate()})


def _java_store_of_bundle(bundle: str) -> bytes:
    return java_keystore.write_jks({b"root %d" % position: der for position, der in enumerate(_to_der(bundle))})


def _add_chromium(layout: Layout, home: str, made: TrustSettings) -> None:
    """The home folder gets only a pointer to the database, so what a sandbox adds to its own database is kept."""
    databases = (os.path.realpath(os.path.expanduser(f"~/{folder}/cert9.db")) for folder in _NSS_HOMES)
    users = next((path for path in databases if os.path.isfile(path) and layout.kind(path) != "write"), None)
    database = None
    if users:
        try:
            database = _cached(users, files.stamp(users), partial(_nss_database_from, users))
        except ValueError as error:
            made.warnings.append(f"the roots in {users} are not copied into the sandbox: {error}")
    database = database or _cached(_NSS_FOLDER, None, partial(_nss_database_from, None))
    layout.own(f"{_NSS_FOLDER}/cert9.db", "--ro-bind", database)
    own = _NSS_HOMES[0]
    made.home_files[f"{own}/pkcs11.txt"] = nss_database.module_list(os.path.join(home, own), _NSS_FOLDER)


def _nss_database_from(source: str | None) -> bytes:
    kept = nss_database.read_trust(source) if source else []
    return nss_database.write_database([*kept, *nss_database.trusted_root(_our_certificate(), _ALIAS)])


def _our_certificate() -> bytes:
    return _to_der(files.read_text(ca.certificate_path()))[0]


def _to_der(pem: str) -> list[bytes]:
    return [a2b_base64(body) for body in re.findall("-----BEGIN CERTIFICATE-----([^-]+)", pem)]


def _cached(source: str, stamp: files.Stamp, make: Callable[[], bytes]) -> str:
    """The path of a file with what `make` gives for a source. It is made again when `stamp` or the CA has changed."""
    folder, prefix = paths.state_path("ca", "stores"), _digest(source)
    path = os.path.join(folder, f"{prefix}-{_digest(stamp, files.stamp(ca.certificate_path()))}")
    if not files.exists(path):
        files.write_atomic(path, make(), 0o644)
        for outdated in set(glob.glob(f"{glob.escape(folder)}/{prefix}-*")) - {path}:
            # Another run may be deleting it too.
            with suppress(FileNotFoundError):
                os.unlink(outdated)
    return path


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
