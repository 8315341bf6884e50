"""Plain process calls in code given to an interpreter: `python -c`, `node -e` and the like.

Only calls whose command is written out are found. A program that lies on the disk is not read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile

from ...store.policies.packs import pack_names
from .call import Call
from .process import ShellProcess
from .values import FETCHED, MAX_EXPANSIONS, UNKNOWN, is_fully_unknown, opaque, program_name
from .words import unescape
from .wrappers import package_program

Command = str | tuple[str, ...]

_CODE_OPTIONS = {"python": "-[A-Za-z]*c", "node": "-[ep]|-pe|--eval|--print", "php": "-r"}
_VALUE_OPTIONS = ("-W", "-X", "-r", "--require", "--import", "-I", "-v", "-F")
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`)"""
_LIST = rf"\[(?:{_STRING}|[\s,\w])*+\]"
_RUNNERS = r"(?:exec|spawn|execFile|execa)(?:Sync)?|system|popen|shell_exec|passthru|os\.execute|shell script"


def follow_inline(shell: ShellProcess, call: Call) -> str:
    """Follow the commands that an interpreter's code would start, and give the interpreter's output."""
    language = re.sub(r"^(python|pypy).*", "python", call.program)
    language = "node" if language in ("nodejs", "bun", "deno", "tsx") else language
    context = call.context.through(call.program)
    if language == "python" and (module := _module(call.argv)):
        return shell.analyser.start(shell, (package_program(module[0]), *module[1:]), context)
    if tool := _tool(call):
        return shell.analyser.start(shell, tool, context)
    code, argv = _code(call, language)
    if is_fully_unknown(code.strip()) and FETCHED in code and not context.guess:
        raise opaque("it runs code from the network")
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
    return FETCHED if FETCHED in (call.context.stdin or "") else UNKNOWN


def _tool(call: Call) -> tuple[str, ...]:
    """A guarded program that the interpreter is to start: `node node_modules/.bin/cdk`, or `bun x cdk`."""
    words = call.argv[1:]
    if call.program in ("bun", "deno") and words[:1] in (("x",), ("run",)):
        words = tuple(dropwhile(lambda word: word.startswith("-"), words[1:]))
    elif not words or "/" not in words[0]:
        return ()
    name = package_program(program_name(words[0])) if words else ""
    return (name, *words[1:]) if name in pack_names() else ()


def _module(argv: tuple[str, ...]) -> tuple[str, ...]:
    for position, word in enumerate(argv[1:], 1):
        if word == "-m":
            return argv[position + 1 :]
        if not word.startswith("-") or word.endswith("c"):
            break
    return ()


def _code(call: Call, language: str) -> tuple[str, tuple[str, ...]]:
    """The code in an option, else in a file that the text wrote, else on standard input; and its own arguments."""
    option = _CODE_OPTIONS.get(language, "-[A-Za-z]*[eE]")
    pieces, words = [], iter(call.argv[1:])
    for word in words:
        if re.fullmatch(option, word) or (word == "eval" and call.program == "deno"):
            pieces.append(next(words, ""))
        elif word.startswith("--eval=") or (language == "python" and word.startswith("-c")):
            pieces.append(word.removeprefix("--eval=").removeprefix("-c"))
        elif word in ("-m", "--version", "-V"):
            return "", ()
        elif word in _VALUE_OPTIONS:
            next(words, "")
        elif pieces:
            return "\n".join(pieces), ("-c", word, *words)
        elif word == "-":
            break
        elif not word.startswith("-"):
            if language.endswith("awk"):
                return word, ()
            text = call.read(word) if any(map(call.disk.wrote, call.paths(word))) else ""
            # A download that is saved first is a program on the disk like any other.
            return text if word.startswith("/dev/") else text.replace(FETCHED, ""), (word, *words)
    return "\n".join(pieces) if pieces else call.context.stdin or "", ("-", *words)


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
