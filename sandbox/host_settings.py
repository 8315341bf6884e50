"""The user's variables and settings that are copied into a sandbox: terminal, locale and git identity."""

from __future__ import annotations

import os
import re
import stat
import subprocess
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..policy.errors import SbxError
from ..store import files
from .git.program import config_text

_VARIABLES = re.compile(
    "|".join(
        (
            "TERM|COLORTERM|TERM_PROGRAM|NO_COLOR|FORCE_COLOR|LANG|LANGUAGE|LC_(ALL|CTYPE|COLLATE|MESSAGES|NUMERIC|TIME)",
            "TZ|SHELL|(GIT_)?(EDITOR|PAGER)|VISUAL|LESS|VIRTUAL_ENV|CONDA_PREFIX",
            "GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)",
        )
    )
)
_GIT_KEYS = re.compile(
    r"user\.(name|email)|init\.defaultbranch|core\.(autocrlf|editor)|pull\.(rebase|ff)|push\.(default|autosetupremote)"
    r"|merge\.conflictstyle|rebase\.auto(squash|stash)|filter\.lfs\.(clean|smudge|process|required)"
    r"|url\.https?://.+\.insteadof"
)


def variables() -> dict[str, str]:
    return {name: _without_logins(value) for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}


class HomeFiles(NamedTuple):
    """The files that a sandbox's home folder begins with, by name, and a warning for each that had to be left out."""

    texts: dict[str, str]
    warnings: list[str]


def home_files(git: str | None) -> HomeFiles:
    made = HomeFiles({}, [])
    try:
        git_settings = _git_settings(git)
    except (OSError, subprocess.TimeoutExpired) as error:
        git_settings = []
        made.warnings.append(f"your git settings are not copied into the sandbox: {_cause(error)}")
    ignored = dict(git_settings).get("core.excludesfile", _in_config_folder("git/ignore"))
    makers: dict[str, Callable[[], Iterator[str]]] = {
        ".gitconfig": lambda: _git(git_settings),
        ".config/git/ignore": lambda: _texts(ignored),
    }
    for name, lines in makers.items():
        try:
            if text := _without_logins("".join(f"{line}\n" for line in lines())):
                made.texts[name] = text
        except (SbxError, ValueError) as error:
            made.warnings.append(f"your settings for ~/{name} are not copied into the sandbox: {_cause(error)}")
    return made


def _cause(error: Exception) -> str:
    if isinstance(error, subprocess.TimeoutExpired):
        return "git did not answer in time"
    # A parser's message may quote a line that holds a password.
    return str(error) if isinstance(error, SbxError | OSError) else "the file is not valid"


def _without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _texts(*names: str) -> Iterator[str]:
    """The content of those files that exist. People name /dev/null to switch a file off, so only plain files count."""
    for path in map(os.path.expanduser, filter(None, names)):
        if (status := files.status(path)) and stat.S_ISREG(status.st_mode):
            yield files.read_text(path)


def _in_config_folder(name: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", name)


def _git_settings(git: str | None) -> list[tuple[str, str]]:
    """Git is asked in the current folder, so that an identity chosen by `includeIf` is the one that comes along."""
    if git is None:
        return []
    command = [git, "config", "--global", "--includes", "--null", "--list"]
    listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    entries = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0"))
    return [(key, value) for key, _, value in entries]


def _git(settings: list[tuple[str, str]]) -> Iterator[str]:
    for key, value in settings:
        if _GIT_KEYS.fullmatch(key):
            yield config_text([(key, value)]).rstrip()
