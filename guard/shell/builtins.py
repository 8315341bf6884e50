"""The builtins that change the shell's own state."""

from __future__ import annotations

from collections.abc import Callable

from . import strings
from .argv import Argv, operands_of
from .call import CallContext
from .process import ShellProcess
from .scope import ANYTHING, ARGUMENTS, one_of, union
from .values import UNKNOWN, is_fully_unknown, is_known


def _letters(argv: Argv) -> str:
    return "".join(word[1:] for word in argv[1:] if word.startswith("-"))


def exports(argv: Argv) -> bool:
    return argv[0] == "export" or "x" in _letters(argv)


def makes_readonly(argv: Argv) -> bool:
    return argv[0] == "readonly" or ("r" in _letters(argv) and argv[0] != "local")


def transforms_value(argv: Argv) -> bool:
    """Whether a declaration has -n, -i, -l or -u, so that a variable does not hold its value as written."""
    return bool({*_letters(argv)} & {*"nilu"})


def declare(shell: ShellProcess, argv: Argv, assigned: list[str]) -> None:
    """Apply `export`, `declare`, `local` and the like to their operands.

    `assigned` names the variables of plain `NAME=value` operands. The walker sets those, and here they only become
    local.
    """
    pairs = [word.partition("=") for word in operands_of(argv)]
    local = argv[0] in ("local", "declare", "typeset") and "g" not in _letters(argv) and bool(shell.locals)
    if local:
        for key, value in shell.scope.save([*assigned, *(name for name, _, _ in pairs)]).items():
            shell.locals[-1].setdefault(key, value)
    for name, equals, text in pairs:
        if transforms_value(argv):
            shell.scope.transformed[name] = [text] if text.isidentifier() else []
        if not is_known(name):
            shell.lose_track()
        elif equals or exports(argv):
            shell.scope.set(name, one_of([text]) if equals else shell.scope.get(name), export=exports(argv))
        elif local:
            shell.scope.set(name, ((),))


def _declare(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    declare(shell, argv, [])


def _cd(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    scope, (target, *_) = shell.scope, operands_of(argv) or shell.scope.texts("HOME")
    if argv[0] == "pushd":
        scope.set("DIRSTACK", scope.get("PWD"))
    if argv[0] == "popd" or target == "-":
        previous = scope.get("DIRSTACK" if argv[0] == "popd" else "OLDPWD")
        scope.set("DIRSTACK", ANYTHING)
        scope.set("PWD", previous, export=True)
    elif is_fully_unknown(target[:1]):
        scope.set("PWD", one_of([UNKNOWN + target[1:]]), export=True)
    else:
        scope.change_folder(target)


def _set(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    for position, word in enumerate(argv[1:], 1):
        named = argv[position - 1].startswith(("-", "+")) and argv[position - 1].endswith("o")
        if word == "--" or not (named or word.startswith(("-", "+"))):
            first = position + 1 if word == "--" else position
            shell.scope.set(ARGUMENTS, (argv[first:],))
            return


def _shift(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    count = argv[1] if argv[1:] else "1"
    expansions = shell.scope.get(ARGUMENTS)
    if count.isdecimal() and len(count) < 9:
        # An unknown last argument may split into several, so some may remain. Too large a count shifts nothing.
        shifted = [
            one
            if int(count) > len(one)
            else one[int(count) :] or ((UNKNOWN,) if one and is_fully_unknown(one[-1]) else ())
            for one in expansions
        ]
    else:
        shifted = [one[start:] for one in expansions for start in range(min(len(one), 65) + 1)]
    shell.scope.set(ARGUMENTS, union([tuple(shifted)]))


def _unset(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    for name in operands_of(argv) if "f" not in _letters(argv) else ():
        shell.scope.set(name.partition("[")[0], ANYTHING if "[" in name else ((" \t\n",) if name == "IFS" else (),))


def _read(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    implied = {"read": ["REPLY"], "getopts": ["OPTARG", "OPTIND"], "let": []}.get(argv[0], ["MAPFILE"])
    for name in [*implied, *(word.partition("=")[0].rstrip("+-") for word in operands_of(argv))]:
        if name.isidentifier():
            shell.scope.set(name, ANYTHING)


def _alias(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    for name, equals, text in (word.partition("=") for word in operands_of(argv)):
        if equals:
            shell.aliases[name] = text


def _trap(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    operands = operands_of(argv)
    if len(operands) > 1 and operands[0] != "-":
        shell.analyser.set_trap(shell, operands[0], context.through("trap"))


def _leave(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    if context.lenient and (argv[0] in ("exit", "return") or not argv[1:]):
        shell.leaving = argv[0]
    else:
        shell.may_leave |= argv[0] != "exit"


def _constant(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    shell.status = argv[0] != "false"


def _test(shell: ShellProcess, argv: Argv, context: CallContext) -> None:
    words = argv[1:-1] if argv[0] == "[" else argv[1:]
    negated = len(words) > 1 and words[0] == "!" and words[1] not in ("=", "==", "!=")
    holds = _holds(words[1:] if negated else words, patterns=argv[0] == "[[")
    shell.status = None if holds is None else holds != negated


def _holds(words: Argv, *, patterns: bool) -> bool | None:
    """The outcome of a simple comparison of known text. Files are never looked at, as they may change."""
    if not all(map(is_known, words)):
        return None
    match words:
        case (text,) | ("-n", text):
            return bool(text)
        case ("-z", text):
            return not text
        case (left, "=" | "==" | "!=" as operator, right):
            # Whether a pattern was quoted is not known here.
            same = None if patterns and strings.quote_pattern(right) != right else left == right
            return None if same is None or "(" in right else same != (operator == "!=")
        case (left, operator, right) if left.isdecimal() and right.isdecimal() and len(left + right) < 30:
            order = int(left) - int(right)
            outcomes = {"-eq": order == 0, "-lt": order < 0, "-gt": order > 0}
            return {**outcomes, "-ne": order != 0, "-ge": order >= 0, "-le": order <= 0}.get(operator)
    return None


BUILTINS: dict[str, Callable[[ShellProcess, Argv, CallContext], None]] = {
    **dict.fromkeys(("export", "declare", "typeset", "local", "readonly"), _declare),
    **dict.fromkeys(("cd", "pushd", "popd"), _cd),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts", "let"), _read),
    **dict.fromkeys(("break", "continue", "return", "exit"), _leave),
    **dict.fromkeys(("true", "false", ":"), _constant),
    **dict.fromkeys(("test", "[", "[["), _test),
    "set": _set,
    "shift": _shift,
    "unset": _unset,
    "alias": _alias,
    "trap": _trap,
}
