"""Findings: facts about a call that its words alone do not show. A rule asks for one with its `finding` key."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...policy.commands import fits
from ...store import paths
from ...store.policies.packs import shipped_table
from ..integrations.agents import agents_with_hooks
from ..integrations.locations import SHIM_FOLDER, is_shim
from ..shell.analyser import listed
from ..shell.argv import edits_in_place, operands_of, values_of
from ..shell.call import Call
from ..shell.strings import matches
from ..shell.values import UNKNOWN, UNSET, is_fully_unknown, is_known, shown
from .grammar import Arguments
from .users_work import TREE_REMOVERS, git_findings, is_git_history, outside_data, without_wildcards

TERRAFORMS = ("terraform", "tofu", "terragrunt")
# The packs whose rules go by a finding and not by a program.
FINDING_PACKS = {"guard-file": "guard", "device": "rm"}
# The findings about a file that the call changes. They arise only for a program that `may_change_files`.
FILE_FINDINGS = ("guard-file", "device")
_DISKS = "/dev/sd*|/dev/hd*|/dev/vd*|/dev/xvd*|/dev/nvme*|/dev/mmcblk*|/dev/disk*|/dev/rdisk*|/dev/mapper/*|/dev/md*"

_SERVED = "/var/www|/srv|/data|/opt|/mnt|/usr/local|/var/lib/*sql|/var/lib/*sql/data|/var/lib/mongodb|/var/lib/redis"


class _Change(NamedTuple):
    """A path that a call may change."""

    path: str
    # Whether all that is below it goes too.
    is_removed: bool = False
    # Whether a wildcard in it may stand for several folders, as in the paths that `find` gives.
    is_deep: bool = True


def findings(call: Call, arguments: Arguments, folder: str) -> dict[str, str]:
    """The findings about a call, each with a sentence for the refusal. `folder` is where the agent is working."""
    found = {}
    if call.program in TERRAFORMS:
        found["destructive-plan"] = _plan(call, arguments)
    if call.program in ("rm", "chmod", "chown"):
        found["vital-path"] = next(_vital(call, arguments, folder), "")
    if call.program in ("rm", "shred", *TREE_REMOVERS):
        found["outside-data"] = next(outside_data(call, arguments, folder), "")
    if call.program == "git":
        found |= git_findings(call, arguments, folder)
    if call.program in ("gsutil", "gcloud") and any(re.search(r"^gs://.*/\*+$", word) for word in call.argv):
        found["every-object"] = "the address ends in a wildcard"
    for change in _changed_files(call):
        path = change.path
        if fits(_DISKS, path):
            found["device"] = f"{shown(path)} is a disk"
        elif not call.context.remote and _belongs_to_guard(*change):
            found["guard-file"] = f"{shown(path)} belongs to the guard"
    return {name: text for name, text in found.items() if text}


def _plan(call: Call, arguments: Arguments) -> str:
    """Why a `terraform apply PLANFILE` may destroy resources, or "". A plan that this call makes is noted."""

    def located(name: str) -> list[str]:
        return call.paths(os.path.join(arguments.last("-chdir", "-working-dir") or "", name))

    verb, *operands = arguments.words or [""]
    if verb == "plan" and (out := arguments.last("-out")):
        destroys = arguments.last("-destroy", "-replace") not in (None, "false") or any(map(is_fully_unknown, operands))
        for path in located(out):
            call.disk.plans[path] = destroys or call.disk.plans.get(path, False)
    if verb != "apply" or not operands or (arguments.maybe_values and "=" in operands[-1]):
        return ""
    from .terraform_plan import destroyed

    places = located(operands[-1])
    if any(call.disk.plans.get(path) for path in places):
        return "the plan is made with -destroy or -replace"
    readable = False
    for path in places:
        if path in call.disk.plans:
            readable = True
        elif (
            call.disk.real and not call.disk.wrote(path) and os.path.lexists(real := call.disk.origins.get(path, path))
        ):
            addresses = destroyed(real)
            if addresses:
                return _describe_destroyed(addresses)
            readable = addresses is not None
    # Doubt must not stop a build. The shim sees the file when the task gets there.
    return "" if readable or call.context.task else "the plan file cannot be read, so it may destroy resources"


def _describe_destroyed(addresses: list[str]) -> str:
    count = "1 resource" if len(addresses) == 1 else f"{len(addresses)} resources"
    listed_addresses = addresses if len(addresses) <= 10 else [*addresses[:10], "…"]
    return f"the plan destroys or replaces {count}: {', '.join(listed_addresses)}"


def _vital(call: Call, arguments: Arguments, folder: str) -> Iterator[str]:
    """A sentence for each operand that is a system folder, a home folder or the current repository."""
    vital = shipped_table("shell/programs").values["vital"]
    homes = {os.path.normpath(home) for home in (*call.scope.texts("HOME"), os.path.expanduser("~"))}
    # The first operand of chmod and chown is the mode or the owner.
    for name in arguments.words if call.program == "rm" else arguments.words[1:]:
        # With its variable empty, "$DIR"/* is the root.
        name = name if call.context.lenient or name.count(UNSET) > 1 else name.replace(UNSET, "")
        if not name or is_fully_unknown(name[0]):
            continue
        # What `find` picks by name is a part of its folder, though the unknown name could stand for a home folder.
        if call.context.via[-1:] == ("find",) and name.endswith(f"/{UNKNOWN}.{UNKNOWN}"):
            continue
        for path in call.paths(name):
            # `rm link` removes only the link, but `rm link/` and `rm link/*` reach its target.
            follows = call.disk.real and is_known(path) and name.endswith(("/", "*"))
            whole = without_wildcards(path)
            for target in {whole, os.path.realpath(whole) if follows else whole}:
                personal = call.program == "rm" and any(
                    fits(target, home) or home.startswith(f"{target}/") or _is_under(target, home, vital["home"])
                    for home in homes
                )
                system = any(matches(target, one) for one in vital["system"].split())
                # A service's folder is often given to its user. Only the system's own are ruined by that.
                system &= call.program == "rm" or not fits(_SERVED, target) or _opens_to_all(call, arguments)
                if target == "/" or system or personal or _is_anothers_home(target, call, arguments):
                    yield f"it reaches all of {shown(target)}"
                elif call.program == "rm" and call.disk.real and _holds_repository(target, folder):
                    yield f"it reaches all of {shown(target)}, the repository being worked in"
                elif call.program == "rm" and is_git_history(target) and not call.disk.is_temporary(target):
                    yield f"{shown(target)} holds a repository's history"


def _is_anothers_home(path: str, call: Call, arguments: Arguments) -> bool:
    """Whether a path is a home folder, unless `chown` gives it to the user that it is named for."""
    home = re.fullmatch(r"/(?:home|Users)/([^/]+)", path)
    return home is not None and not (call.program == "chown" and arguments.words[0].partition(":")[0] == home[1])


def _opens_to_all(call: Call, arguments: Arguments) -> bool:
    return call.program == "chmod" and bool(re.fullmatch(r"[0-7]*[2367]|0+|.*[ao][+=][rxX]*w.*", arguments.words[0]))


def _is_under(path: str, home: str, names: str) -> bool:
    return os.path.dirname(path) == home and os.path.basename(path) in names.split()


def _holds_repository(path: str, folder: str) -> bool:
    """Whether removing `path` removes the git repository that `folder` is in, or its `.git`."""
    if not f"{folder}/".startswith(path.removesuffix("/.git") + "/"):
        return False
    while folder != path.removesuffix("/.git") and not os.path.exists(f"{folder}/.git"):
        folder = os.path.dirname(folder)
    return path.endswith("/.git") or os.path.exists(f"{path}/.git") or folder != path


def may_change_files(program: str) -> bool:
    """Whether the program is known to change files that its arguments name."""
    is_listed = program in listed("editors") or program in listed("copiers")
    has_destination = program in shipped_table("shell/programs").values["destinations"]
    return is_listed or has_destination or program.startswith(("mkfs", "wipefs"))


def _changed_files(call: Call) -> list[_Change]:
    if not may_change_files(call.program):
        return []
    program, names = call.program, operands_of(call.argv)
    options = shipped_table("shell/programs").values["destinations"].get(program, "").split()
    if program == "dd":
        names = [word[3:] for word in names if word.startswith("of=")]
    elif program in ("sed", "perl") and not edits_in_place(call.argv):
        return []
    elif program == "mv" and (moves := _moves_into_folder(call)):
        return moves
    elif folders := values_of(call.argv, options):
        names = [*folders, *(os.path.join(folders[-1], os.path.basename(name)) for name in names)]
    elif _only_looks_at_disk(program, call.argv) or (
        program == "sqlite3" and {"-readonly", "--readonly"} & {*call.argv}
    ):
        return []
    elif program in listed("copiers"):
        names = [*names[-1:], *(os.path.join(names[-1], os.path.basename(name)) for name in names[:-1])]
    elif program not in listed("editors") and not program.startswith(("mkfs", "wipefs")):
        return []
    changed = (path for name in names if name != "/dev/null" for path in call.paths(name))
    return [_Change(path, is_removed=program in ("rm", "mv")) for path in changed]


def _moves_into_folder(call: Call) -> list[_Change]:
    """The changes of a `mv` into a folder that exists, which loses nothing of what else it holds. Otherwise none."""
    named = values_of(call.argv, ["-t", "--target-directory"])[-1:]
    sources = operands_of(call.argv)
    if named and named[0] in sources:
        sources.remove(named[0])
    folders = [path for name in named or sources[-1:] for path in call.paths(name)]
    sources = sources if named else sources[:-1]
    renames = any(re.match(r"--no-t|--exc|-[a-zA-Z]*T", word) for word in call.argv[1:])
    if renames or not (folders and call.disk.real and all(map(os.path.isdir, folders))):
        return []
    arrivals = [os.path.join(folder, os.path.basename(name.rstrip("/"))) for folder in folders for name in sources]
    return [
        *(_Change(path, is_removed=True) for name in sources for path in call.paths(name)),
        *map(_Change, folders),
        # A folder that arrives may bring the guard's files with it.
        *(_Change(path, is_removed=True, is_deep=False) for path in arrivals),
    ]


def _only_looks_at_disk(program: str, argv: tuple[str, ...]) -> bool:
    """Whether this is a dry run, or a `wipefs` that lists signatures since it was not told which to erase."""
    letters = "".join(word[1:] for word in argv[1:] if re.fullmatch(r"-[a-zA-Z]+", word))
    if program != "wipefs":
        return "-N" in argv if program == "mkfs.xfs" else program.startswith("mkfs.ext") and "-n" in argv
    erases = any(re.match(r"--a|--of|-[a-zA-Z]*[ao]", word) or not is_known(word) for word in argv[1:])
    return "--no-act" in argv or ("n" in letters and "t" not in letters) or not erases


def _belongs_to_guard(path: str, is_removed: bool, is_deep: bool) -> bool:
    home = os.path.expanduser("~")
    folders = [paths.config_dir(), paths.state_dir(), os.path.dirname(os.path.expanduser(SHIM_FOLDER)), paths.shipped()]
    files = [path for agent in agents_with_hooks() for path in agent.hook_paths()]
    removes = is_removed and not f"{home}/".startswith(f"{path}/")
    for one in {path, os.path.realpath(path) if is_known(path) else path}:
        if any(f"{one}/".startswith(f"{folder}/") for folder in folders):
            return True
        for own in (*folders, *files):
            is_named = fits(one, own) and (is_deep or own.count("/") == one.count("/"))
            if is_named or (removes and own.startswith(f"{one}/")):
                return True
    return is_known(path) and is_shim(path)
