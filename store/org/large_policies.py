"""The large policies of a bundle.

The user can write to the cache, so it never stands in for the signature. The bundle signs the digest of each policy's
table, and a cached table is used only if it has that digest. Any other is made afresh from the signed text.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from ...policy.model import Policy
from ...policy.network.host_table import HostTable
from ...policy.network.packed_rules import PackedRules
from ...system.os_errors import ignoring
from ..policies import large_files, list_cache, list_tables
from ..policies.list_cache import Checked
from ..toml_cache import NO_CACHE


def load(file: str, signed: Checked | None, text: Callable[[], Iterable[bytes]], *, whole: bool) -> Policy:
    """`signed` is the publisher's outcome of checking the text, which the first release did not give.

    Unless the policy is wanted `whole`, its table is read when it is first needed.
    """
    if signed is None:
        return _from_text(file, "", text)
    digest = signed.table

    def table() -> HostTable:
        if (found := list_tables.load(_table_file(digest), digest)) is not None:
            return found
        rules = _from_text(file, digest, text).network
        assert isinstance(rules, PackedRules)
        return rules.table

    rules = PackedRules(table)
    if whole:
        _ = rules.table
    return signed.without_network(file, "org")._replace(network=rules)


def keep_only(digests: Collection[str]) -> None:
    """Delete the cached tables of earlier bundles."""
    with ignoring(*NO_CACHE):
        for name in set(os.listdir(_table_file(""))).difference(digests):
            # A hidden file is a table that another process is writing.
            if not name.startswith("."):
                with suppress(FileNotFoundError):
                    os.unlink(_table_file(name))


def _from_text(file: str, digest: str, text: Callable[[], Iterable[bytes]]) -> Policy:
    from ..policies import list_process

    packed = list_process.run(list_process.Job(file, "org", _table_file(digest)), text())
    return large_files.policy(packed, file, "org")


def _table_file(digest: str) -> str:
    return os.path.join(list_cache.root(), "org", digest)
