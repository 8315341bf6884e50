"""Finding where in a text its secrets are written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..shell.values import program_name
from . import Span
from .arguments import reads_secret_from_stdin, secrets_in_arguments
from .names import is_secret_file
from .patterns import secrets_in_value
from .written_words import WrittenCommand, WrittenText, WrittenWord

# How many times a word is read as a command again, as in `ssh host "sh -c 'mysql -p…'"`.
MAX_NESTING = 5

_STRING = r"""'[^']*+'|"[^"]*+\""""
_LIST = rf"(?:(?:{_STRING})\s*+,\s*+\[?)++(?:{_STRING})?"

_Found = tuple[WrittenWord, Span]


def secrets_in_shell(text: str, nesting: int = 0) -> list[Span]:
    reader = WrittenText(text)
    reader.commands(nested=False)
    words = [word for command in reader.found for word in (*command.words, *command.here_strings)] + reader.asides
    found = [one for command in reader.found for one in _in_command(command)]
    found += [one for word in reader.asides for one in _in_arguments([word])]
    found += [(word, span) for word in words for span in secrets_in_text(word.value, nesting + 1)]
    found += _assignments_behind(found, words)
    found += _printed_into(found)
    return [place for word, (start, end) in found for place in word.places[start:end]]


def secrets_in_text(text: str, nesting: int = 0) -> list[Span]:
    """The secrets in a text of any kind. If it has several words, it may be a command."""
    found = [*secrets_in_value(text), *_in_lists(text)]
    if nesting <= MAX_NESTING and len(text.split(maxsplit=1)) > 1:
        found += secrets_in_shell(text, nesting)
    return found


def _in_lists(text: str) -> Iterator[Span]:
    """A program's arguments may be strings in code, as in `run(["mysql", "-p…"])`."""
    for strings in re.finditer(_LIST, text) if "," in text else ():
        items = list(re.compile(_STRING).finditer(text, *strings.span()))
        for number, start in secrets_in_arguments([item[0][1:-1] for item in items]):
            yield items[number].start() + 1 + start, items[number].end() - 1


def _in_command(command: WrittenCommand) -> Iterator[_Found]:
    yield from _in_arguments(command.words)
    if (command.here_strings or command.piped_from) and reads_secret_from_stdin([one.value for one in command.words]):
        yield from _whole(command.here_strings)
        yield from _whole(_printed(command.piped_from))
    copies = command.words[1:] if "tee" in (word.value for word in command.words[:2]) else []
    if any(is_secret_file(word.value) for word in (*command.outputs, *copies)):
        yield from _whole(_printed(command))


def _whole(words: Iterable[WrittenWord]) -> Iterator[_Found]:
    return ((word, (0, len(word.value))) for word in words)


def _in_arguments(words: list[WrittenWord]) -> Iterator[_Found]:
    for number, start in secrets_in_arguments([word.value for word in words]):
        yield words[number], (start, len(words[number].value))


def _printed_into(found: list[_Found]) -> list[_Found]:
    """In `TOKEN=$(echo hunter2 | base64)` the secret is what the substitution prints."""
    inside = {
        command
        for word, (start, end) in found
        for index, commands in word.substitutions.items()
        if start <= index < end
        for command in commands
    }
    return [one for command in inside for one in _whole(_printed(command))]


def _printed(stage: WrittenCommand | None) -> Iterator[WrittenWord]:
    """The words that are printed into a pipeline, up to this stage."""
    while stage:
        yield from stage.here_strings
        programs = [program_name(word.value) for word in stage.words]
        printer = next((number for number, name in enumerate(programs) if name in ("echo", "printf", "yes")), None)
        if printer is not None:
            yield from (word for word in stage.words[printer + 1 :] if word.value not in ("-n", "-e"))
        stage = stage.piped_from


def _assignments_behind(found: list[_Found], words: list[WrittenWord]) -> list[_Found]:
    """In `p=hunter2; mysql -p"$p"` the secret is where the variable is set."""
    assignments: list[_Found] = []
    waiting, seen = list(found), set[str]()
    while waiting:
        word, (start, end) = waiting.pop()
        for name in {name for index, name in word.variables.items() if start <= index < end} - seen:
            seen.add(name)
            setting = [(one, (len(name) + 1, len(one.value))) for one in words if one.value.startswith(f"{name}=")]
            assignments += setting
            waiting += setting
    return assignments
