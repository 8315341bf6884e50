"""The commands that `find` runs, and the paths that it prints."""

from __future__ import annotations

from .call import Call
from .process import ShellProcess
from .values import MAX_EXPANSIONS, UNKNOWN, is_fully_unknown

# The tests that narrow a search so little that it still covers the whole folder: always, or with these values.
_UNSELECTIVE = ("-mindepth", "-maxdepth", "-depth", "-xdev", "-mount", "-print", "-print0")
_UNSELECTIVE_WITH = {"-type": ("f", "d"), "-name": ("*",), "-iname": ("*",), "-path": ("*",)}
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def follow_find(shell: ShellProcess, call: Call) -> str:
    words = tuple(word for word in call.argv[1:] if word not in ("-H", "-L", "-P"))
    first = next((n for n, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    commands, tests, rest = list[list[str]](), [], iter(words[first:])
    for word in rest:
        if word in _RUNS:
            commands.append([])
            while (argument := next(rest, ";")) != ";" and not (argument == "+" and commands[-1][-1:] == ["{}"]):
                commands[-1].append(argument)
        elif word == "-delete":
            commands.append(["rm", "-r", "{}"])
        elif word in _UNSELECTIVE_WITH:
            if next(rest, "") not in _UNSELECTIVE_WITH[word]:
                tests.append(word)
        elif word.startswith("-") and word not in _UNSELECTIVE:
            tests.append(word)
    # `find ""` is an error, so an unset variable here does not stand for `/` as it does in `rm -r "$DIR"/*`.
    roots = [UNKNOWN if is_fully_unknown(root) else root for root in (words[:first] or (".",))[:MAX_EXPANSIONS]]
    for root in roots:
        found = f"{root}/{UNKNOWN}.{UNKNOWN}" if tests else f"{root}/*"
        for command in filter(None, commands):
            # `find` does the descending, so a plain `rm` removes as much as a recursive one.
            command = [command[0], "-r", *command[1:]] if command[0] == "rm" else command
            argv = tuple(word.replace("{}", found) for word in command)
            shell.analyser.start(shell, argv, call.context.through("find"))
    return UNKNOWN if tests or commands else "".join(f"{root}/*\n" for root in roots)
