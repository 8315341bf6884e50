"""The git settings that hold on the host, in the folder where a run starts."""

from __future__ import annotations

import os
import subprocess

from .program import Git, GitError, Setting, is_true, setting_of

_TIMEOUT_SECONDS = 5
_REPOSITORY_SCOPES = ("local", "worktree")


def user_config_files() -> list[str]:
    """The config files that git reads in every repository, whether or not they exist."""
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    named = filter(None, (os.environ.get(name) for name in ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")))
    files = ("/etc/gitconfig", f"{folder}/git/config", "~/.gitconfig", *named)
    return [path for path in map(os.path.expanduser, files) if os.path.isabs(path)]


class HostSettings:
    """The user's own settings, and apart from them the repository's, which a sandbox may have written."""

    def __init__(self, of_user: list[Setting], of_repository: list[Setting]) -> None:
        self.of_user, self.of_repository = of_user, of_repository
        self.in_force = dict([*of_user, *of_repository])

    @classmethod
    def read(cls, git: Git, folder: str) -> HostSettings:
        """To list the settings runs none of the programs that they name."""
        command = [git.path, "-C", folder, "config", "--show-scope", "--null", "--list"]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise GitError("git did not answer in time") from None
        if done.returncode:
            raise GitError("`git config --list` fails here")
        words = os.fsdecode(done.stdout).split("\0")
        settings = list(zip(words[::2], map(setting_of, words[1::2]), strict=False))
        return cls(
            [setting for scope, setting in settings if scope not in _REPOSITORY_SCOPES],
            [setting for scope, setting in settings if scope in _REPOSITORY_SCOPES],
        )

    def is_on(self, key: str) -> bool:
        return is_true(self.in_force.get(key, ""))
