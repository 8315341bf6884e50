"""Programs that run several of a package's scripts: npm-run-all with run-s and run-p, and concurrently."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from ..argv import quote
from .packages import nearest_package
from .runner import Runner


def follow(runner: Runner) -> None:
    words = runner.call.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    scripts = nearest_package(runner, runner.folder).scripts
    for word in words[:end]:
        pattern, _, arguments = word.partition(" ")
        if runner.call.program == "concurrently":
            # Its other commands are plain shell text, which is followed as for any wrapper.
            found = re.fullmatch(r"(?:npm|pnpm|yarn|bun|node):(.+?)(?:\(!(.+)\))?", pattern)
            fitting = [name for name in scripts if found and fnmatchcase(name, found[1])]
            names = [name for name in fitting if not (found and found[2] and any(map(name.count, found[2].split("|"))))]
        else:
            names = [name for name in scripts if _fits(pattern.split(":"), name.split(":"))]
            arguments = _with_placeholders(arguments, words[end + 1 :])
        for name in names:
            runner.run(f"npm run {quote(name)} {arguments}", runner.call.program, runner.folder, {})


def _fits(pattern: list[str], name: list[str]) -> bool:
    """Whether a script's name fits a pattern, both split at their colons. `**` stands for all further parts."""
    if "**" in pattern:
        pattern = pattern[: pattern.index("**")]
        name = name[: len(pattern)]
    return len(name) == len(pattern) and all(map(fnmatchcase, name, pattern))


def _with_placeholders(text: str, arguments: tuple[str, ...]) -> str:
    def filled(found: re.Match[str]) -> str:
        chosen = arguments if found[1] in "@*" else arguments[int(found[1]) - 1 : int(found[1])]
        return " ".join(map(quote, chosen)) or found[2] or ""

    return re.sub(r"\{([@*]|\d{1,3})(?::[-=]([^}]*))?\}", filled, text)
