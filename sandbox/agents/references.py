"""The further files that the user's settings and instructions name: the scripts of hooks, and imported instructions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

_COMMAND_KEYS = ("command", "bash")
_PATH_IN_COMMAND = re.compile(r"""(?<![\w./])(?:(~|\$HOME|\$\{HOME\})"?)?(/[^\s"';|&<>()]+)""")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_IMPORT = re.compile(rb"(?<!\S)@([^\s\0]+\.md)\b")


def scripts_in(settings: object, key: str = "") -> Iterator[str]:
    """Only programs count. Any other file in a command may be a login that the program is given."""
    if isinstance(settings, dict):
        for name, value in settings.items():
            yield from scripts_in(value, name)
    elif isinstance(settings, list):
        for value in settings:
            yield from scripts_in(value, key)
    elif isinstance(settings, str) and key in _COMMAND_KEYS and "\0" not in settings:
        for in_home, rest in _PATH_IN_COMMAND.findall(settings):
            path = os.path.normpath(os.path.expanduser(f"~{rest}") if in_home else rest)
            if os.path.isfile(path) and (path.endswith(_SCRIPT_SUFFIXES) or _is_script(path)):
                yield path


def imports_in(path: str, content: bytes) -> Iterator[str]:
    """The Markdown files that instructions take in with `@PATH`."""
    for name in _IMPORT.findall(content) if path.endswith(".md") else ():
        imported = os.path.normpath(os.path.join(os.path.dirname(path), os.path.expanduser(os.fsdecode(name))))
        if os.path.isfile(imported):
            yield imported


def _is_script(path: str) -> bool:
    if not os.access(path, os.R_OK | os.X_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"
