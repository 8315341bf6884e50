"""Which of git's requests over HTTP one is, and for which repository."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from ...policy.git_confinement import Repository
from ...policy.network.http_rules import path_interpretations
from ..github.hosts import repositories_host
from ..json_body import json_body
from ..request import READ_METHODS, ApiRequest
from .push import PushReader

Kind = Literal["push", "fetch", "lfs-batch", "lfs"]

MAX_LFS_BATCH_BYTES = 1 << 20
# Only a path with one of these needs a closer look.
_HINT = re.compile(r"git-(receive|upload)-pack|lfs|objects|%", re.IGNORECASE)
_ENDINGS: dict[Kind, re.Pattern[str]] = {
    "push": re.compile(r"(.*?)/?git-receive-pack"),
    "lfs-batch": re.compile(r"(.*?)(?:/info/lfs)?/?objects/batch"),
    # GitHub has each upload confirmed at a host of its own, with no `info/lfs` in the path.
    "lfs": re.compile(r"(.+?)/(?:(?:info/lfs|gitlab-lfs)/.+|objects/[0-9a-f]{64}/verify)"),
    "fetch": re.compile(r"(.*?)/?git-upload-pack"),
}


class GitRequest(NamedTuple):
    """A request that may change something, unless its `kind` is `fetch`."""

    kind: Kind
    repository: Repository


def classify(request: ApiRequest) -> GitRequest | None:
    """None for a request that only reads, or is not git's. Where origins may read a path differently, a write wins."""
    if request.methods <= READ_METHODS:
        return None
    media_type = " ".join(request.values("content-type")).lower()
    has_hint = _HINT.search(request.bare_path)
    paths = ["/".join(steps) for steps in path_interpretations(request.path)] if has_hint else []
    for kind, ending in _ENDINGS.items():
        found = [ending.fullmatch(path) for path in paths]
        if kind == "lfs-batch" and "git-lfs" not in media_type and not any("info/lfs" in path for path in paths):
            # Many other APIs have a path that ends so.
            continue
        if any(found) and (kind != "fetch" or all(found)):
            names = {one[1].removesuffix(".git") if one else "" for one in found}
            return GitRequest(
                kind, Repository(repositories_host(request.target), names.pop() if len(names) == 1 else "")
            )
    if "git-receive-pack" in media_type or "git-lfs" in media_type:
        return GitRequest("lfs" if "git-lfs" in media_type else "push", Repository(request.target, ""))
    return None


def is_dumb_push(request: ApiRequest) -> bool:
    """Whether a write goes to a repository's own files, as git's older protocol sends them by WebDAV."""
    return re.search(r"\.git/(refs|objects|info)/", request.bare_path, re.IGNORECASE) is not None


def push_reader(request: ApiRequest) -> PushReader:
    """A reader that has been fed as much of the body as the request has."""
    reader = PushReader(request.values("content-encoding"))
    reader.feed(request.body)
    return reader


def is_lfs_read(request: ApiRequest, git: GitRequest) -> bool:
    """A download asks for its addresses with a POST, and a push checks the locks with one."""
    if git.kind == "lfs":
        return (
            request.methods == {"POST"}
            and bool(git.repository.path)
            and request.bare_path.endswith("/lfs/locks/verify")
        )
    try:
        return bool(git.kind == "lfs-batch" and json_body(request)["operation"] == "download")
    except (ValueError, LookupError, TypeError):
        return False
