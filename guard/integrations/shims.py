"""Shims: small scripts that stand in for a tool on PATH, ask the guard, and then become the real tool."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ...policy.errors import SbxError
from ...store import files
from ...store.policies.packs import pack_names
from .locations import SHIM_FOLDER, SHIM_START, is_shim, launch_words

DEFAULT_TOOLS = ("terraform", "aws", "kubectl")
# Everyday tools that scripts call by the thousand, and names that are no program.
_NOT_SHIMMED = ("sql", "k", "sbx", "safebox", "rm", "chmod", "chown", "dd")


def guarded_programs() -> list[str]:
    """The programs that the packs have rules for and that are worth a shim."""
    return [program for program in pack_names() if program not in _NOT_SHIMMED]


def write_shims(folder: str, tools: Mapping[str, str | None]) -> list[str]:
    """Write a shim for each tool, and give their paths. A tool with no fixed real path is looked for on PATH."""
    import re
    import shlex

    for tool in tools:
        if not re.fullmatch(r"\w[\w.+-]*", tool) or tool == "safebox":
            raise SbxError(f'"{tool}" cannot have a shim', "give a program's name, such as helm")
        if os.path.lexists(path := os.path.join(folder, tool)) and not is_shim(path):
            raise SbxError(f"{path} exists and is not a shim", "choose another --proxy-dir")
    for tool, real in tools.items():
        command = shlex.join([*launch_words(), "shim", tool, real or ""])
        script = SHIM_START + os.fsencode(f' `safebox setup --remove` takes it away.\nexec {command} "$0" "$@"\n')
        files.write_atomic(os.path.join(folder, tool), script, 0o755)
    return [os.path.join(folder, tool) for tool in tools]


def shims_in(folder: str) -> list[str]:
    return [path for path in files.listing(folder, "") if is_shim(path)]


def remove_shims(folder: str, tools: Iterable[str] = ()) -> list[str]:
    """Remove the named shims, or all. Other files stay."""
    found = [path for path in shims_in(folder) if not tools or os.path.basename(path) in tools]
    for path in found:
        os.unlink(path)
    return found


def shim_status(folder: str = SHIM_FOLDER) -> dict[str, bool]:
    """Each tool that has a shim, with whether a shim is what PATH finds first."""
    tools = map(os.path.basename, shims_in(os.path.expanduser(folder)))
    return {tool: any(map(is_shim, on_path(tool)[:1])) for tool in tools}


def on_path(tool: str) -> list[str]:
    paths = (os.path.abspath(os.path.join(folder, tool)) for folder in os.get_exec_path())
    return list(dict.fromkeys(path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)))
