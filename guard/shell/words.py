"""Reading words as bash does: quotes, escapes, continued lines and the expansions that start with `$`."""

from __future__ import annotations

import re

from .syntax import Arithmetic, Node, Parameter, Part, Substitution, Text, Word
from .values import MAX_DEPTH, UNKNOWN, Unanalysable, over_limit, syntax_error

WORD_ENDS = " \t\n;&|<>()"

_PLAIN = re.compile(r"""[^ \t\n;&|<>()\[\]}\\'"`$]+""")
_NAME = re.compile(r"[A-Za-z_](?:\w|\\\n)*|[\d@*#?$!-]", re.ASCII)
# The rest are compiled on first use, by the cache of `re`.
_BRACED = r"([#!](?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])?"
_OPERATOR = r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@]|"
_ESCAPE = r"(?s)\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|u([\da-fA-F]{1,4})|U([\da-fA-F]{1,8})|c(.)|(.))"
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def unescape(text: str) -> str:
    """Apply the backslash escapes of `$'…'` and `printf`."""

    def character(found: re.Match[str]) -> str:
        if found[6]:
            return _LETTERS.get(found[6], found[0])
        if found[5]:
            return chr(ord(found[5]) & 31)
        code = int(found[1], 8) & 255 if found[1] else int(found[2] or found[3] or found[4], 16)
        return chr(code) if code <= 0x10FFFF else UNKNOWN

    return re.sub(_ESCAPE, character, text) if "\\" in text else text


class WordReader:
    """A reader of shell words, at a position in a text. Its subclass `Lexer` reads the commands in substitutions."""

    def __init__(self, text: str, depth: int = 0) -> None:
        self.text = text
        self.at = 0
        self.depth = depth

    def commands(self, *, nested: bool) -> Node:
        """Read up to the end of the text or, if `nested`, past the `)` that closes a substitution."""
        raise NotImplementedError

    def error(self, cause: str) -> Unanalysable:
        line = self.text.count("\n", 0, self.at) + 1
        hint = " (the text has CRLF line endings, which bash does not accept)" if "\r\n" in self.text else ""
        return syntax_error(f"{cause}{f' on line {line}' if line > 1 else ''}{hint}")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise over_limit(f"the command is nested more than {MAX_DEPTH} levels deep")

    def take(self, token: str) -> bool:
        """Move past `token` if it comes next, and say whether it did."""
        found = self.text.startswith(token, self.at)
        if found:
            self.at += len(token)
        return found

    def word(self) -> Word:
        parts = list(self.parts(WORD_ENDS))
        while True:
            last = parts[-1] if parts else None
            if self.text.startswith(("<(", ">("), self.at):
                self.at += 2
                parts.append(Substitution(self.text[self.at - 2], self.commands(nested=True), True))
            elif isinstance(last, Text) and not last.quoted and last.value[-1] in "?*+@!" and self.take("("):
                parts += [Text("(", False), *self.enclosed("(", ")"), Text(")", False)]
            else:
                return tuple(parts)
            parts += self.parts(WORD_ENDS)

    def parts(self, ends: str, *, quoted: bool = False) -> Word:
        """Read up to one of `ends`, or the end of the text. `quoted` is as between double quotes."""
        text, parts = self.text, list[Part]()
        run: list[str] = []
        while self.at < len(text) and (char := text[self.at]) not in ends:
            if plain := _PLAIN.match(text, self.at):
                run.append(plain[0])
                self.at = plain.end()
                continue
            self.at += 1
            if char == "\\" and self.take("\n"):
                continue
            special = self._special(char, ends, quoted)
            if special is None:
                run.append(char)
                continue
            if run:
                parts.append(Text("".join(run), quoted))
                run = []
            parts += special
        return (*parts, Text("".join(run), quoted)) if run else tuple(parts)

    def enclosed(self, opener: str, closer: str, *, quoted: bool = False) -> Word:
        """Read past the bracket that closes one already read."""
        parts: list[Part] = []
        unclosed = 1
        while True:
            parts += self.parts(opener + closer, quoted=quoted)
            if self.at >= len(self.text):
                raise self.error(f"a {opener} is not closed")
            bracket = self.text[self.at]
            self.at += 1
            unclosed += 1 if bracket == opener else -1
            if not unclosed:
                return tuple(parts)
            parts.append(Text(bracket, quoted))

    def arithmetic(self) -> Arithmetic | None:
        """Read `((…))` if that is what stands here, and not a subshell within a subshell."""
        if not self.text.startswith("((", self.at):
            return None
        unclosed = 0
        for token in re.compile(r"""\\.|'[^']*'|"[^"]*"|[()]""").finditer(self.text, self.at + 1):
            unclosed += {"(": 1, ")": -1}.get(token[0], 0)
            if not unclosed:
                break
        if unclosed or not self.text.startswith(")", token.end()):
            return None
        self.at += 2
        self.descend()
        inner = self.enclosed("(", ")", quoted=True)
        self.depth -= 1
        if not self.take(")"):
            raise self.error("a (( is not closed")
        return Arithmetic(inner)

    def _special(self, char: str, ends: str, quoted: bool) -> Word | None:
        """What `char`, just read, begins; None if it stands for itself."""
        if char == "\\":
            following = self.text[self.at : self.at + 1]
            # With no `ends` this is the body of a heredoc, where a double quote needs no escape.
            escapable = f'$`\\"{ends}' if ends else "$`\\"
            if not following or (quoted and following not in escapable):
                return None
            self.at += 1
            return (Text(following, True),)
        if char == "'" and not quoted:
            return (Text(self._through(r"([^']*)'", "a single quote"), True),)
        if char == '"' and ends:
            inner = self.parts('"', quoted=True)
            if not self.take('"'):
                raise self.error("a double quote is not closed")
            return inner or (Text("", True),)
        if char == "`":
            body = self._through(r"(?s)((?:[^`\\]|\\.)*+)`", "a backtick")
            body = re.sub(r'\\([$`\\"])' if ends == '"' else r"\\([$`\\])", r"\1", body)
            return (Substitution("$", type(self)(body, self.depth).commands(nested=False), quoted),)
        return self._dollar(quoted) if char == "$" else None

    def _dollar(self, quoted: bool) -> Word | None:
        while self.take("\\\n"):
            pass
        if name := _NAME.match(self.text, self.at):
            self.at = name.end()
            return (Parameter(name[0].replace("\\\n", ""), quoted),)
        if arithmetic := self.arithmetic():
            return (arithmetic,)
        if self.take("("):
            return (Substitution("$", self.commands(nested=True), quoted),)
        if not quoted and self.take("'"):
            return (Text(unescape(self._through(r"(?s)((?:[^'\\]|\\.)*+)'", "a single quote")).split("\0")[0], True),)
        if not quoted and self.text.startswith('"', self.at):
            return ()
        if not self.text.startswith(("{", "["), self.at):
            return None
        self.descend()
        self.at += 1
        part = self._braced(quoted) if self.text[self.at - 1] == "{" else Arithmetic(self.enclosed("[", "]"))
        self.depth -= 1
        return (part,)

    def _braced(self, quoted: bool) -> Parameter:
        if self.text.startswith((" ", "\t", "\n", "|"), self.at):
            raise self.error("${ command; } is not supported; write $(command)")
        prefix, name = self._match(_BRACED).groups("")
        index = self.enclosed("[", "]") if self.take("[") else ()
        operator = self._match(_OPERATOR)[0]
        # In a pattern, quotes are quotes even when the whole expansion is between double quotes.
        operand = self.parts("}", quoted=quoted and operator[-1:] in ("-", "=", "+", "?"))
        if not self.take("}"):
            raise self.error("a ${ is not closed")
        return Parameter(name, quoted, prefix, index, operator, operand)

    def _match(self, pattern: str, unclosed: str = "") -> re.Match[str]:
        found = re.compile(pattern).match(self.text, self.at)
        if found is None:
            raise self.error(f"{unclosed} is not closed")
        self.at = found.end()
        return found

    def _through(self, pattern: str, what: str) -> str:
        return self._match(pattern, what)[1]
