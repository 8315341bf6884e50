"""A list of everything that is piped to a command that deletes, as in `redis-cli --scan | xargs redis-cli del`."""

from __future__ import annotations

from collections.abc import Sequence

from ..shell.call import Call
from ..shell.values import program_name
from .grammar import Arguments, grammar

# Between the listing and the deletion, these leave no line out.
_PASS_EVERY_LINE = ("xargs", "parallel", "sed", "cut", "tr", "sort", "uniq", "tee", "cat")
_GIT_FILTERS = {"--merged", "--no-merged", "--contains", "--no-contains", "--points-at", "--show-current"}


def bulk_delete(call: Call, earlier: Sequence[Sequence[str]]) -> str:
    """A sentence if the call's arguments come from the same program's unfiltered list, or ""."""
    source = next((argv for argv in reversed(earlier) if program_name(argv[0]) not in _PASS_EVERY_LINE), None)
    if source is None or program_name(source[0]) != call.program:
        return ""
    listing = grammar(call.program).read(source[1:])
    is_whole = _lists_every_ref(listing) if call.program == "git" else _lists_every_key(listing)
    return "it is fed a list of all of them" if is_whole else ""


def _lists_every_ref(listing: Arguments) -> bool:
    return listing.words in (["tag"], ["branch"], ["tag", "*"]) and not _GIT_FILTERS & listing.options.keys()


def _lists_every_key(listing: Arguments) -> bool:
    is_scan = "--scan" in listing.options and listing.last("--pattern") in (None, "", "*")
    return is_scan or listing.words == ["keys", "*"]
