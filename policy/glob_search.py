"""Following many globs at once down a tree of folders, at a cost that hardly grows with their number or shape."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby

from .globs import Glob

_WILDCARD = re.compile(r"[*?\[]")
# A class of characters as fnmatch reads one, or any one character.
_TOKEN = re.compile(r"\[!?+\]?+[^\]]*\]|.", re.DOTALL)


class GlobSearch:
    """The state of a search in one folder: how far each glob has come on the way there. False if none can match below.

    It finds each path that a glob matches, with a closing `**` left off. Below such a path it finds those whose names
    fit the glob's last segment too.
    """

    __slots__ = ("_nodes",)

    def __init__(self, nodes: set[_Node]) -> None:
        self._nodes = nodes

    @classmethod
    def at_root(cls, globs: Iterable[Glob]) -> GlobSearch:
        root = _Node()
        for glob in globs:
            for segments in glob.alternatives:
                root.add(segments)
        return cls({node for node in (root, root.deep) if node and (node.children or node.endings)})

    def __bool__(self) -> bool:
        return bool(self._nodes)

    @property
    def is_within_match(self) -> bool:
        """Whether a glob matches this folder or one above it."""
        return any(node.follows_match for node in self._nodes)

    def enter(self, *names: str) -> GlobSearch:
        """The search in a folder below this one."""
        nodes = self._nodes
        for name in names:
            reached = [node.children[glob] for node in nodes for glob in node.child_names.fitting(name)]
            nodes = {node for node in nodes if node.is_deep}
            if reached:
                nodes.update(reached, [node.deep for node in reached if node.deep])
        return self if nodes == self._nodes else GlobSearch(nodes)

    def found_among(self, names: Sequence[str]) -> set[str]:
        """Those of this folder's entries that the search finds."""
        found: set[str] = set()
        for node in self._nodes:
            if node.endings:
                found |= node.ending_names.select(names)
        return found


class _Node:
    """A node of a trie of globs by segment, so that globs which begin alike are followed as one."""

    def __init__(self, *, is_deep: bool = False) -> None:
        # A deep node stands for `**`, and so stays in the search in every folder below.
        self.is_deep = is_deep
        self.deep: _Node | None = None
        self.children: dict[str, _Node] = {}
        self.endings: set[str] = set()
        self.follows_match = False

    def add(self, segments: Sequence[str]) -> None:
        segments = list(segments)
        while segments and segments[-1] == "**":
            segments.pop()
        node = parent = self
        for segment in segments:
            parent, node = node, node.step(segment)
        last = segments[-1] if segments else "*"
        below = node.step("**")
        below.follows_match = True
        parent.endings.add(last)
        below.endings.add(last)

    @cached_property
    def child_names(self) -> _NameGlobs:
        return _NameGlobs(self.children)

    @cached_property
    def ending_names(self) -> _NameGlobs:
        return _NameGlobs(self.endings)

    def step(self, segment: str) -> _Node:
        if segment != "**":
            return self.children.setdefault(segment, _Node())
        if self.is_deep:
            return self
        self.deep = self.deep or _Node(is_deep=True)
        return self.deep


class _NameGlobs:
    """A set of globs for one name. Plain names are looked up, and the others share one regular expression."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._wild = sorted(filter(_WILDCARD.search, globs))
        self._plain = set(globs).difference(self._wild)
        self._match = re.compile(_merged(sorted(map(_expressions, self._wild))), re.DOTALL).match

    def select(self, names: Sequence[str]) -> set[str]:
        """The names that fit any of the globs."""
        plain = self._plain.intersection(names) if self._plain else set()
        return plain.union(filter(self._match, names)) if self._wild else plain

    def fitting(self, name: str) -> list[str]:
        """The globs that a name fits. They are found by halving, as one such as `*` may stand among thousands."""
        plain = [name] if name in self._plain else []
        if not self._wild or not self._match(name):
            return plain
        if len(self._wild) == 1:
            return plain + self._wild
        return plain + [glob for half in self._halves for glob in half.fitting(name)]

    @cached_property
    def _halves(self) -> tuple[_NameGlobs, _NameGlobs]:
        middle = len(self._wild) // 2
        return _NameGlobs(self._wild[:middle]), _NameGlobs(self._wild[middle:])


def _expressions(glob: str) -> list[str]:
    """A glob as a sequence of regular expressions, of which only the last holds the end of the name.

    All from the second `*` on is left to fnmatch, whose expression cannot backtrack without bound on a hostile name.
    """
    parts: list[str] = []
    for token in _TOKEN.finditer(glob):
        if token[0] == "*" and ".*" in parts:
            return [*parts, fnmatch.translate(glob[token.start() :])]
        if len(token[0]) > 1:
            # fnmatch closes its expression with a two-character anchor.
            parts.append(fnmatch.translate(token[0])[:-2])
        else:
            parts.append({"*": ".*", "?": "."}.get(token[0]) or re.escape(token[0]))
    return [*parts, r"\Z"]


def _merged(sequences: list[list[str]], start: int = 0) -> str:
    """One expression for sorted sequences, from `start` on, in which a shared beginning is matched only once."""
    choices = []
    for _, alike in groupby(sequences, key=lambda parts: parts[start]):
        group, end = list(alike), start
        while end < len(group[0]) and group[0][end] == group[-1][end]:
            end += 1
        choices.append("".join(group[0][start:end]) + (_merged(group, end) if end < len(group[0]) else ""))
    return f"(?:{'|'.join(choices)})"
