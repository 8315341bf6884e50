"""Which calls throw away files or stashes that may be saved nowhere else, so that a checkpoint must come first."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, product

from ...store.checkpoints.discard import OVERWRITE, REMOVAL, REVERSION, STASH, WORKTREE, Discard
from ...system.file_paths import is_within
from ..shell.argv import operands_of, values_of
from ..shell.call import Call
from ..shell.values import MARKERS, UNKNOWN, is_exact, is_known
from .grammar import Arguments, grammar

_REMOVERS = ("rm", "grm", "unlink", "shred", "srm", "truncate", "rimraf", "del-cli")
_FINDERS = ("find", "gfind")
_SEQUENCES = "merge|rebase|cherry-pick|revert|am"
# These may take files that git does not track.
_TAKE_UNTRACKED = ("clean", "mv", "submodule", "apply")
# How the analysis ends the path of a file that `find` selects.
_SELECTED = f"/{UNKNOWN}.{UNKNOWN}"
# What bash's `extglob` adds, such as `!(keep)`.
_EXTENDED_PATTERN = r"[!@+*?]\([^/]*\)"
# For the shims' tables: each git subcommand that may discard, and a pattern that some argument must fit if it does.
GIT_TRIGGERS = {
    "checkout|restore|reset|clean|switch|checkout-index|read-tree": (),
    "stash": ("drop|clear",),
    "worktree": ("remove",),
    "rm|mv|submodule": ("-*f*",),
    "apply": ("-*R*|--r*",),
    _SEQUENCES: ("--a*|--s*",),
}


class Discards:
    """An observer of an analysis. `found` has what its calls discard, each with the arguments of the call."""

    def __init__(self) -> None:
        self.found: dict[Discard, tuple[str, ...]] = {}
        # The names that the latest `find` selects, as globs. It reports its commands with those left unknown.
        self._searched_names = ["*"]
        # The source and the destination of each `mv` so far.
        self._moves: dict[tuple[str, str], None] = {}
        self._has_moved_stashes = False

    def observe(self, call: Call) -> None:
        if call.context.remote or call.context.guess:
            return
        for discard in self._of(call):
            self.found.setdefault(discard, call.argv)

    def _of(self, call: Call) -> Iterator[Discard]:
        if call.program != "xargs" and not _is_given_names(call):
            # What `xargs` reads after any other program need not come from `find`.
            self._searched_names = ["*"]
        if call.program in _FINDERS:
            self._searched_names = _searched_names(call.argv)
        elif call.program in ("mv", "gmv"):
            self._moves |= dict.fromkeys(_moves(call))
        elif call.program in _REMOVERS and not {"--help", "--version"} & {*call.argv[1:2]}:
            for name in filter(None, _file_operands(call.argv)):
                for path in call.paths(name):
                    for one in self._with_first_names(self._selected(call, path)):
                        yield from () if call.disk.is_temporary(one) else _readings(REMOVAL, one)
        elif call.program == "rsync" and _is_deleting_mirror(call.argv):
            for path in call.paths(operands_of(call.argv)[-1]):
                yield from _readings(REMOVAL, path)
        elif call.program == "git" and not (arguments := grammar("git").read(call.argv[1:])).asks_help:
            for folder in git_folders(call, arguments):
                if not call.disk.is_temporary(folder):
                    yield from self._of_git(folder, arguments)

    def _selected(self, call: Call, path: str) -> list[str]:
        """The patterns that a path stands for, if it comes from `find`."""
        root = path.removesuffix(_SELECTED if path.endswith(_SELECTED) else f"/{UNKNOWN}")
        if root == path or not _is_given_names(call):
            return [path]
        # `find` tests the path that it starts from as well.
        parent, last = os.path.split(root)
        names = self._searched_names
        own = [root for name in names if fnmatchcase(last, name) and os.path.lexists(root)]
        if is_exact(root):
            return [*own, *(f"{root}/{UNKNOWN}/{name}" for name in names)]
        return [*own, *(one for name in names for one in (f"{parent}/{name}", f"{root}/{UNKNOWN}{name}"))]

    def _with_first_names(self, paths: list[str]) -> list[str]:
        """In `mv src old && rm -r old`, the files are still under their first name when they are saved."""
        found = {path: _files(REMOVAL, path).path for path in paths}
        for source, destination in reversed(self._moves):
            if any(is_within(one, destination) or is_within(destination, one) for one in found.values()):
                found[source] = _files(REMOVAL, source).path
        return list(found)

    def _of_git(self, folder: str, arguments: Arguments) -> Iterator[Discard]:
        verb, *operands = arguments.words or [""]
        place = _readings(OVERWRITE, folder)[-1].path
        if verb == "mv" and operands:
            *sources, target = (os.path.normpath(os.path.join(folder, name)) for name in operands)
            self._moves |= dict.fromkeys(product(sources, [_files(REMOVAL, target).path]))
        if verb == "stash":
            if operands[:1] in (["drop"], ["clear"]):
                # After another stash command of the same text, the number no longer tells which stash is meant.
                is_plain = operands[0] == "drop" and not self._has_moved_stashes
                yield Discard(STASH, place, _stash_number(operands[1:]) if is_plain else "")
            self._has_moved_stashes |= operands[:1] not in (["list"], ["show"], ["apply"])
        elif verb == "worktree":
            if operands[:1] == ["remove"] and "--force" in arguments.options:
                yield from (Discard(WORKTREE, place, name if is_exact(name) else "") for name in operands[1:])
        elif (names := _overwritten(verb, operands, arguments, folder)) is not None:
            # A name that begins with a colon has git's own kind of pattern in it.
            paths = [os.path.normpath(os.path.join(folder, name)) for name in names if not name.startswith(":")]
            for path in paths if paths and len(paths) == len(names) else [folder]:
                yield from _readings(OVERWRITE if verb in _TAKE_UNTRACKED else REVERSION, path)


def git_folders(call: Call, arguments: Arguments) -> list[str]:
    """The folders that a call of git may work in."""
    trees = arguments.options.get("--work-tree", [])[-1:] or call.scope.environment("GIT_WORK_TREE")
    steps = arguments.options.get("-C", []) if "-C" in _before_subcommand(call, arguments) else []
    return [path for tree in trees for path in call.paths(os.path.join(".", *steps, tree))]


def _before_subcommand(call: Call, arguments: Arguments) -> Sequence[str]:
    """Some subcommands have a `-C` of their own, which names no folder."""
    verb = "".join(arguments.words[:1])
    return call.argv[: call.argv.index(verb, 1)] if verb in call.argv[1:] else call.argv


def _overwritten(verb: str, operands: list[str], arguments: Arguments, folder: str) -> list[str] | None:
    """The paths whose changes a git command throws away: an empty list for all of them, and None for none."""

    def has(*options: str) -> bool:
        return any(option in arguments.options for option in options)

    if has("--dry-run"):
        return None
    if verb == "checkout":
        if arguments.after_dashes:
            return operands[-arguments.after_dashes :]
        if has("--force", "--patch", "-p", "--pathspec-from-file"):
            return []
        if has("-b", "-B", "--orphan", "--detach", "--track", "-t"):
            return None
        # A lone operand is usually a branch.
        may_be_path = any(not is_exact(one) or os.path.lexists(os.path.join(folder, one)) for one in operands)
        return operands if may_be_path or len(operands) > 1 or any(one.startswith(":") for one in operands) else None
    names_paths = {
        "restore": has("--worktree") or not has("--staged"),
        "clean": True,
        "rm": has("--force") and not has("--cached"),
        "mv": has("--force"),
        "checkout-index": has("--force"),
    }
    takes_all = {
        "reset": has("--hard", "--merge"),
        "switch": has("--force", "--discard-changes"),
        "read-tree": has("-u") and has("--reset"),
        "submodule": has("--force") and operands[:1] in (["deinit"], ["update"]),
        "apply": has("-R", "--reverse") and not has("--check", "--cached"),
        **dict.fromkeys(_SEQUENCES.split("|"), has("--abort", "--skip")),
    }
    return operands if names_paths.get(verb) else [] if takes_all.get(verb) else None


def _is_given_names(call: Call) -> bool:
    return bool({"find", "xargs"} & {*call.context.via})


def _file_operands(argv: tuple[str, ...]) -> list[str]:
    end = argv.index("--") if "--" in argv else len(argv)
    return [*operands_of(argv[:end]), *argv[end + 1 :]]


def _moves(call: Call) -> Iterator[tuple[str, str]]:
    names = _file_operands(call.argv)
    folders = values_of(call.argv, ("-t", "--target-directory"))
    for target in folders or names[-1:]:
        sources = (path for name in names if name and name != target for path in call.paths(name))
        yield from product(sources, [_files(REMOVAL, path).path for path in call.paths(target)])


def _readings(kind: str, path: str) -> list[Discard]:
    """A part such as `[id]` may be a pattern, and may be the very name of a file. The most literal reading is last."""
    if (wider := re.sub(_EXTENDED_PATTERN, UNKNOWN, path)) != path and not os.path.lexists(path):
        path = wider
    found = [_files(kind, path)]
    while found[-1].detail:
        count = found[-1].path.rstrip("/").count("/") + 2
        if not os.path.lexists("/".join(path.split("/")[:count])):
            break
        found.append(_files(kind, path, count))
    return found


def _files(kind: str, path: str, literal: int = 0) -> Discard:
    """Split a path at the first part that is a pattern or is not known, after the `literal` first ones."""
    parts = path.split("/")
    known = next((place for place in range(literal, len(parts)) if not is_exact(parts[place])), len(parts))
    pattern = "/".join(parts[known:]).translate(dict.fromkeys(map(ord, MARKERS), "**"))
    return Discard(kind, "/".join(parts[:known]) or "/", pattern)


def _stash_number(names: Sequence[str]) -> str:
    """The number in `stash@{2}` or `2`, or "" if the stash is named in another way."""
    number = names[0].removeprefix("refs/").removeprefix("stash@{").removesuffix("}") if names else "0"
    return number if number.isascii() and number.isdigit() else ""


def _searched_names(argv: Sequence[str]) -> list[str]:
    """Globs of which one fits all that a `find` selects. Any doubt gives `*`."""
    alternatives: list[list[str]] = [[]]
    for before, word in pairwise(argv):
        if word in ("-o", "-or", ","):
            alternatives.append([])
        elif before in ("!", "-not") and word in ("(", "-name"):
            return ["*"]
        elif before == "-name" and is_known(word):
            alternatives[-1].append(word)
    return [names[0] if names else "*" for names in alternatives]


def _is_deleting_mirror(argv: tuple[str, ...]) -> bool:
    operands = operands_of(argv)
    is_local = len(operands) > 1 and ":" not in operands[-1].partition("/")[0]
    return is_local and any(word.startswith("--del") for word in argv) and "--dry-run" not in argv
