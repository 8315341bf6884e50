"""Saving an imported list as a local policy of its own, which the next import of that name replaces."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.model import NetworkRule, Policy
from ...store import files, paths
from ...store.policies.edit import wait_until_held
from ...store.policies.parse import check_name
from ...store.policies.render import policy_text
from ...store.toml_reader import FileError
from .reading import Reading, Side

_HEADER = "# Written by `sbx policy import`, and replaced by the next import of this name. From: "
_MAX_HEADER = 1 << 15


class Saved(NamedTuple):
    """An imported list as it was saved. `replaced` are the sides of the earlier lists whose place it took."""

    policy: str
    rule: NetworkRule
    replaced: list[Side]


def default_name(source: str) -> str:
    stem = os.path.splitext(os.path.basename(source))[0]
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", stem).lstrip("_.-")[:40] or "list"


def save(reading: Reading, source: str, name: str | None, sandbox: str | None) -> Saved:
    """`source` tells one file from another of the same name. When this returns, the list holds."""
    policy = check_name(name or default_name(source), "list")
    path, other_path = (_path(policy, side, sandbox) for side in (reading.side, reading.other_side))
    rule = NetworkRule(os.path.basename(path).removesuffix(".toml"), reading.side, tuple(reading.patterns), policy)
    scope = f"sandbox:{check_name(sandbox)}" if sandbox else "all"
    text = f"{_HEADER}{json.dumps(source)}\n{policy_text(Policy(policy, scope=scope, network=(rule,)))}"
    if len(text) > files.MAX_FILE_BYTES:
        raise FileError(reading.file, 0, f"would make a policy over the limit of {files.MAX_FILE_BYTES >> 20} MiB")
    # A file with both sides is imported twice. Any other was imported for the wrong side before.
    keeps_other = reading.for_other_side or reading.has_two_sides
    earlier = {reading.side: path} | ({} if keeps_other else {reading.other_side: other_path})
    with files.locked(paths.policies_dir()):
        replaced = [side for side, file in earlier.items() if _may_replace(file, None if name else source)]
        files.write_atomic(path, text)
        if reading.other_side in replaced:
            os.unlink(other_path)
    wait_until_held(path, "local")
    return Saved(policy, rule, replaced)


def _path(policy: str, side: Side, sandbox: str | None) -> str:
    return os.path.join(paths.policies_dir(), f"import-{policy}-{side}{f'@{sandbox}' if sandbox else ''}.toml")


def _may_replace(path: str, source: str | None) -> bool:
    """Whether there is an earlier import here. Raises for a file that is no import, or is one of another `source`."""
    if not files.exists(path):
        return False
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(_MAX_HEADER).rstrip()
    if not header.startswith(_HEADER):
        raise SbxError(f"{path} was not written by an import, so it is left as it is", "choose another --name")
    if source is not None and header != _HEADER + json.dumps(source):
        raise SbxError(
            f'a list named "{default_name(source)}" was imported from {header.removeprefix(_HEADER)}',
            f"give --name {default_name(source)} to replace it, or another name to keep both",
        )
    return True
