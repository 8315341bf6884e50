"""Which of AWS's operations only read. The guard imports this module, so it must stay cheap to import."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ...policy.commands import fits
from ...store.policies.packs import shipped_table


def is_read(service: str, words: Sequence[str], *, decrypts: bool) -> bool:
    """`words` are those of the operation's name in lower case. `decrypts` says that WithDecryption may be set."""
    name = f"{service}:{''.join(words)}"
    if fits(_patterns("reads"), name):
        return True
    if fits(_patterns("credentials"), name) or (decrypts and may_decrypt(service, words)):
        return False
    verb = next((word for word in words if word not in ("batch", "admin")), "")
    return fits(_patterns("verbs"), verb)


def may_decrypt(service: str, words: Sequence[str]) -> bool:
    return fits(_patterns("decrypting"), f"{service}:{''.join(words)}")


@cache
def _patterns(key: str) -> str:
    return "|".join(shipped_table("aws-reads").values[key].lower().split())
