"""Mirroring that deletes: what `rsync --delete` and its kin remove from the destination."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ...policy.commands import fits
from ...store.policies.packs import pack_words
from ..shell.argv import Argv
from ..shell.call import Call
from ..shell.values import UNSET, is_known, program_name, shown
from .findings import findings
from .grammar import Grammar, grammar

# The options that turn deletion on. rclone needs none.
_DELETING = "--del|--delete*|--remove"


def mirror_loss(call: Call, folder: str, earlier: Sequence[Argv]) -> str:
    """A sentence on what the call would wipe out, or ""."""
    reader = Grammar(call.program, pack="mirrors")
    arguments = reader.read(call.argv[1:])
    options = {name for name, values in arguments.options.items() if values[-1].lower() != "false"}
    deletes = call.program == "rclone" or any(fits(_DELETING, name) for name in options)
    if not deletes or options & {*reader.names("help")}:
        return ""
    words = arguments.words
    if call.program != "rsync":
        verb = next((place for place, word in enumerate(words[:4]) if word in ("sync", "rsync", "mirror")), len(words))
        words = words[verb + 1 :]
    # A word after an option that is not listed may be its value, and counts only if the operands are otherwise missing.
    first = len(arguments.words) - len(words)
    sure = [word for place, word in enumerate(words, first) if place not in arguments.maybe_values]
    *sources, destination = (sure if len(sure) > 1 else words) or [""]
    # rsync puts `build` inside the destination, and deletes only there. `build/` takes the destination's place.
    sources = [one for one in sources if call.program != "rsync" or re.search(r"(^|[/:])\.$|[/:]$", one)]
    if not sources:
        return ""
    if _is_remote(call, destination) and all(_is_empty(call, source, earlier) for source in sources):
        return f"{shown(sources[0])} is empty, so all of {shown(destination)} would go"
    keeps_git = any(".git" in value for name in ("--exclude", "--filter") for value in arguments.options.get(name, ()))
    return _vital(call, sources, destination, "/nonexistent" if keeps_git else folder)


def _is_remote(call: Call, place: str) -> bool:
    if call.program in ("mc", "mcli"):
        # There, `store/bucket` is a bucket on the server that has the alias `store`.
        return not place.startswith(("/", ".", "~")) and not any(map(call.disk.is_folder, call.paths(place)))
    return ":" in place.partition("/")[0]


def _vital(call: Call, sources: list[str], destination: str, folder: str) -> str:
    """Why the destination must not be replaced, if `rm -r` of it would be refused."""
    path = destination
    if _is_remote(call, destination):
        path = destination.partition(":")[2]
        if call.program != "rsync" or path.startswith((":", "//")):
            return ""
        if path.rstrip("/") in ("", "~", ".") and not path.startswith("/"):
            return f"it replaces the home folder at {shown(destination)}"
        if not path.replace(UNSET, "").startswith("/"):
            return ""
    # Keeping a copy of a folder at the same path on another machine is what mirroring is for.
    is_replica = path.rstrip("/") and any(one.rpartition(":")[2].rstrip("/") == path.rstrip("/") for one in sources)
    if is_replica or path.rstrip("/") in pack_words("mirrors", "deploy_folders"):
        return ""
    removal = Call(("rm", "-r", "--", path), call.context, call.scope, call.disk)
    return findings(removal, grammar("rm").read(removal.argv[1:]), folder).get("vital-path", "")


def _is_empty(call: Call, source: str, earlier: Sequence[Argv]) -> bool:
    """Whether the source is a folder with nothing in it, at the time of the call."""
    if _is_remote(call, source) and call.program not in ("mc", "mcli"):
        return False
    name = os.path.normpath(source.removesuffix("*"))
    paths = call.paths(name)
    # Any other program may fill the folder, as a build does.
    idle = pack_words("mirrors", "idle_programs")
    busy = [place for place, argv in enumerate(earlier) if program_name(argv[0]) not in {*idle, *call.context.via}]
    since = earlier[busy[-1] + 1 :] if busy else earlier

    def was_given_to(program: str) -> bool:
        return any(argv[0] == program and name in map(os.path.normpath, argv[1:]) for argv in since)

    if any(map(_has_entries, paths)) and call.disk.real and not was_given_to("rm"):
        return False
    if fits("|".join(pack_words("mirrors", "empty_names")), os.path.basename(name).lower()):
        return True
    if not is_known(name):
        return bool(re.fullmatch(r"/tmp/tmp\.[^/]+", name)) and any(argv[0] == "mktemp" for argv in since)
    return (was_given_to("mkdir") and (not busy or was_given_to("rm"))) or (
        not busy and any(map(call.disk.is_folder, paths))
    )


def _has_entries(path: str) -> bool:
    """A folder that cannot be read may hold anything."""
    return is_known(path) and os.path.isdir(path) and (not os.access(path, os.R_OK) or bool(os.listdir(path)))
