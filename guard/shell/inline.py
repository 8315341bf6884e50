"""Plain process calls in code given to an interpreter: `python -c`, `node -e` and the like.

Only calls whose command is written out are found. A program that lies on the disk is not read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .argv import Argv, operands_of
from .call import Call
from .launched_tools import launched_tool
from .process import ShellProcess
from .values import DOWNLOADS, FETCHED, MAX_EXPANSIONS, UNKNOWN, is_fetched, is_fully_unknown
from .words import unescape
from .wrappers import package_program

Command = str | tuple[str, ...]


class _Options:
    """An interpreter's options that hold `code`, that take other `values`, or whose value can only be `attached`."""

    def __init__(self, code: str, values: str, attached: str = "") -> None:
        self.code, self.values, self.attached = code.split(), values.split(), attached.split()


_OPTIONS = {
    "python": _Options("-c", "-m -W -X --check-hash-based-pycs"),
    "node": _Options("-e -p -pe --eval --print", "-r --require --import --loader --input-type --run -C --conditions"),
    "perl": _Options("-e -E", "-I", "-M -m -F -i -x -C -D -V"),
    "ruby": _Options("-e", "-r -I -C -E --encoding", "-F -i -x -W -K"),
    "php": _Options("-r -R -B -E", "-d -c -f -z"),
    "awk": _Options("-e --source", "-v -F -f --file --assign --field-separator"),
    "": _Options("-e", "-l"),
}
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`)"""
_LIST = rf"\[(?:{_STRING}|[\s,\w])*+\]"
_RUNNERS = r"(?:exec|spawn|execFile|execa)(?:Sync)?|system|popen|shell_exec|passthru|os\.execute|shell script"


def follow_inline(shell: ShellProcess, call: Call) -> str:
    """Follow the commands that an interpreter's code would start, and give the interpreter's output."""
    language = re.sub(r"^(python|pypy).*", "python", call.program)
    language = "node" if language in ("nodejs", "bun", "deno", "tsx") else language
    language = "awk" if language.endswith("awk") else language
    context = call.context.through(call.program)
    options, operands = _split_options(call.argv[1:], language)
    if language == "python" and (module := dict(options).get("-m")):
        return shell.analyser.start(shell, (package_program(module), *operands), context)
    if language == "node" and (script := dict(options).get("--run")):
        return shell.analyser.start(shell, ("npm", "run", "--ignore-scripts", script, "--", *operands), context)
    if tool := launched_tool(call, operands):
        return shell.analyser.start(shell, tool, context)
    code, argv = _code(call, language, options, operands)
    if is_fully_unknown(code.strip()) and is_fetched(code):
        shell.analyser.run_download(shell, code.strip(), context)
    shell.analyser.tick(len(code) // 50)
    if language == "python":
        from .inline_python import python_commands

        commands: Iterable[tuple[Command, str | None, bool]] = python_commands(code, argv, shell.analyser.tick)
    else:
        commands = ((command, None, True) for command in _quoted_commands(code, language))
    before = shell.scope.mark()
    if re.search(r"\b(?:environ|putenv|chdir|ENV|env|cwd)\b", code):
        # The code may give its processes another account or cluster.
        shell.lose_track()
    for command, stdin, guess in commands:
        inner = context._replace(stdin=stdin, lenient=True, guess=context.guess or guess)
        if isinstance(command, str):
            shell.analyser.spawn(shell, command, ("sh",), inner)
        elif command:
            mark = shell.scope.mark()
            shell.analyser.start(shell, command, inner)
            shell.scope.undo(mark)
            shell.leaving = ""
    shell.scope.undo(before)
    return FETCHED if is_fetched(call.context.stdin or "") else UNKNOWN


def _split_options(words: Argv, language: str) -> tuple[list[tuple[str, str]], Argv]:
    """An interpreter's own options, each with its value or "", and the words after them."""
    syntax = _OPTIONS.get(language, _OPTIONS[""])
    options, position = [], 0
    while position < len(words) and (word := words[position]).startswith("-") and word != "-":
        position += 1
        if word == "--":
            break
        if word.startswith("--") or language == "node":
            name, is_given, value = word.partition("=")
        else:
            # In a cluster such as `-Imjson.tool`, the first letter that has a value takes the rest of the word.
            with_value = (*syntax.code, *syntax.values, *syntax.attached)
            cut = next((n for n in range(1, len(word)) if f"-{word[n]}" in with_value), len(word) - 1)
            name, value = f"-{word[cut]}", word[cut + 1 :]
            is_given = value
        # Node's -p is a mere switch in `node -p -e CODE`.
        is_switch = name == "-p" and words[position : position + 1] == ("-e",)
        if name in (*syntax.code, *syntax.values) and not is_given and not is_switch and position < len(words):
            value, position = words[position], position + 1
        options.append((name, value))
        if language == "python" and name in ("-c", "-m"):
            break
    return options, words[position:]


def _code(call: Call, language: str, options: list[tuple[str, str]], operands: Argv) -> tuple[str, Argv]:
    """The code in an option, else in a file that the text wrote, else on standard input; and its own arguments."""
    if pieces := [value for name, value in options if name in _OPTIONS.get(language, _OPTIONS[""]).code]:
        return "\n".join(pieces), ("-c", *operands)
    if any(name in ("--version", "-V") for name, _ in options):
        return "", ()
    if call.program == "deno" and operands[:1] == ("eval",):
        return "\n".join(operands_of(operands)[:1]), ("-c",)
    files = [value for name, value in options if name in ("-f", "--file") and language in ("awk", "php")]
    if language == "awk" and not files:
        return "".join(operands[:1]), ()
    script, *arguments = (*files, *operands) or ("-",)
    if script == "-" or script.startswith("/dev/"):
        return call.read(script) if script in ("-", "/dev/stdin") or call.disk.wrote(script) else "", (
            script,
            *arguments,
        )
    text = call.read(script) if any(map(call.disk.wrote, call.paths(script))) else ""
    # A download that is saved first is a program on the disk like any other.
    return text.translate(dict.fromkeys(map(ord, FETCHED + DOWNLOADS))), (script, *arguments)


def _quoted_commands(code: str, language: str) -> Iterator[Command]:
    """Find calls such as `execSync("…")`. Strings and comments are matched too, so that calls in them are skipped."""
    arguments = rf"(?:{_STRING}|[\s,\[\]+]|[\w.$]++(?!\s*[:(]))*+"
    # With no module that starts processes, JavaScript's `.exec` is the method of a regular expression.
    runs = r"(?<!\.)" if language == "node" and not re.search("child_process|execa|shelljs|Bun", code) else ""
    runners = "|".join([_RUNNERS, *(_other_names(code) if language == "node" and not runs else ())])
    pattern = rf"(?s)(?:{runs}\b(?:{runners})(?:\s*\(\s*|\s*(?=[\"'`$]))|\$(?=`))(?P<call>{arguments})"
    pattern += rf"|(?P<text>{_STRING})|(?<!\S)" + (
        r"(?://[^\n]*|/\*.*?(?:\*/|\Z))" if language == "node" else r"#[^\n]*"
    )
    pattern += r"|(?:\bqx|%x)[({\[/](?P<quoted>[^)}\]]*)"
    pattern += rf"|\b(?:rm|rmdir)(?:Sync)?\(\s*(?P<removed>{_STRING})"
    names = dict(re.findall(rf"(?s)(?<![\w$])([\w$]++)\s*=\s*({_STRING}|{_LIST})", code))
    turns = [names | {name: one} for name, items in _loops(code, names) for one in re.findall(_STRING, items)]
    for found in re.finditer(pattern, code):
        if found["removed"]:
            yield ("rm", "-r", _value(found["removed"]))
        elif found["quoted"]:
            yield found["quoted"].removesuffix("/")
        elif found["call"]:
            yield from dict.fromkeys(_command(found["call"], one) for one in turns[:MAX_EXPANSIONS] or [names])
        elif language in ("perl", "ruby", "php") and (found["text"] or "").startswith("`"):
            yield _value(found["text"])


def _command(arguments: str, names: dict[str, str]) -> Command:
    tokens, words = re.compile(rf"(?s){_STRING}|,|[\w$][\w.$]*").findall, [""]
    for token in (part for one in tokens(arguments) for part in tokens(names.get(one, one))):
        if token == ",":
            words.append("")
        else:
            words[-1] += _value(re.sub(r"\$\{(\w+)\}", lambda slot: _value(names.get(slot[1], "?")), token))
    words = [word for word in words if word]
    return " ".join(words) if words and " " in words[0] else tuple(words)


def _loops(code: str, names: dict[str, str]) -> list[tuple[str, str]]:
    """The variables of JavaScript's loops, each with the text of its list."""
    found = re.findall(rf"\b(\w++) of ({_LIST}|\w+)", code)
    found += [pair[::-1] for pair in re.findall(rf"({_LIST}|\b\w++)\.(?:forEach|map)\(\(?(\w+)", code)]
    return [(name, names.get(items, items)) for name, items in found[:8]]


def _other_names(code: str) -> list[str]:
    """Other names for `exec` and the like in JavaScript: one given on import, or a function that wraps it."""
    renamed = re.findall(rf"\b(?:{_RUNNERS})(?:\s*:|\s+as)\s*(\w+)", code)
    renamed += re.findall(rf"\b(\w++)\s*=\s*(?:\w+\.)?promisify\(\s*(?:\w+\.)?(?:{_RUNNERS})\s*\)", code)
    head = r"\b(\w++)\s*(?:=\s*(?:async\s*)?\(?|\()\s*(\w++)(?:[^()=]{0,60}\))?\s*(?:=>|\{)"
    passing = re.findall(rf"{head}[^}}]{{0,200}}?\b(?:{_RUNNERS})\(\s*\2\s*[,)]", code)
    return [*renamed, *(name for name, _ in passing)][:16]


def _value(token: str) -> str:
    if token[0] not in "\"'`":
        return UNKNOWN
    return re.sub(r"[$#]\{[^}]*\}", UNKNOWN, unescape(token[1:-1]).replace("\0", ""))
