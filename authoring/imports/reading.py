"""What every format's reader is given, and what it fills in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from ...policy.errors import SbxError
from ...policy.network.hosts import HostError, split_url
from ...policy.network.patterns import normal_form
from ...store.toml_reader import FileError, suggestion

Side = Literal["allow", "deny"]


class Reading:
    """One file's import: the side that is wanted, the patterns found so far, and what the user must be told.

    A *part* is a list with a name inside the file, such as an ACL, a service or a job. `only` picks some of them.
    """

    def __init__(self, file: str, side: Side, only: Sequence[str] = ()) -> None:
        self.file, self.side, self.only = file, side, tuple(only)
        self.patterns: dict[str, None] = {}
        self.entries = 0
        self.parts: list[str] = []
        self.notes: dict[str, None] = {}
        self.left_out: dict[str, None] = {}
        # How many of the file's entries are for the other side.
        self.for_other_side = 0
        # Whether an import for the other side would take other entries than this one.
        self.has_two_sides = bool(only)
        self._known_parts: dict[str, None] = {}

    @property
    def other_side(self) -> Side:
        return "deny" if self.side == "allow" else "allow"

    def add(self, pattern: str) -> None:
        self.patterns[pattern] = None
        self.entries += 1

    def note(self, text: str) -> None:
        self.notes[text] = None

    def leave_out(self, text: str) -> None:
        self.left_out[text] = None

    def takes_part(self, name: str) -> bool:
        self._known_parts[name] = None
        wanted = not self.only or name in self.only
        if not wanted:
            self.leave_out(f'"{name}", which --only does not name')
        elif name not in self.parts:
            self.parts.append(name)
        return wanted

    def refuse_unknown_parts(self) -> None:
        for name in self.only:
            if name not in self._known_parts:
                remedy = suggestion(name, self._known_parts) if self._known_parts else "leave out --only"
                raise FileError(self.file, 0, f'has no list named "{name}" to {self.side}', remedy)


def each_line(text: str, file: str, read: Callable[[str], None]) -> None:
    """Call `read` with each line. An error from it is given the line's number."""
    for number, line in enumerate(text.split("\n"), 1):
        try:
            read(line)
        except FileError:
            raise
        except SbxError as error:
            raise FileError(file, number, str(error), error.remedy) from None


def host_of(entry: str, reading: Reading) -> str:
    """An entry without the scheme and the path of a pasted URL."""
    if not (url := split_url(entry)):
        return entry
    if url.rest not in ("", "/"):
        reading.note(f"a network rule covers all of {url.authority}, not just the URL's path")
    return url.authority


def with_deep_wildcard(entry: str, reading: Reading) -> str:
    """The pattern for an entry of a tool in which `*.example.com` is every name below, at any depth, but not itself."""
    host = host_of(entry.strip(), reading)
    if not host.startswith("*."):
        return exact(host, 'write "*.example.com" for the names below a domain')
    reading.note("in this format * covers any number of labels, so *.example.com is saved as **.*.example.com")
    return normal_form("**.*." + exact(host[2:], "write one * only, as the first label"))


def exact(host: str, remedy: str) -> str:
    """The pattern for an entry that the other tool compares letter by letter, and so never matched if it has a mark."""
    if "*" in host or "?" in host or host.startswith("."):
        raise HostError(host, "is no wildcard in this format, so it matched nothing", remedy)
    return normal_form(host)
