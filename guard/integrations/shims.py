"""Shims: small scripts that stand in for a tool on PATH, ask the guard, and then become the real tool."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ...policy.errors import SbxError
from ...store import files
from ...store.policies.packs import pack_names, shipped_table
from .locations import (
    PASSED,
    SHIM_FOLDER,
    SHIM_START,
    STALE_TABLE,
    UNMATCHED,
    host_tables_folder,
    is_shim,
    launch_words,
)

DEFAULT_TOOLS = ("terraform", "aws", "kubectl")
# Everyday tools that scripts call by the thousand, and names that are no program.
_NOT_SHIMMED = ("sql", "k", "sbx", "safebox", "rm", "chmod", "chown", "dd")

# The table is code, so it is used only if it is the caller's own file, and its name holds no path. Without
# `command`, a syntax error in a damaged table would end the shim before the guard could make it again.
_CONSULT_ON_HOST = f"""\
# `safebox setup --remove` takes it away.
case ${{{{SANDBOX_NAME-}}}} in
  */*) {STALE_TABLE}=;;
  *) {STALE_TABLE}={{table}}${{{{SANDBOX_NAME-}}}};;
esac
if [ -O "${STALE_TABLE}" ] && [ -r "${STALE_TABLE}" ]; then
  command . "${STALE_TABLE}" || {STALE_TABLE}={{table}}${{{{SANDBOX_NAME-}}}}
fi"""
_BECOME = f"""
  export {PASSED}="$$:"{{real}}
  exec {{real}} "$@"
"""
# The first program of that name after the shim. Should that be a shim too, it asks the guard, which looks further.
_BECOME_NEXT_ON_PATH = f"""
  _safebox_rest=$PATH: _safebox_is_after=
  while [ -n "$_safebox_rest" ]; do
    _safebox_real=${{{{_safebox_rest%%:*}}}}/{{tool}} _safebox_rest=${{{{_safebox_rest#*:}}}}
    if [ "$_safebox_real" = "$0" ]; then
      _safebox_is_after=1
    elif [ -n "$_safebox_is_after" ]; then
      case $_safebox_real in /*/*) ;; *) break;; esac
      if [ -f "$_safebox_real" ] && [ -x "$_safebox_real" ] && ! [ "$_safebox_real" -ef "$0" ]; then
        export {PASSED}="$$:$_safebox_real"
        exec "$_safebox_real" "$@"
      fi
    fi
  done
"""


def guarded_programs() -> list[str]:
    """The programs that the packs have rules for and that are worth a shim."""
    left_out = {*_NOT_SHIMMED, *shipped_table("commands/index").values["no_shim"].split()}
    return [program for program in pack_names() if program not in left_out]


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
        consultation = _CONSULT_ON_HOST.format(table=shlex.quote(f"{host_tables_folder()}/{tool}@"))
        script = shim_script(tool, real or "", consultation, way=f'shim-with-table "${STALE_TABLE}"')
        files.write_atomic(os.path.join(folder, tool), script, 0o755)
    return [os.path.join(folder, tool) for tool in tools]


def shim_script(tool: str, real: str, consultation: str, way: str = "shim") -> bytes:
    """The text of a shim. With no `real` path, the tool is looked for on PATH.

    `consultation` is sh that may set `UNMATCHED`, by sourcing a table. The shim then becomes the tool by itself, unless
    this process has been through a shim before: only the guard can tell whether it is going round in a circle.
    `way` is the sh for the guard's first arguments.
    """
    import shlex

    become = _BECOME.format(real=shlex.quote(real)) if real else _BECOME_NEXT_ON_PATH.format(tool=shlex.quote(tool))
    lines = [
        f"\n{UNMATCHED}=",
        consultation,
        f'case ${{{PASSED}-}} in "$$:"*) {UNMATCHED}=;; esac',
        f'if [ -n "${UNMATCHED}" ]; then{become}fi',
        f'exec {shlex.join(launch_words())} {way} {shlex.join([tool, real])} "$0" "$@"\n',
    ]
    return SHIM_START + os.fsencode("\n".join(lines))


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
