"""Finding where in a text its secrets are written."""

from __future__ import annotations

from collections.abc import Iterator

from ..shell.values import program_name
from . import Span
from .arguments import reads_secret_from_stdin, secrets_in_arguments
from .patterns import secrets_in_value
from .written_words import WrittenCommand, WrittenText, WrittenWord

# How many times a word is read as a command again, as in `ssh host "sh -c 'mysql -p…'"`.
MAX_NESTING = 5

_Found = tuple[WrittenWord, Span]


def secrets_in_shell(text: str, nesting: int = 0) -> list[Span]:
    reader = WrittenText(text)
    reader.commands(nested=False)
    words = [word for command in reader.found for word in (*command.words, *command.here_strings)] + reader.asides
    found = [one for command in reader.found for one in _in_command(command)]
    found += [one for word in reader.asides for one in _in_arguments([word])]
    found += [(word, span) for word in words for span in secrets_in_text(word.value, nesting + 1)]
    found += _assignments_behind(found, words)
    return [place for word, (start, end) in found for place in word.places[start:end]]


def secrets_in_text(text: str, nesting: int = 0) -> list[Span]:
    """The secrets in a text of any kind. If it has several words, it may be a command."""
    found = list(secrets_in_value(text))
    if nesting <= MAX_NESTING and len(text.split(maxsplit=1)) > 1:
        found += secrets_in_shell(text, nesting)
    return found


def _in_command(command: WrittenCommand) -> Iterator[_Found]:
    yield from _in_arguments(command.words)
    if (command.here_strings or command.piped_from) and reads_secret_from_stdin([one.value for one in command.words]):
        yield from ((word, (0, len(word.value))) for word in _input_of(command))


def _in_arguments(words: list[WrittenWord]) -> Iterator[_Found]:
    for number, start in secrets_in_arguments([word.value for word in words]):
        yield words[number], (start, len(words[number].value))


def _input_of(command: WrittenCommand) -> Iterator[WrittenWord]:
    """The words that a pipeline prints into a command."""
    yield from command.here_strings
    stage = command.piped_from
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
