"""The git settings that cannot make the host's git run a program."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable

from ...policy.text import printable
from ...system.file_paths import links_on_the_way
from ..git.program import Setting
from ..git.repository import is_git_folder
from ..layout import Layout
from ..mount_decision import is_reserved

_ANY_VALUE = re.compile(
    r"branch\..+\.(merge|rebase|description|vscode-merge-base|gh-merge-base|github-pr-owner-number)"
    r"|remote\..+\.(fetch|tagopt|prune|gh-resolved)|submodule\..+\.(active|branch)|submodule\.active"
    r"|user\.(name|email)|pull\.(rebase|ff)|push\.(default|autosetupremote)|fetch\.prune|rerere\.enabled"
    r"|core\.(autocrlf|eol|filemode|ignorecase|sparsecheckout|sparsecheckoutcone)"
    r"|lfs\.repositoryformatversion|lfs\..+\.(access|locksverify)"
)
_URL_KEY = re.compile(r"remote\..+\.(url|pushurl)|submodule\..+\.url")
_REMOTE_KEY = re.compile(r"branch\..+\.(remote|pushremote)|remote\.pushdefault")
# What `git init`, `git clone` and `git submodule` write, and nobody needs to hear of.
_OF_A_NEW_REPOSITORY = re.compile(
    r"core\.(repositoryformatversion|bare|logallrefupdates|symlinks|precomposeunicode|worktree)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)|index\.sparse"
    r"|remote\..+\.(promisor|partialclonefilter|mirror)"
)
# Any other scheme, and `NAME::`, starts a helper program. ssh would read a leading dash as an option.
_LOGIN_AND_HOST = r"(\w[\w.%:+-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])"
_NETWORK_URL = re.compile(
    rf"(https?|ssh|git)://{_LOGIN_AND_HOST}(:\d+)?/[^\0-\x1f]*|{_LOGIN_AND_HOST}:(?![:-]|//)[^\0-\x1f]+", re.ASCII
)


class HarmlessSettings:
    """The judge of a setting that a sandbox made. `guarded` are the git folders with protected hooks and config."""

    def __init__(self, layout: Layout, guarded: Container[str]) -> None:
        self._layout, self._guarded = layout, guarded

    def may_pass_on(self, key: str, values: Iterable[str], git_folder: str, remotes: Container[str]) -> bool:
        """Whether the real config may be given these values for a key. With none, the key is taken away."""
        if _URL_KEY.fullmatch(key):
            return all(self._is_harmless_url(value, git_folder) for value in values)
        if _REMOTE_KEY.fullmatch(key):
            # Git takes a word that names no remote for a folder.
            return all(value == "." or value in remotes or _NETWORK_URL.fullmatch(value) for value in values)
        return bool(_ANY_VALUE.fullmatch(key))

    def _is_harmless_url(self, url: str, git_folder: str) -> bool:
        """A push to a folder runs that repository's hooks, so it must be one that the sandbox could not prepare."""
        if _NETWORK_URL.fullmatch(url):
            return True
        if ":" in url.removeprefix("file://") or "%" in url or url.startswith(("~", "-")):
            return False
        spelt = os.path.join(os.path.dirname(git_folder), url.removeprefix("file://"))
        if any(is_reserved(link) or self._layout.kind(link) == "write" for link in links_on_the_way(spelt)):
            return False
        real = os.path.realpath(spelt)
        folder = f"{real}/.git" if os.path.isdir(f"{real}/.git") else real
        return folder in self._guarded or (is_git_folder(folder) and self._layout.kind(folder) != "write")


def without_logins(text: str) -> str:
    """A key or a URL as it may be shown."""
    return printable(re.sub(r"(?<=://)[^/\s]*@", "", text), 1000)


def is_remote_url(key: str) -> bool:
    return key.startswith("remote.") and bool(_URL_KEY.fullmatch(key))


def suspect(settings: Iterable[Setting]) -> list[Setting]:
    """Those of a config file's settings that a person should look at, if a sandbox may have written them."""
    return [(key, value) for key, value in settings if not _is_ordinary(key, value)]


def _is_ordinary(key: str, value: str) -> bool:
    if _URL_KEY.fullmatch(key) or _REMOTE_KEY.fullmatch(key):
        return bool(_NETWORK_URL.fullmatch(value)) or not ("::" in value or "://" in value.removeprefix("file://"))
    return bool(_ANY_VALUE.fullmatch(key) or _OF_A_NEW_REPOSITORY.fullmatch(key))
