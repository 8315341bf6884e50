"""Which guarded programs an argument suggests, for a call such as `$TOOL destroy` whose program is unknown."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache

from ...policy.commands import fits
from ...store.policies.packs import all_packs, derived_from_packs, pack_names, shipped_table
from .grammar import grammar

# From a word, or from a pattern with a star, to the programs that have a shipped rule ending in it.
_Index = dict[str, set[str]]


@lru_cache(maxsize=4096)
def hinted_by(word: str) -> set[str]:
    """The programs that have a shipped rule for this argument."""
    word = word.lower().rstrip("\r")
    by_word, by_pattern = indexes()
    return by_word.get(word, set()).union(*(by_pattern[pattern] for pattern in by_pattern if fits(pattern, word)))


def is_telling(program: str, words: Sequence[str]) -> bool:
    """Whether a rule's words are a sign of its program. One word, such as `prune`, is so only for the commonest."""
    common = shipped_table("commands/index").values["common"].split()
    named = [word for word in words if word.strip("*") and not word.startswith("-")]
    return len(named) > 1 or any(pack in common for pack in pack_names().get(program, ()))


@cache
def indexes() -> tuple[_Index, _Index]:
    """They are kept on the disk, since making them reads every pack."""
    return derived_from_packs("hints", _make_indexes, code_file=__file__)


def _make_indexes() -> tuple[_Index, _Index]:
    by_word: _Index = {}
    by_pattern = {"* *": {program for program in pack_names() if "statements" in grammar(program).settings}}
    for program, *words in (one for pack in all_packs() for rule in pack.commands for one in rule.spellings):
        programs = {name for name in program.split("|") if is_telling(name, words)}
        last = next((word for word in reversed(words) if not word.startswith("-")), "-*")
        for choice in last.split("|"):
            (by_pattern if "*" in choice else by_word).setdefault(choice, set()).update(programs)
    return by_word, by_pattern
