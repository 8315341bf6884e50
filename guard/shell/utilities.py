"""What everyday programs print and which files they leave, as far as that can be known without running them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from .argv import edits_in_place, operands_of, quote
from .call import Call
from .process import ShellProcess
from .scope import one_of
from .values import FETCHED, MAX_TEXT, UNKNOWN, is_fetched, is_fully_unknown, is_known
from .words import unescape


def _input(call: Call) -> str:
    return "".join(call.read(name) for name in (operands_of(call.argv) or ["-"])[:64])


def _echo(shell: ShellProcess, call: Call) -> str:
    words, options = call.argv[1:], ""
    while words and words[0].startswith("-") and words[0][1:] and not words[0][1:].strip("neE"):
        words, options = words[1:], options + words[0]
    text = " ".join(words)
    if "e" in options:
        text = unescape(text.replace("\\0", "\\"))
    elif "\\n" in text:
        # In dash and zsh, `echo` applies escapes even without -e, so the output is given both ways.
        text += "\n" + text.replace("\\n", "\n")
    return text if "n" in options else text + "\n"


def _printf(shell: ShellProcess, call: Call) -> str:
    variable, words = (
        (call.argv[2], call.argv[3:]) if call.argv[1:2] == ("-v",) and call.argv[2:] else ("", call.argv[1:])
    )
    template, *values = (words[1:] if words[:1] == ("--",) else words) or ("",)
    values.reverse()

    def fill(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        value = values.pop() if values else ""
        if found[0] == "%q":
            return quote(value)
        return {"%s": value, "%d": value, "%b": unescape(value)}.get(found[0], UNKNOWN)

    text = ""
    while len(text) <= MAX_TEXT:
        left = len(values)
        text += re.sub(r"%[-+ #\d.*]*[a-zA-Z%]", fill, unescape(template))
        if len(values) in (0, left):
            break
    text = UNKNOWN if len(text) > MAX_TEXT else text
    if variable:
        shell.scope.set(variable, one_of([text.replace("\0", "")]))
    return "" if variable else text


def _cat(shell: ShellProcess, call: Call) -> str:
    return _input(call) if len(operands_of(call.argv)) == len(call.argv) - 1 <= 64 else _unknown_output(call)


def _unknown_output(call: Call) -> str:
    """Output that cannot be known. If the input came from the network, so does the output."""
    return FETCHED if is_fetched(call.context.stdin or "") else UNKNOWN


def _tee(shell: ShellProcess, call: Call) -> str:
    for name in operands_of(call.argv):
        shell.write(name, call.context.stdin or "", append="-a" in call.argv or "--append" in call.argv)
    return call.context.stdin or ""


def _envsubst(shell: ShellProcess, call: Call) -> str:
    return re.sub(r"\$\{\w+\}|\$\w+", UNKNOWN, call.context.stdin or "")


def _yes(shell: ShellProcess, call: Call) -> str:
    return " ".join(call.argv[1:] or "y") + "\n"


def _which(shell: ShellProcess, call: Call) -> str:
    return "".join(f"{UNKNOWN}/{name}\n" for name in operands_of(call.argv))


def _pwd(shell: ShellProcess, call: Call) -> str:
    return _single(call.scope.texts("PWD"))


def _realpath(shell: ShellProcess, call: Call) -> str:
    names = operands_of(call.argv)
    return _single(call.paths(names[0])) if len(names) == 1 and not is_fully_unknown(names[0][:1]) else UNKNOWN


def _path_part(shell: ShellProcess, call: Call) -> str:
    names = operands_of(call.argv)
    if len(names) != 1 or not is_known(os.path.basename(names[0])):
        return UNKNOWN
    folder, name = os.path.split(names[0].rstrip("/") or "/")
    return (name if call.program == "basename" else folder or ".") + "\n"


def _single(expansions: list[str]) -> str:
    return expansions[0] + "\n" if len(expansions) == 1 else UNKNOWN


def _mktemp(shell: ShellProcess, call: Call) -> str:
    path = f"/tmp/tmp.{UNKNOWN}{shell.analyser.steps}"
    letters = "".join(word[1:] for word in call.argv[1:] if re.fullmatch("-[a-z]+", word))
    # A folder that is made elsewhere may be inside the user's repository, where git would act on that.
    is_elsewhere = "p" in letters or any(word.startswith(("--tmpdir=", "-p")) for word in call.argv)
    if "t" not in letters and "--tmpdir" not in call.argv:
        roots = ("/tmp/", *(f"{root.rstrip('/')}/" for root in call.scope.environment("TMPDIR") if root))
        is_elsewhere |= not all(template.startswith(roots) for template in operands_of(call.argv))
    if ("d" in letters or "--directory" in call.argv) and not is_elsewhere:
        call.disk.temporary_folders.add(path)
    return f"{path}\n"


def _download(shell: ShellProcess, call: Call) -> str:
    from .downloads import download

    return download(shell, call)


def _copy(shell: ShellProcess, call: Call) -> str:
    *sources, target = operands_of(call.argv) or [""]
    for source in sources[:64]:
        into = target.endswith(("/", ".")) or len(sources) > 1 or any(map(call.disk.is_folder, call.paths(target)))
        name = os.path.join(target, os.path.basename(source)) if into else target
        for path in call.paths(name):
            call.disk.copy(call.paths(source)[0], path)
    return ""


def _sed(shell: ShellProcess, call: Call) -> str:
    """A plain replacement in a file that the text wrote. Both versions are kept, as only simple edits are followed."""
    edits = [found for word in call.argv if (found := re.fullmatch(r"s([^\w\s\\])(.+?)\1(.*?)\1g?", word))]
    for name in operands_of(call.argv) if edits_in_place(call.argv) else ():
        if any(map(call.disk.wrote, call.paths(name))):
            text = before = call.read(name)
            for edit in edits:
                text = text.replace(edit[2], edit[3]) if len(text) * len(edit[3]) < 16 * MAX_TEXT else UNKNOWN
            text = FETCHED if is_fetched(before) else text
            shell.write(name, "" if text == before else "\n" + text, append=True)
    return _unknown_output(call)


def _ls(shell: ShellProcess, call: Call) -> str:
    if {*call.argv[1:]} <= {"-a", "-A", "-1"}:
        return "./*\n"
    return "".join(f"{name}\n" for name in operands_of(call.argv)) if call.argv[1:2] == ("-d",) else UNKNOWN


def _git(shell: ShellProcess, call: Call) -> str:
    folder = _pwd(shell, call).rstrip("\n")
    if call.argv[1:] != ("rev-parse", "--show-toplevel") or not call.disk.is_folder(folder):
        return _unknown_output(call)
    while folder != (parent := os.path.dirname(folder)):
        if os.path.exists(f"{folder}/.git"):
            return f"{folder}\n"
        folder = parent
    return UNKNOWN


def _silent(shell: ShellProcess, call: Call) -> str:
    return ""


UTILITIES: dict[str, Callable[[ShellProcess, Call], str]] = {
    **dict.fromkeys(("cp", "mv", "ln", "install"), _copy),
    **dict.fromkeys(("curl", "wget"), _download),
    **dict.fromkeys(("dirname", "basename"), _path_part),
    **dict.fromkeys(("realpath", "readlink"), _realpath),
    **dict.fromkeys(("mkdir", "chmod", "touch", "sleep"), _silent),
    "echo": _echo,
    "printf": _printf,
    "cat": _cat,
    "tee": _tee,
    "envsubst": _envsubst,
    "yes": _yes,
    "which": _which,
    "pwd": _pwd,
    "ls": _ls,
    "sed": _sed,
    "git": _git,
    "mktemp": _mktemp,
}


def output_of(shell: ShellProcess, call: Call) -> str:
    return UTILITIES[call.program](shell, call) if call.program in UTILITIES else _unknown_output(call)
