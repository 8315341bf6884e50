"""Running the host's git, outside the sandbox, on files that a sandbox may have written."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Mapping

from ...policy.errors import SbxError
from ...policy.text import printable
from ...system import real_paths

# A key as git prints it, with section and name in lower case, and its value.
Setting = tuple[str, str]

_TIMEOUT_SECONDS = 60
_MAX_REMEMBERED = 64
_NO_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": os.devnull, "LC_ALL": "C"}


class GitError(SbxError):
    """A git command that failed, or did not end in time."""


class Git:
    """The host's git program. It reads no config but what it is handed, since a config can name programs to run."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._parsed: dict[bytes, list[Setting]] = {b"": []}

    def run(self, *arguments: str, given: bytes = b"", variables: Mapping[str, str] = {}, folder: str = "/") -> bytes:
        command, environment = [self.path, *arguments], {**_NO_CONFIG, **variables}
        try:
            # In a session of its own, git does not get the Ctrl-C that is meant for the sandbox.
            done = subprocess.run(
                command,
                input=given,
                env=environment,
                cwd=folder,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise GitError("git did not answer in time") from None
        if done.returncode:
            cause = os.fsdecode(done.stderr).partition("\n")[0]
            raise GitError(f"git {arguments[0]} failed: {printable(cause, 200)}")
        return done.stdout

    def parse(self, config: bytes) -> list[Setting]:
        """The settings in a config file's content, without those of the files that it includes."""
        if config not in self._parsed:
            listing = os.fsdecode(self.run("config", "--file", "-", "--no-includes", "--null", "--list", given=config))
            if len(self._parsed) >= _MAX_REMEMBERED:
                self._parsed = {b"": []}
            self._parsed[config] = [setting_of(entry) for entry in listing.split("\0") if entry]
        return self._parsed[config]

    def settings(self, path: str) -> list[Setting]:
        """The settings of one file. A missing file has none, nor has a broken one, with which git cannot start."""
        try:
            return self.parse(real_paths.read(os.path.realpath(path)) or b"")
        except GitError:
            return []


def setting_of(entry: str) -> Setting:
    """Read one entry of `git config --null --list`. A key with no value means true."""
    key, has_value, value = entry.partition("\n")
    return key, value if has_value else "true"


def is_true(value: str) -> bool:
    return value.lower() not in ("", "0", "false", "no", "off")


def config_text(settings: Iterable[Setting]) -> str:
    """A config file with these settings."""
    lines = []
    for key, value in settings:
        group, name = key.rsplit(".", 1)
        section, has_subsection, subsection = group.partition(".")
        header = f"{section} {_quoted(subsection)}" if has_subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'
