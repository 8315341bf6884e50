"""Programs that run another command. Most are described in `config/shell/wrappers.toml`, which explains its keys."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...policy.commands import fits
from ...store.policies.packs import pack_names, shipped_table
from .argv import Argv, quote
from .call import Call, CallContext
from .disk import Disk
from .environment import remote_scope
from .process import ShellProcess
from .scope import NOT_SET, one_of
from .values import MAX_EXPANSIONS, UNKNOWN, is_fully_unknown, is_known, program_name

# A wrapper's entry in wrappers.toml.
Spec = dict[str, Any]
# The options of one call, each with its value or "".
GivenOptions = list[tuple[str, str]]

# The name under which a grammar's `database` finds the file in `dotenv -e .env.test`.
ENV_FILE = "ENV_FILE"
GIT_COMMAND_SETTINGS = "*command|*.pager|*.editor|*.helper|*.external|*.fsmonitor|pager.*"


def follow(shell: ShellProcess, call: Call) -> str | None:
    """Follow what a wrapper runs, and give its output. None if the call wraps nothing."""
    if call.program in ("find", "gfind"):
        from .find import follow_find

        return follow_find(shell, call)
    spec, words, options, name = spec_for(call.program), call.argv[1:], GivenOptions(), call.program
    if spec is None:
        return None
    while True:
        if "means" in spec:
            words = (_leading_options(spec, words)[1] if "values" in spec else words)[spec.get("skip", 0) :]
            return shell.analyser.start(shell, (*spec["means"].split(), *words), call.context.through(name))
        found, rest = _leading_options(spec, words)
        options += found
        if not rest or not isinstance(spec.get(rest[0]), dict):
            # In a group, the word after an unlisted option may be its value, with the subcommand still to come.
            if spec.get("group") and found and not found[-1][1] and any(word in spec for word in rest[1:]):
                words = rest[1:]
                continue
            break
        spec, words, name = resolved(spec[rest[0]]), rest[1:], f"{name} {rest[0]}"
    if call.program == "git":
        return _git(shell, call, spec, options, rest)
    if spec.get("group"):
        # Outside a guess, the analyser looks for a guarded command among the arguments anyway.
        if spec.get("tools") and rest and call.context.guess:
            shell.analyser.start(shell, (package_program(rest[0]), *rest[1:]), call.context.through(name))
        return None
    operands = rest[: spec.get("skip", 0)]
    if spec.get("dashes") == "only" or (spec.get("dashes") and "--" in words):
        end = words.index("--") if "--" in words else len(words)
        # Before the dashes, options may stand anywhere.
        options, rest = _all_options(spec, words[:end]) if spec["dashes"] == "only" else options, words[end + 1 :]
    elif spec.get("texts"):
        options, rest = _all_options(spec, words), ()
    elif operands and not spec.get("image"):
        found, rest = _leading_options(spec, rest[len(operands) :])
        options += found
    else:
        rest = rest[len(operands) :]
    if any(
        is_known(value) and value not in ("none", "false") for value in _values_given(spec, "describes", options)[-1:]
    ):
        return "".join(f"{UNKNOWN}/{word}\n" for word in rest)
    with _wrapped_shell(shell, spec, options) as inner:
        context = call.context.through(name)._replace(remote=call.context.remote or bool(spec.get("remote")))
        if pattern := spec.get("texts"):
            holders = tuple(_values_given(spec, "script", options)) if "script" in spec else words
            if spec.get("input"):
                holders = (*holders, call.context.stdin or "")
            for word in holders:
                for text in re.findall(pattern, word, re.DOTALL)[:MAX_EXPANSIONS]:
                    inner.analyser.spawn(inner, text, ("sh",), context._replace(guess=True, stdin=None))
            return UNKNOWN
        return _run(inner, spec, options, operands, rest, context)


def spec_for(program: str) -> Spec | None:
    spec = shipped_table("shell/wrappers").values.get(program)
    return None if spec is None else resolved(spec)


def resolved(spec: Spec) -> Spec:
    """An entry, completed with the one that its `like` names."""
    if "like" not in spec:
        return spec
    model = shipped_table("shell/wrappers").values
    for key in spec["like"].split():
        model = model[key]
    return {**resolved(model), **spec}


def _values_given(spec: Spec, key: str, options: GivenOptions) -> list[str]:
    """The values given to the options that the entry lists under `key`."""
    names = spec.get(key, "").split()
    return [value for name, value in options if name in names]


def _leading_options(spec: Spec, words: Argv) -> tuple[GivenOptions, Argv]:
    """Split the options off the front of `words`, and give them with the rest."""
    keys = ("values", "script", "chdir", "env", "unset", "replace", "entrypoint", "images", "split", "env_files")
    takes_value = {name for key in keys for name in spec.get(key, "").split()}
    options, position = GivenOptions(), 0
    while position < len(words) and words[position].startswith("-"):
        word = words[position]
        position += 1
        if word == "--":
            break
        name, equals, value = word.partition("=")
        if not word.startswith("--") and name not in takes_value:
            cut = next((n for n in range(1, len(word)) if f"-{word[n]}" in takes_value), len(word) - 1)
            options += [(f"-{letter}", "") for letter in word[1:cut]]
            name, value = f"-{word[cut]}", word[cut + 1 :]
            equals = value
        if name in takes_value and not equals and position < len(words):
            value, position = words[position], position + 1
        options.append((name, value))
    return options, words[position:]


def _all_options(spec: Spec, words: Argv) -> GivenOptions:
    options = GivenOptions()
    while words:
        found, words = _leading_options(spec, words)
        options, words = options + found, words[1:]
    return options


@contextmanager
def _wrapped_shell(shell: ShellProcess, spec: Spec, options: GivenOptions) -> Iterator[ShellProcess]:
    """The shell state that the wrapped command sees. What it changes stays with it, unless the wrapper is a builtin."""
    inner = ShellProcess(shell.analyser, remote_scope(), Disk(real=False)) if spec.get("remote") else shell
    mark = inner.scope.mark()
    if spec.get("switches") or _values_given(spec, "clears", options):
        inner.lose_track()
    for name in _values_given(spec, "unset", options):
        inner.scope.set(name, NOT_SET, export=True)
    for name, equals, value in (pair.partition("=") for pair in _values_given(spec, "env", options)):
        inner.scope.set(name, one_of([value]) if equals else shell.scope.exported(name), export=True)
    if files := _values_given(spec, "env_files", options):
        inner.scope.set(ENV_FILE, one_of(files[:1]), export=True)
    for folder in _values_given(spec, "chdir", options):
        inner.scope.change_folder(folder)
    yield inner
    if not spec.get("builtin"):
        inner.scope.undo(mark)
        inner.leaving = ""


def _run(
    shell: ShellProcess, spec: Spec, options: GivenOptions, operands: Argv, words: Argv, context: CallContext
) -> str:
    """Follow the wrapped command. `operands` are the wrapper's own, such as a host, and `words` are the rest."""
    analyser = shell.analyser
    if spec.get("sets") and operands:
        shell.scope.set(spec["sets"], one_of(operands[:1]), export=True)
    for text in _values_given(spec, "split", options):
        return analyser.spawn(shell, " ".join(["env", text, *map(quote, words)]), ("sh",), context)
    while words and (assignment := re.match(r"([A-Za-z_]\w*)=", words[0])) and not spec.get("joins"):
        shell.scope.set(assignment[1], one_of([words[0][assignment.end() :]]), export=True)
        words = words[1:]
    if scripts := _values_given(spec, "script", options):
        return "".join(analyser.spawn(shell, text, ("sh",), context) for text in scripts)
    operands = tuple(_values_given(spec, "images", options)) or operands
    if (spec.get("image") or "images" in spec) and operands:
        image = package_program(operands[0])
        program = _values_given(spec, "entrypoint", options)[-1:] or ([image] if image in pack_names() else [])
        # With an unknown word for the image, the next one may be the image and not a command.
        context = context._replace(lenient=context.lenient or is_fully_unknown(operands[0]))
        if is_fully_unknown(operands[0]) and words:
            analyser.start(shell, (UNKNOWN, *words), context._replace(guess=True))
        if words and (later := package_program(words[0])) in pack_names() and later != words[0]:
            # What seemed to be the image was the value of an unlisted option.
            analyser.start(shell, (later, *words[1:]), context._replace(guess=True))
        if program and program[0]:
            output = analyser.start(shell, (*program, *words), context)
            return output if not words else analyser.start(shell, words, context._replace(guess=True))
    if not words:
        return analyser.start(shell, ("sh",), context) if spec.get("shell") else UNKNOWN
    if spec.get("package"):
        words = (package_program(words[0]), *words[1:])
    if _values_given(spec, "python", options):
        words = ("python", *words)
    if spec.get("feeds"):
        commands, context = _commands_from_input(spec, options, words, context.stdin), context._replace(stdin=None)
    else:
        commands = [words]
    if spec.get("joins") is True or (spec.get("joins") == "one" and " " in words[0]):
        outputs = [analyser.spawn(shell, " ".join(command), ("sh",), context) for command in commands]
    else:
        outputs = [analyser.start(shell, command, context) for command in commands]
    return outputs[0] if len(outputs) == 1 else UNKNOWN


def package_program(reference: str) -> str:
    """The program that an image or a package stands for: `terraform` for `hashicorp/terraform:1.9`."""
    if reference.startswith((".", "/")):
        return reference
    scoped = re.match(r"(?:npm:)?@([^/@]+/[^/@]+)", reference)
    if scoped and "means" in (spec := spec_for(scoped[1]) or {}):
        return str(spec["means"])
    name = re.split("[:@=]", program_name(reference).removeprefix("npm:"))[0]
    return str(shipped_table("shell/programs").values["packages"].get(name, name))


def _commands_from_input(spec: Spec, options: GivenOptions, words: Argv, stdin: str | None) -> list[Argv]:
    """The commands that `xargs` or `parallel` would make from its input."""
    if ":::" in words:
        cut = words.index(":::")
        words, stdin = words[:cut], "\n".join(word for word in words[cut:] if word != ":::")
    lines = [UNKNOWN]
    stdin = stdin and stdin.replace("\0", "\n")
    plain = stdin and is_known(stdin) and not re.search(r"""["'\\]""", stdin)
    if stdin and plain and len(stdin.split()) <= MAX_EXPANSIONS and not _values_given(spec, "delimits", options):
        lines = [line.strip() for line in stdin.splitlines() if line.strip()] or lines
    slot = next(iter(_values_given(spec, "replace", options)), "{}" if any("{}" in word for word in words) else "")
    if slot:
        return [tuple(word.replace(slot, line) for word in words) for line in lines]
    if not words:
        return [(line,) for line in lines]
    items = [item for line in lines for item in line.split()]
    # An option such as `-n 1` splits the items among several commands, so any item may come first.
    shares = [share for n in range(len(items)) if options for share in (items[n:], items[n : n + 1])]
    return list(dict.fromkeys((*words, *share) for share in (items, *shares)))


def _git(shell: ShellProcess, call: Call, spec: Spec, options: GivenOptions, words: Argv) -> str | None:
    """Git runs commands for a few subcommands, and for an alias, and for a helper given with `-c`."""
    context = call.context.through("git")
    for name, _, text in (value.partition("=") for option, value in options if option == "-c"):
        if words and name.lower() == f"alias.{words[0].lower()}":
            command = text[1:] if text.startswith("!") else f"git {text}"
            return shell.analyser.spawn(shell, " ".join([command, *map(quote, words[1:])]), ("sh",), context)
    for name, _, text in (value.partition("=") for option, value in options if option == "-c"):
        if fits(GIT_COMMAND_SETTINGS, name.lower()):
            shell.analyser.spawn(shell, text.removeprefix("!"), ("sh",), context._replace(guess=True))
    if spec.get("group"):
        from .git_aliases import follow_saved_alias

        return follow_saved_alias(shell, call, [value for option, value in options if option == "-C"], words)
    if "script" in spec:
        options, words = options + _all_options(spec, words), ()
    return _run(shell, spec, options, (), words, context)
