"""Brace expansion: `a{b,c}` and `{1..3}`."""

from __future__ import annotations

import re

from .syntax import Part, Text, Word, literal
from .values import MAX_DEPTH, MAX_EXPANSIONS, MAX_WORDS, UNKNOWN, over_limit


def expand_braces(word: Word) -> list[Word]:
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.value for part in word):
        return [word]
    atoms: list[Part] = []
    for part in word:
        plain = literal((part,))
        atoms += [Text(piece, False) for piece in re.split(r"([{},])", plain) if piece] if plain else [part]
    done: list[Word] = []
    waiting = [(tuple(atoms), 0)]
    while waiting:
        current, level = waiting.pop()
        expanded = _expand_one(current)
        if expanded is None:
            done.append(current)
        else:
            waiting += [(result, level + 1) for result in reversed(expanded)]
        if len(done) + len(waiting) > MAX_WORDS or level > MAX_DEPTH:
            raise over_limit(f"braces expand to more than {MAX_WORDS:,} words")
    return done


def _expand_one(atoms: Word) -> list[Word] | None:
    """Expand the leftmost pair of braces that holds a list or a range."""
    opened: list[list[int]] = []
    best: tuple[int, int, list[Word]] | None = None
    for position, atom in enumerate(atoms):
        text = literal((atom,))
        if text == "{":
            opened.append([position])
        elif text == "," and opened:
            opened[-1].append(position)
        elif text == "}" and opened:
            cuts = [*opened.pop(), position]
            choices = [atoms[cuts[n] + 1 : cuts[n + 1]] for n in range(len(cuts) - 1)]
            if len(choices) == 1:
                choices = [(Text(item, False),) for item in _sequence(literal(choices[0]))]
            if choices and (best is None or cuts[0] < best[0]):
                best = cuts[0], position, choices
    return best and [atoms[: best[0]] + choice + atoms[best[1] + 1 :] for choice in best[2]]


def _sequence(text: str) -> list[str]:
    found = re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})(\.\.-?\d+)?|([a-zA-Z])\.\.([a-zA-Z])(\.\.-?\d+)?", text)
    if not found:
        return []
    first, last = (int(found[1]), int(found[2])) if found[1] else (ord(found[4]), ord(found[5]))
    if abs(last - first) >= MAX_EXPANSIONS or found[3] or found[6] or re.search(r"\b0\d", text):
        return [UNKNOWN]
    step = 1 if last >= first else -1
    return [str(n) if found[1] else chr(n) for n in range(first, last + step, step)]
