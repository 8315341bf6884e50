"""Plain process calls in code given to an interpreter: `python -c`, `node -e` and the like.

Only calls whose command is written out are found. A program that lies on the disk is not read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import TYPE_CHECKING

from ...store.packs import pack_names
from .values import FETCHED, MAX_TEXT, UNKNOWN, Call, is_blank, opaque, program_name
from .words import unescape
from .wrappers import package_program

if TYPE_CHECKING:
    from .walker import Walker

Command = str | tuple[str, ...]

_CODE_OPTIONS = {"python": "-[A-Za-z]*c", "node": "-[ep]|-pe|--eval|--print", "php": "-r"}
_VALUE_OPTIONS = ("-W", "-X", "-r", "--require", "--import", "-I", "-v", "-F")
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`)"""
_RUNNERS = r"(?:exec|spawn|execFile|execa)(?:Sync)?|system|popen|shell_exec|passthru|os\.execute|shell script"


def follow_inline(walker: Walker, call: Call) -> str:
    language = re.sub(r"^(python|pypy).*", "python", call.program)
    language = "node" if language in ("nodejs", "bun", "deno", "tsx") else language
    setting = call.setting.through(call.program)
    if language == "python" and (module := _module(call.argv)):
        return walker.launcher.start(walker, (package_program(module[0]), *module[1:]), setting)
    if tool := _tool(call):
        return walker.launcher.start(walker, tool, setting)
    code = _code(call, language)
    if is_blank(code.strip()) and FETCHED in code and not setting.guess:
        raise opaque("it runs code from the network")
    if language == "python":
        from .inline_python import python_commands

        commands = python_commands(code[:MAX_TEXT])
    else:
        commands = _quoted_commands(code, language)
    for command in commands:
        inner = setting._replace(stdin=None, lenient=True, guess=setting.guess or language != "python")
        if isinstance(command, str):
            walker.launcher.spawn(walker, command, ("sh",), inner)
        elif command:
            mark = walker.scope.mark()
            walker.launcher.start(walker, command, inner)
            walker.scope.undo(mark)
            walker.leaving = ""
    return FETCHED if FETCHED in (call.setting.stdin or "") else UNKNOWN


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


def _code(call: Call, language: str) -> str:
    """The code in an option, else in a file that the text wrote, else on standard input."""
    option = _CODE_OPTIONS.get(language, "-[A-Za-z]*[eE]")
    pieces, words = [], iter(call.argv[1:])
    for word in words:
        if re.fullmatch(option, word) or (word == "eval" and call.program == "deno"):
            pieces.append(next(words, ""))
        elif word.startswith("--eval=") or (language == "python" and word.startswith("-c")):
            pieces.append(word.removeprefix("--eval=").removeprefix("-c"))
        elif word in ("-m", "--version", "-V"):
            return ""
        elif word in _VALUE_OPTIONS:
            next(words, "")
        elif pieces or word == "-":
            break
        elif not word.startswith("-"):
            if language.endswith("awk"):
                return word
            text = call.read(word) if any(map(call.disk.wrote, call.paths(word))) else ""
            # A download that is saved first is a program on the disk like any other.
            return text if word.startswith("/dev/") else text.replace(FETCHED, "")
    return "\n".join(pieces) if pieces else call.setting.stdin or ""


def _quoted_commands(code: str, language: str) -> Iterator[Command]:
    """Calls such as `execSync("…")` and `spawn("…", ["…"])`. Strings are matched too, so that their text is passed."""
    arguments = rf"(?:{_STRING}|[\s,\[\]+]|[\w.$]++(?!\s*[:(]))*+"
    # With no module that starts processes, JavaScript's `.exec` is the method of a regular expression.
    runs = r"(?<!\.)" if language == "node" and not re.search("child_process|execa|shelljs|Bun", code) else ""
    pattern = rf"(?s)(?:{runs}\b(?:{_RUNNERS})(?:\s*\(\s*|\s*(?=[\"'`$]))|\$(?=`))(?P<call>{arguments})"
    pattern += rf"|(?P<text>{_STRING})|(?<!\S)" + (
        r"(?://[^\n]*|/\*.*?(?:\*/|\Z))" if language == "node" else r"#[^\n]*"
    )
    pattern += r"|(?:\bqx|%x)[({\[/](?P<quoted>[^)}\]]*)"
    pattern += rf"|\b(?:rm|rmdir)(?:Sync)?\(\s*(?P<removed>{_STRING})"
    names = dict(re.findall(rf"(?s)(?<![\w$])([\w$]++)\s*=\s*({_STRING})", code))
    for found in re.finditer(pattern, code):
        if found["removed"]:
            yield ("rm", "-r", _value(found["removed"]))
        elif found["quoted"]:
            yield found["quoted"].removesuffix("/")
        elif found["call"]:
            words = [""]
            for token in re.findall(rf"(?s){_STRING}|,|[\w.$]+", found["call"]):
                words = [*words, ""] if token == "," else [*words[:-1], words[-1] + _value(names.get(token, token))]
            words = [word for word in words if word]
            yield " ".join(words) if words and " " in words[0] else tuple(words)
        elif language in ("perl", "ruby", "php") and (found["text"] or "").startswith("`"):
            yield _value(found["text"])


def _value(token: str) -> str:
    if token[0] not in "\"'`":
        return UNKNOWN
    return re.sub(r"[$#]\{[^}]*\}", UNKNOWN, unescape(token[1:-1]).replace("\0", ""))
