"""Guarded programs that are scripts, and so are started through an interpreter: `php artisan`, `python manage.py`."""

from __future__ import annotations

import re

from ...store.policies.packs import pack_names
from .argv import Argv
from .call import Call
from .values import program_name
from .wrappers import package_program, spec_for

# The subcommands by which bun and deno run a script or a package.
_RUNNING = ("x", "run")
_RUNS_FILES = ("python", "pypy", "php", "ruby", "node", "bun", "deno", "tsx")


def launched_tool(call: Call, operands: Argv) -> Argv:
    """The guarded command that an interpreter is to start, or (). `operands` follow the interpreter's own options."""
    if not call.program.startswith(_RUNS_FILES):
        return ()
    if call.program in ("bun", "deno") and operands[:1] and operands[0] in _RUNNING:
        start = next((n for n, word in enumerate(operands[1:], 1) if not word.startswith("-")), len(operands))
        operands = operands[start:]
    # A script that the text itself wrote is read as code, whatever it is called.
    if not operands or any(map(call.disk.wrote, call.paths(operands[0]))):
        return ()
    return next(((name, *operands[1:]) for name in _names(operands[0]) if _is_tool(name)), ())


def _names(script: str) -> list[str]:
    """The programs that a script may be: by its own name, or by the package in `node_modules/typeorm/cli.js`."""
    packages = re.findall(r"node_modules/((?:@[^/]+/)?[^./][^/]*)(?=/)", script)
    own = script if script.startswith(("@", "npm:")) else program_name(script).removesuffix(".phar")
    return [package_program(name) for name in (own, *packages[-1:])]


def _is_tool(name: str) -> bool:
    spec = spec_for(name) or {}
    return name in pack_names() or "means" in spec or "tools" in spec
