"""The simple commands of a shell text, as words that know where each of their characters is written.

A text that is logged may be cut short or have a syntax error. So no grammar is applied here, and a word that is never
closed runs to the end of the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..shell.syntax import Block, Node, Parameter, Text, Word
from ..shell.values import UNKNOWN, Unanalysable
from ..shell.words import _ESCAPE, WordReader, unescape
from . import Span

_NOWHERE = (0, 0)


class WrittenWord:
    """A word's `value`, with the place in the text of each of its characters.

    An expansion counts as one unknown character with no place, so it is never hidden. `variables` names those that are
    variables, and `substitutions` has the commands of each `$(…)`, by their index in the value.
    """

    def __init__(self) -> None:
        self.value = ""
        self.places: list[Span] = []
        self.variables: dict[int, str] = {}
        self.substitutions: dict[int, list[WrittenCommand]] = {}

    def add(self, characters: str, start: int) -> None:
        self.value += characters
        self.places += [(at, at + 1) for at in range(start, start + len(characters))]

    def add_at(self, characters: str, place: Span) -> None:
        self.value += characters
        self.places += [place] * len(characters)


class WrittenCommand:
    """A simple command: its words, its here-strings, the files that it writes, and the command piped into it."""

    def __init__(self, piped_from: WrittenCommand | None = None) -> None:
        self.words: list[WrittenWord] = []
        self.here_strings: list[WrittenWord] = []
        self.outputs: list[WrittenWord] = []
        self.piped_from = piped_from


class WrittenText(WordReader):
    """A reader of a whole text. `found` has its commands, with those inside substitutions.

    `asides` are the stretches that are no argument but may hold one: comments, backticks, redirections' targets and
    the defaults of variables.
    """

    def __init__(self, text: str, depth: int = 0) -> None:
        super().__init__(text, depth)
        self.found: list[WrittenCommand] = []
        self.asides: list[WrittenWord] = []
        # Each quoted stretch and expansion, by its start: its end, and what it was read as.
        self._specials: dict[int, tuple[int, Word]] = {}
        self._substitutions: dict[int, list[WrittenCommand]] = {}

    def commands(self, *, nested: bool) -> Node:
        """Read commands into `found`. The tree that it gives is empty."""
        start, unclosed, first = self.at, 0, len(self.found)
        self.descend()
        command = self._begin()
        while self.at < len(self.text):
            if self.take(" ") or self.take("\t") or self.take("\\\n"):
                continue
            # A last line's continuation has lost its line break, and is no word.
            if self.at == len(self.text) - 1 and self.take("\\"):
                continue
            if self.take(")"):
                if nested and not unclosed:
                    break
                command, unclosed = self._begin(), max(unclosed - 1, 0)
            elif self.take("("):
                command, unclosed = self._begin(), unclosed + 1
            elif self.take("\n"):
                # A pipeline goes on after a line that ends in `|`.
                command = self._begin() if command.words else command
            elif self.take("||") or self.take(";") or self.take("&"):
                command = self._begin()
            elif self.take("|&") or self.take("|"):
                command = self._begin(piped_from=command)
            else:
                self._read_into(command)
        self.depth -= 1
        if nested:
            self._specials[start - len("$(")] = (self.at, ())
            self._substitutions[start - len("$(")] = self.found[first:]
        return Block([])

    def _begin(self, piped_from: WrittenCommand | None = None) -> WrittenCommand:
        self.found.append(WrittenCommand(piped_from))
        return self.found[-1]

    def _read_into(self, command: WrittenCommand) -> None:
        if self.take("#"):
            self.asides.append(self._raw(self.at, (self.text + "\n").index("\n", self.at)))
            self.at += len(self.asides[-1].value)
        elif self.take("<<<"):
            command.here_strings.append(self._next_word())
        elif not self.text.startswith(("<(", ">("), self.at) and (self.take("<") or self.take(">")):
            # The descriptor of `2>file` was taken for a word.
            if command.words and command.words[-1].value.isdigit() and command.words[-1].places[-1][1] == self.at - 1:
                command.words.pop()
            is_output = self.text[self.at - 1] == ">"
            self.take("&")
            self.asides.append(target := self._next_word())
            command.outputs += [target] * is_output
        else:
            command.words.append(self._next_word())

    def _next_word(self) -> WrittenWord:
        while self.take(" ") or self.take("\t") or self.take("\\\n"):
            pass
        start, depth, written = self.at, self.depth, WrittenWord()
        try:
            self.word()
        except Unanalysable:
            self.at, self.depth = len(self.text), depth
            opener = next((at for at in self._unread(start) if self.text[at] in "'\"`"), self.at)
            self._spell(start, opener, written)
            written.add(self.text[opener + 1 :], opener + 1)
        else:
            self._spell(start, self.at, written)
        return written

    def _unread(self, at: int) -> Iterator[int]:
        """The places from here on that lie in no quoted stretch or expansion that was closed."""
        while at < len(self.text):
            if at in self._specials:
                at = self._specials[at][0]
            else:
                yield at
                at += 1

    def _special(self, char: str, ends: str, quoted: bool) -> Word | None:
        start = self.at - 1
        if char == "`":
            # The inherited method would read the commands in a text of their own, and lose their places.
            self._through(r"(?s)((?:[^`\\]|\\.)*+)`", "a backtick")
            self.asides.append(self._raw(start + 1, self.at - 1))
            self._specials[start] = (self.at, ())
            return ()
        parts = super()._special(char, ends, quoted)
        if parts is not None:
            self._specials[start] = (self.at, parts)
        return parts

    def _spell(self, at: int, end: int, written: WrittenWord) -> None:
        while at < end:
            if at in self._specials:
                stop, parts = self._specials[at]
                self._spell_special(at, stop, parts, written)
                at = stop
            elif self.text.startswith("\\\n", at):
                at += 2
            else:
                written.add(self.text[at], at)
                at += 1

    def _spell_special(self, start: int, end: int, parts: Word, written: WrittenWord) -> None:
        source, first = self.text[start:end], parts[0] if parts else None
        if source[0] == '"':
            self._spell(start + 1, end - 1, written)
        elif source[0] == "\\":
            written.add_at(source[1], (start, end))
        elif source[0] == "'":
            written.add(source[1:-1], start + 1)
        elif isinstance(first, Text):
            self._spell_escapes(start + len("$'"), end - 1, written)
        elif source.replace("\\\n", "") != "$":
            if isinstance(first, Parameter):
                written.variables[len(written.value)] = first.name
            elif start in self._substitutions:
                written.substitutions[len(written.value)] = self._substitutions[start]
            written.add_at(UNKNOWN, _NOWHERE)
            if isinstance(first, Parameter) and first.operator.endswith(("-", "=", "+")):
                self._spell_default(first, self.text.index(first.operator, start) + len(first.operator), end, written)

    def _spell_default(self, variable: Parameter, start: int, end: int, written: WrittenWord) -> None:
        """The `b` of `${a:-b}` is a part of the word, and also a value of `a`."""
        self._spell(start, end - 1, written)
        assignment = WrittenWord()
        assignment.add_at(f"{variable.name}=", _NOWHERE)
        self._spell(start, end - 1, assignment)
        self.asides.append(assignment)

    def _spell_escapes(self, at: int, end: int, written: WrittenWord) -> None:
        """The inside of `$'…'`."""
        while at < end:
            escape = re.compile(_ESCAPE).match(self.text, at, end)
            stop = escape.end() if escape else at + 1
            written.add_at(unescape(self.text[at:stop]), (at, stop))
            at = stop

    def _raw(self, start: int, end: int) -> WrittenWord:
        written = WrittenWord()
        written.add(self.text[start:end], start)
        return written
