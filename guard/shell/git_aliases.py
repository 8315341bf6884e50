"""The aliases that are saved in git's config files. Git runs one by itself, so no shim sees what it stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from ...system.file_paths import ancestors
from .argv import Argv, quote
from .call import Call
from .process import ShellProcess
from .values import is_exact

_MAX_FILES = 32
# A section's header, or a key with its value. Quotes and backslashes keep a comment's sign or a line break in a value.
_ENTRY = r'(?m)^[ \t]*\[([^\]\n]*)\]|(?:^|(?<=\]))[ \t]*([\w-]+)[ \t]*=((?:\\[\s\S]|"(?:\\[\s\S]|[^"\\])*+"|[^\n#;])*+)'
_ESCAPES = {"\n": "", "n": "\n", "t": "\t"}


def follow_saved_alias(shell: ShellProcess, call: Call, steps: Sequence[str], words: Argv) -> str | None:
    """Follow the alias that `words` begin with, and give its output. `steps` are the folders given with `-C`."""
    label = f"git {words[0]}" if words else ""
    # An alias that names itself has the name of a real subcommand, which git prefers.
    if not words or call.context.remote or label in call.context.via:
        return None
    output, context = None, call.context.through(label)
    for folder in call.paths(os.path.join(".", *steps)):
        above = (folder, *ancestors(folder)) if is_exact(folder) else ()
        top = next((one for one in above if os.path.lexists(f"{one}/.git")), "")
        if not (text := _alias(call, top, words[0].lower())):
            continue
        if text.startswith("!"):
            # Git starts it at the top of the repository. As in an installed script, what cannot be read is let through.
            script = f"cd {quote(top or folder)}; {text[1:]}" + (' "$@"' if words[1:] else "")
            output = shell.analyser.spawn(shell, script, ("sh", *words[1:]), context._replace(lenient=True))
        else:
            start = map(quote, call.argv[: -len(words)])
            # Git splits it at spaces and takes quotes away, but expands nothing.
            own = (quote(re.sub("[\"']", "", word)) for word in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", text))
            output = shell.analyser.spawn(shell, " ".join([*start, *own, *map(quote, words[1:])]), ("sh",), context)
    return output


def _alias(call: Call, top: str, name: str) -> str:
    """The last value of an alias, in the order in which git reads its files."""
    home = call.scope.texts("HOME")[0]
    settings = call.scope.environment("XDG_CONFIG_HOME")[0] or f"{home}/.config"
    chosen = call.scope.environment("GIT_CONFIG_GLOBAL")[0]
    paths = ["/etc/gitconfig", *([chosen] if chosen else [f"{settings}/git/config", f"{home}/.gitconfig"])]
    paths += [f"{_common_folder(call, top)}/config"] if top else []
    seen: set[str] = set()
    values = [text for path in paths for key, text in _entries(call, path, home, seen) if key == f"alias.{name}"]
    return values[-1] if values else ""


def _common_folder(call: Call, top: str) -> str:
    """The git folder that has the config. The `.git` of a worktree or a submodule is a file that leads to it."""
    if not (pointer := call.disk.read([f"{top}/.git"])).startswith("gitdir: "):
        return f"{top}/.git"
    folder = os.path.join(top, pointer.removeprefix("gitdir: ").strip())
    return os.path.dirname(os.path.dirname(folder)) if os.path.exists(f"{folder}/commondir") else folder


def _entries(call: Call, path: str, home: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    """The keys and values of a file and of those that it includes, under whatever condition."""
    if path in seen or len(seen) >= _MAX_FILES or not is_exact(path):
        return
    seen.add(path)
    content, section = call.disk.read([path]).replace("\r\n", "\n"), ""
    is_of_use = "[alias" in content.lower() or "[include" in content.lower()
    for header, key, written in re.findall(_ENTRY, content) if is_of_use else ():
        section = header.strip().lower() or section
        value = re.sub(r'(?s)\\(.)|"', lambda found: _ESCAPES.get(found[1], found[1] or ""), written.strip())
        if section.startswith("include") and key.lower() == "path":
            included = f"{home}{value[1:]}" if value.startswith("~/") else os.path.join(os.path.dirname(path), value)
            yield from _entries(call, os.path.normpath(included), home, seen)
        elif key:
            yield f"{section}.{key.lower()}", value
