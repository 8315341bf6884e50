"""Simple ways to read an argument list, for programs that have no grammar."""

from __future__ import annotations

import re
from collections.abc import Collection

Argv = tuple[str, ...]


def quote(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def operands_of(argv: Argv) -> list[str]:
    return [word for word in argv[1:] if word == "-" or not word.startswith("-")]


def values_of(words: Argv, names: Collection[str]) -> list[str]:
    """The values of some options, wherever they stand."""
    pairs = zip(words, (*words[1:], ""), strict=False)
    return [word.partition("=")[2] or following for word, following in pairs if word.partition("=")[0] in names]


def after_dashes(words: Argv) -> Argv:
    """The words without a leading `--`."""
    return words[1:] if words[:1] == ("--",) else words


def edits_in_place(argv: Argv) -> bool:
    return any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in argv[1:])


def shell_options(words: Argv) -> tuple[str, Argv]:
    """A shell's option letters and its operands. `--version` and `--help` count as `n`, which runs nothing."""
    letters, position = "", 0
    while position < len(words) and words[position].startswith(("-", "+")):
        word = words[position]
        position += 1
        if word in ("-", "--"):
            break
        if word.startswith("--"):
            letters += {"--version": "n", "--help": "n", "--command": "c"}.get(word, "")
            if word in ("--rcfile", "--init-file"):
                position += 1
        else:
            if word[0] == "-":
                letters += word[1:]
            else:
                # `+n` cancels `-n`; to be safe, every `+` option does. `+c` works like `-c`.
                letters = letters.replace("n", "") + ("c" if "c" in word else "")
            # Each -o or -O takes the next word as its value.
            position += word.lower().count("o")
    return letters, words[position:]
