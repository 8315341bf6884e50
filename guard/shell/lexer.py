"""Splitting a text into simple commands and the skeleton of keywords and operators that joins them.

tree-sitter-bash reads bash's grammar well, but not its words: it splits a continued word, misses backticks in a
heredoc, takes the words after a redirection for its targets and joins a line that starts with a backslash to the one
before. So words, redirections and heredocs are read here, and it is given only `if c0; then c1 | c2; fi`.
"""

from __future__ import annotations

import re
from contextlib import suppress

from .parser import Skeleton, build_tree
from .syntax import Assignment, Deferred, Node, Parameter, Redirect, Simple, Text, Word, literal
from .values import MAX_DEPTH, MAX_TEXT, UNKNOWN, Unanalysable, over_limit
from .words import WORD_ENDS, WordReader

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_TOKEN = re.compile(r";;&?|;&|&&|\|[|&]?|&(?!>)|[;()\n]|(?:[a-z]+|[{}!]|\[\[)(?=(?:\\\n)*+(?![^ \t\n;&|<>()]))")
_REDIRECT = re.compile(r"(\d*|\{\w+\})(<<[<-]?|[<>]&|<>|>[>|]|[<>](?!\()|&>>?)")
_ASSIGNS = re.compile(r"[A-Za-z_]\w*(?=\+?=|\[[^\]\n]*\]+\+?=)", re.ASCII)

_DECLARERS = ("export", "declare", "typeset", "local", "readonly")
_OPENERS = ("if", "while", "until", "{", "(")
_CLOSERS = ("fi", "done", "}", ")", "esac")
_CASE_ENDS = (";;", ";&", ";;&")
_JOINERS = (";", "&", "&&", "||", "|", "|&", "then", "elif", "else", "do")
_KEYWORDS = ("!", "[[", "time", "coproc", "function", "for", "select", "case")
_TOKENS = frozenset(("\n", *_OPENERS, *_CLOSERS, *_CASE_ENDS, *_JOINERS, *_KEYWORDS))


def parse(text: str, *, defers: bool = False) -> Node:
    """The tree of a text. If it `defers`, a function's body or a long branch is parsed only once it is reached."""
    if len(text) > MAX_TEXT:
        raise over_limit(f"the text is longer than {MAX_TEXT:,} characters")
    # Bash drops NUL bytes from a script.
    text = text.replace("\0", "")
    if defers:
        # Layout that misleads leaves a bracket or a keyword unmatched, and then the whole text is parsed.
        with suppress(Unanalysable):
            return _DeferringLexer(text).commands(nested=False)
    return Lexer(text).commands(nested=False)


class Lexer(WordReader):
    """A reader of shell commands. It builds a `Skeleton` of them, and has the parser turn that into a tree."""

    def __init__(self, text: str, depth: int = 0) -> None:
        super().__init__(text, depth)
        self._heredocs: list[tuple[Redirect, str, bool]] = []

    def commands(self, *, nested: bool) -> Node:
        self.descend()
        outer, self._heredocs = self._heredocs, []
        skeleton = Skeleton()
        opened: list[str] = []
        while self._skip():
            found = _TOKEN.match(self.text, self.at)
            token = found[0] if found and found[0] in _TOKENS else ""
            if token == ")" and nested and not opened:
                break
            if not token:
                self._simple(skeleton)
            elif token == "(" and (arithmetic := self.arithmetic()):
                self._test(skeleton, [(Text("let", False),), (arithmetic,)])
            else:
                self.at += len(token)
                self._token(token, skeleton, opened, nested)
            if len(opened) + self.depth > MAX_DEPTH:
                raise over_limit(f"the command is nested more than {MAX_DEPTH} levels deep")
        if opened or (nested and not self.take(")")):
            raise self.error(f'"{opened[-1] if opened else "$("}" is not closed')
        self._heredocs = outer + self._heredocs
        self.depth -= 1
        tree = build_tree(skeleton)
        if tree is None:
            raise self.error("a keyword or an operator is out of place")
        return tree

    def _token(self, token: str, skeleton: Skeleton, opened: list[str], nested: bool) -> None:
        if token == "\n":
            skeleton.end_command()
            self._read_heredocs(nested)
        elif token in _OPENERS:
            opened.append(token)
            is_body = token == "{" and skeleton.length in skeleton.functions
            skeleton.add(token)
            if is_body:
                self._defer(skeleton, "}")
        elif token in _CLOSERS:
            if not opened:
                raise self.error(f'"{token}" closes nothing')
            opened.pop()
            skeleton.close(token, self._redirects())
        elif token in _JOINERS:
            skeleton.join(token)
        elif token in _CASE_ENDS:
            skeleton.end_case_item(falls_through=token != ";;")
            self._patterns(skeleton)
        elif token == "case":
            opened.append(token)
            subject = self._required_word()
            self._skip_lines()
            if literal(self.word()) != "in":
                raise self.error('"case" lacks its "in"')
            skeleton.add(f"case {skeleton.hold([subject])} in")
            self._patterns(skeleton)
        elif token in ("for", "select"):
            opened.append(token)
            skeleton.add(f"for v in {skeleton.hold(self._loop_header())} ;")
        else:
            self._prefix(token, skeleton)

    def _prefix(self, token: str, skeleton: Skeleton) -> None:
        if token == "!":
            skeleton.negate()
        elif token == "[[":
            self._test(skeleton, self._conditional())
        elif token == "function":
            skeleton.name_function(literal(self._required_word()))
            self._take_pattern(r"[ \t]*\([ \t]*\)")
        elif token == "coproc":
            self._take_pattern(r"[ \t]+\w+(?=[ \t]+[{(])")
        elif not self._take_pattern(r"(?:[ \t]+(?:-p|--))*[ \t]+(?=[^-\s])"):
            # `time` with other options is the program of that name.
            self.at -= len(token)
            self._simple(skeleton)

    def _simple(self, skeleton: Skeleton) -> None:
        command = Simple()
        while self._skip():
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif (command.declares or not command.words) and (name := _ASSIGNS.match(self.text, self.at)):
                self.at = name.end()
                command.assignments.append(self._assignment(name[0]))
            elif word := self.word():
                command.words.append(word)
                command.declares = literal(command.words[0]) in _DECLARERS
            elif len(command.words) == 1 and self._take_pattern(r"\([ \t]*\)"):
                skeleton.name_function(literal(command.words[0]))
                return
            else:
                break
        skeleton.add_command(command)

    def _assignment(self, name: str) -> Assignment:
        index = self.enclosed("[", "]") if self.take("[") else ()
        append = self.take("+")
        if not self.take("="):
            raise self.error("a subscript is not followed by =")
        if not self.take("("):
            return Assignment(name, index, append, [self.word()], False)
        values = []
        while self._skip_lines() and not self.text.startswith(")", self.at):
            values.append(self._required_word())
        if not self.take(")"):
            raise self.error("an array is not closed")
        return Assignment(name, index, append, values, True)

    def _redirect(self) -> Redirect | None:
        found = _REDIRECT.match(self.text, self.at)
        if not found or (found[1] and found[2][0] == "&"):
            return None
        self.at = found.end()
        self._skip()
        start = self.at
        redirect = Redirect(found[1], found[2], self._required_word())
        if redirect.operator in ("<<", "<<-"):
            written = self.text[start : self.at].replace("\\\n", "")
            texts = [part.value for part in redirect.target if isinstance(part, Text)]
            delimiter = "".join(texts) if len(texts) == len(redirect.target) else re.sub(r"""['"\\]""", "", written)
            self._heredocs.append((redirect, delimiter, delimiter != written))
            redirect.target = ()
        return redirect

    def _redirects(self) -> list[Redirect]:
        redirects = []
        while self._skip() and (redirect := self._redirect()):
            redirects.append(redirect)
        return redirects

    def _read_heredocs(self, nested: bool) -> None:
        waiting, self._heredocs = self._heredocs, []
        for redirect, delimiter, quoted in waiting:
            lines = []
            pattern = re.compile(r"([^\n]*)\n?" if quoted else r"(?s)((?:[^\n\\]|\\.?)*+)\n?")
            while self.at < len(self.text) and (found := pattern.match(self.text, self.at)):
                line = found[1].replace("\\\n", "")
                line = line.lstrip("\t") if redirect.operator == "<<-" else line
                if nested and line.startswith(delimiter) and line[len(delimiter) :].lstrip().startswith(")"):
                    self.at = self.text.index(")", self.at + len(delimiter))
                    break
                self.at = found.end()
                if line == delimiter:
                    break
                lines.append(line + "\n")
            body = "".join(lines)
            redirect.target = (Text(body, True),) if quoted else Lexer(body, self.depth).parts("", quoted=True)

    def _loop_header(self) -> list[Word]:
        """The loop's variable, and then its values."""
        self._skip()
        if arithmetic := self.arithmetic():
            words: list[Word] = [(Text("_", False),), (arithmetic,), (Text(UNKNOWN, True),)]
        else:
            words = [self._required_word()]
            self._skip_lines()
            if not self._take_pattern(r"in(?=[\s;\\])"):
                words.append((Parameter("@", True),))
            else:
                while self._skip() and (word := self.word()):
                    words.append(word)
        self._skip()
        self.take(";")
        return words

    def _patterns(self, skeleton: Skeleton) -> None:
        if not self._skip_lines() or re.compile(r"esac(?![^\s;&|<>)])").match(self.text, self.at):
            return
        self.take("(")
        patterns = [self._required_word()]
        while self._skip() and self.take("|"):
            patterns.append(self._required_word())
        if not self.take(")"):
            raise self.error('a pattern of "case" lacks its )')
        skeleton.add(f"{skeleton.hold(patterns)} )")
        self._defer(skeleton, ";;")

    def _defer(self, skeleton: Skeleton, closer: str) -> None:
        """The chance to put off the commands from here to `closer`, which this lexer does not take."""

    def _conditional(self) -> list[Word]:
        """The words of `[[ … ]]`, within which operators are words too."""
        words: list[Word] = [(Text("[[", False),)]
        while self._skip_lines():
            if not (word := self.word()):
                word = (Text(self.text[self.at], True),)
                self.at += 1
                if self.text.startswith("#", self.at):  # No comment, but part of a regular expression.
                    word += self.parts(WORD_ENDS)
            if literal(word) == "]]":
                return words
            words.append(word)
        raise self.error("a [[ is not closed")

    def _test(self, skeleton: Skeleton, words: list[Word]) -> None:
        command = Simple()
        command.words, command.redirects = words, self._redirects()
        skeleton.add_command(command)

    def _required_word(self) -> Word:
        self._skip()
        if word := self.word():
            return word
        raise self.error("a word is missing")

    def _take_pattern(self, pattern: str) -> bool:
        found = re.compile(pattern).match(self.text, self.at)
        self.at = found.end() if found else self.at
        return bool(found)

    def _skip(self) -> bool:
        """Pass blanks and a comment, and say whether any text is left."""
        if found := _BLANKS.match(self.text, self.at):
            self.at = found.end()
        return self.at < len(self.text)

    def _skip_lines(self) -> bool:
        while self._skip() and self.take("\n"):
            self._read_heredocs(False)
        return self.at < len(self.text)


class _DeferringLexer(Lexer):
    """A lexer for a large script, of which one call reaches little. It finds the end of a block by its indentation."""

    def _defer(self, skeleton: Skeleton, closer: str) -> None:
        line = self.text[self.text.rfind("\n", 0, self.at) + 1 : self.at]
        indent = line[: len(line) - len(line.lstrip(" \t"))]
        block = re.compile(rf"\n((?:{indent}[ \t][^\n]*\n|\n)++)(?={indent}{closer}\n)").match(self.text, self.at)
        # A heredoc's lines, or a line that goes on, could look like the end.
        if self._heredocs or not block or re.search(r"(?<!<)<<(?!<)|\\\n\Z", block[1]):
            return
        if closer == ";;" and _ends_an_item(block[1]):
            return
        body, self.at = block[1], block.end()
        skeleton.add_command(Deferred(lambda: parse(body, defers=True), len(body)))


def _ends_an_item(text: str) -> bool:
    """Whether the text has a `;;` or the like outside any `case` of its own, and so holds further items."""
    depth = 0
    for found in re.finditer(r"(?m)^[ \t]*case\s|esac\b|;[;&]", text):
        if not depth and "case" not in found[0]:
            return True
        depth += 1 if "case" in found[0] else -1 if found[0] == "esac" else 0
    return False
