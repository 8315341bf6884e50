"""The tables of the shims that `safebox setup` writes, on a machine where no launcher or daemon keeps them current.

Each table starts with a test of all that it was made from: the variables that choose the state, and the time of each
file and folder that rules come from. sh can only compare the times of two files, so each time is kept as that of an
empty file, its *witness*. If the test fails, the shim asks the guard, which makes the table again.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from ...policy.errors import SbxError
from ...policy.model import DEFAULT_SANDBOX
from ...store import files, paths, sandboxes
from ...store.org import state as org_state
from ...store.policies.packs import pack_names
from ...store.snapshot import PolicySource
from ...store.toml_cache import NO_CACHE
from ...system.file_paths import ancestors
from ...system.os_errors import ignoring
from ..command_policy import command_policy
from ..diagnostics import trace
from ..policy_client import SOCKET_VARIABLE
from ..rules import triggers
from ..rules.deletions import DELETION_PACKS
from ..shell.values import program_name
from .locations import STALE_TABLE, host_tables_folder
from .shim_table import render_table

_FOLDER_VARIABLES = ("SBX_HOME", "HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
# Some file systems and shells know times only to a second or two, so a younger file could change again unnoticed.
_SETTLED_SECONDS = 2
_KEEP_SECONDS = 24 * 3600


def renew(tool: str, table: str) -> None:
    """Make the table that a shim found stale. Where that cannot be done, the shim goes on asking the guard."""
    sandbox = os.environ.get("SANDBOX_NAME", "")
    if table != f"{host_tables_folder()}/{tool}@{sandbox}" or not _variables_settle_the_state():
        return
    try:
        with ignoring(*NO_CACHE):
            _write(table, tool, sandbox or DEFAULT_SANDBOX)
    except SbxError as error:
        trace(f"the shim's table is not made: {error}")


def sources(tool: str) -> list[str]:
    """The files and folders on which a table depends, whether or not they exist."""
    folders = {paths.policies_dir(): ".toml", sandboxes.kits_folder(): ".toml", sandboxes.folder(): ".json"}
    listed = (path for folder, suffix in folders.items() for path in files.listing(folder, suffix))
    packs = (
        f"commands/{pack}" for pack in ("index", *DELETION_PACKS.values(), *pack_names().get(program_name(tool), ()))
    )
    shipped = (paths.shipped(f"{name}.toml") for name in (*packs, "shell/programs", "shell/wrappers"))
    return [*folders, *listed, *org_state.watched_files(), *shipped, triggers.__file__]


def _variables_settle_the_state() -> bool:
    """A relative path would name another state folder in each working folder."""
    folders = filter(None, map(os.environ.get, _FOLDER_VARIABLES))
    return bool(os.environ.get("HOME")) and all(map(os.path.isabs, folders)) and not os.environ.get(SOCKET_VARIABLE)


def _write(table: str, tool: str, sandbox: str) -> None:
    # The times are taken before the rules are read, so a change in between fails the test.
    stamps = {path: files.stamp(path) for path in sources(tool)}
    if any(files.age(stamp) < _SETTLED_SECONDS or stamp == files.UNREACHABLE for stamp in stamps.values()):
        return
    if not all(_is_checked(path) for path, stamp in stamps.items() if path.endswith(".toml") and files.is_large(stamp)):
        return
    snapshot = PolicySource(commands_only=True).current()
    subject = snapshot.subject(sandbox)
    policy = command_policy(snapshot, subject)
    if policy.refusal or list(stamps) != sources(tool):
        return
    # An organisation's bundle expires with no change to any file.
    found = None if policy.governed or subject.audit else triggers.triggers_for(tool, policy)
    tests = [*_variable_tests(), *(test for path, stamp in stamps.items() for test in _file_tests(path, stamp))]
    text = "".join(f"{test} || return 0\n" for test in dict.fromkeys(tests)) + f"{STALE_TABLE}=\n{render_table(found)}"
    files.write_atomic(table, os.fsencode(text))
    _remove_old_witnesses({_witness(stamp) for stamp in stamps.values() if stamp})


def _is_checked(large_policy: str) -> bool:
    """The guard takes a large policy's command rules before its hosts are checked, and may yet come to refuse it."""
    from ...store.policies.list_cache import ListCache

    is_kit = os.path.dirname(large_policy) == sandboxes.kits_folder()
    return bool(ListCache(large_policy, "kit" if is_kit else "local").current())


def _variable_tests() -> Iterator[str]:
    for name in (*_FOLDER_VARIABLES, "SANDBOX_NAME", SOCKET_VARIABLE):
        yield f'[ "x${{{name}-}}" = {shlex.quote("x" + os.environ.get(name, ""))} ]'


def _file_tests(path: str, stamp: files.Stamp) -> Iterator[str]:
    name = shlex.quote(path)
    if stamp is None:
        # Behind a closed folder or a broken link, sh takes any path for missing, where the guard refuses.
        for above in ancestors(path):
            if os.path.lexists(above):
                yield f"[ -d {shlex.quote(above)} ] && [ -x {shlex.quote(above)} ]"
                break
            name = shlex.quote(above)
        yield f"[ ! -e {name} ] && [ ! -h {name} ]"
        return
    witness = shlex.quote(_witness(stamp))
    yield f"[ -r {name} ] && [ -e {witness} ] && [ ! {name} -nt {witness} ] && [ ! {name} -ot {witness} ]"
    if (target := os.path.realpath(path)) != path:
        # A link may be pointed at another file of the same time, as all files of a Nix store are.
        yield f"[ {name} -ef {shlex.quote(target)} ]"


def _witness(stamp: files.FileStamp) -> str:
    """The empty file that has the time of a stamp. It is made if need be, and until it has that time, tests fail."""
    path = os.path.join(files.make_private(f"{host_tables_folder()}/.times"), str(stamp.modified_ns))
    found = files.stamp(path)
    if not found or found.modified_ns != stamp.modified_ns:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(path, ns=(stamp.modified_ns, stamp.modified_ns))
    return path


def _remove_old_witnesses(in_use: set[str]) -> None:
    """Another tool's table may still need one, and is then made again."""
    for path in files.listing(f"{host_tables_folder()}/.times", ""):
        if path not in in_use and files.age(files.stamp(path)) > _KEEP_SECONDS:
            with suppress(FileNotFoundError):
                os.unlink(path)
