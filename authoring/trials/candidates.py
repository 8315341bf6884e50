"""The snapshot that would be in force with some policy files in place of this machine's. Nothing is written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...policy.engine import Engine
from ...policy.errors import SbxError
from ...policy.model import Governance, Policy, Source
from ...store import files, paths
from ...store.policies import profiles
from ...store.policies.parse import parse_policy
from ...store.sandboxes import Sandbox
from ...store.snapshot import PolicySource, Snapshot
from ...store.toml_reader import FileError

UNNAMED_ORGANISATION = "your organisation"


class Candidate(NamedTuple):
    """A policy with its text. That is read once, as the file may be a pipe."""

    policy: Policy
    text: str


def load_all(named: Iterable[str], *, as_org: bool) -> tuple[list[Candidate], list[SbxError]]:
    """The files that load, and the errors of the others."""
    by_name: dict[str, Candidate] = {}
    errors = []
    for path in _files_in(named):
        try:
            loaded = _load(path, as_org)
            if (earlier := by_name.setdefault(loaded.policy.name, loaded)) is not loaded:
                clash = f'{earlier.policy.file} and {path} are both named "{loaded.policy.name}"'
                raise SbxError(clash, "give each a name of its own")
        except SbxError as error:
            errors.append(error)
    return list(by_name.values()), errors


def _files_in(named: Iterable[str]) -> list[str]:
    """A folder stands for the policy files in it. A file that is named twice counts once."""
    found: dict[str, str] = {}
    for path in map(os.path.expanduser, named):
        if not (inside := sorted(files.listing(path, ".toml")) if os.path.isdir(path) else [path]):
            raise SbxError(f"{path} holds no .toml file")
        found |= {os.path.realpath(one): one for one in inside}
    return list(found.values())


def _load(path: str, as_org: bool) -> Candidate:
    """A file with a table that only an organisation may have is taken as an organisation's."""
    if not (text := files.read_text(path)).strip():
        raise FileError(path, 0, "is empty")
    if not as_org:
        # Any other mistake is raised again below.
        with suppress(FileError):
            return Candidate(parse_policy(text, path, "local"), text)
    return Candidate(parse_policy(text, path, "org"), text)


def in_place(candidates: Sequence[Policy]) -> Snapshot:
    """If any is an organisation's, all replace the organisation's policies; otherwise they replace the local ones.

    Approvals are left out, so that a verdict is the policy's own.
    """
    now = PolicySource().current()
    source: Source = "org" if any(policy.source == "org" for policy in candidates) else "local"
    replaced_folder = paths.policies_dir() + os.sep if source == "local" else None
    for problem in now.problems:
        if not (replaced_folder and str(problem).startswith(replaced_folder)):
            raise problem
    governance, refusal = now.engine.governance, now.engine.refusal
    if source == "org":
        governance = (governance or Governance(UNNAMED_ORGANISATION))._replace(
            api_hosts=tuple(pair for policy in candidates for pair in policy.api_hosts),
            server_names=tuple(name for policy in candidates for name in policy.server_names),
        )
    if source == "org" or (refusal and refusal.rule == "policy-error"):
        refusal = None
    kept = [policy for policy in now.engine.policies if policy.source != source]
    policies = sorted([*(one._replace(source=source) for one in candidates), *kept], key=_order)
    engine = Engine(policies, governance=governance, refusal=refusal, home=os.path.realpath(os.path.expanduser("~")))
    return now._replace(engine=engine, problems=(), refusing=None)


def with_profile(snapshot: Snapshot, sandbox: str, profile: str) -> Snapshot:
    record = snapshot.sandboxes.get(sandbox, Sandbox(sandbox))._replace(profile=profiles.check(snapshot, profile))
    return snapshot._replace(sandboxes={**snapshot.sandboxes, sandbox: record})


def _order(policy: Policy) -> int:
    """As in a real snapshot, so that the same one of two equal rules is named."""
    return ("org", "local", "kit").index(policy.source)
