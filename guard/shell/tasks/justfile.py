"""Parsing a justfile into its settings, variables, aliases, modules and recipes."""

from __future__ import annotations

import re
import textwrap
from typing import Any, NamedTuple, TypeAlias

from ..values import Unanalysable, syntax_error
from ..words import unescape

# A tuple of an operator and its operands. The leaves are ("text", TEXT), ("name", NAME) and ("backtick", COMMAND).
Expression: TypeAlias = tuple[Any, ...]

_TOKEN = re.compile(
    r"""(?s)(?:[ \t]|\\\n|#[^\n]*)*+('''.*?'''|\"\"\"(?:[^\\]|\\.)*?\"\"\"|```.*?```"""
    r"""|'[^']*'|"(?:[^"\\]|\\.)*+"|`[^`]*`|[A-Za-z_][\w-]*(?:::[\w-]+)*|:=|[=!][=~]|&&|\|\||}}|.|\Z)"""
)
_BODY = re.compile(r"(?:[ \t]*\n|[ \t]+[^\n]*\n)*+")
# From the loosest binding to the tightest.
_OPERATORS = (("||",), ("&&",), ("==", "!=", "=~", "!~"), ("+", "/"))


class Parameter(NamedTuple):
    """A recipe's parameter. `marks` holds `*` or `+` if it takes all further arguments, and `$` if it is exported.

    An `[arg(…)]` attribute may give it by `options`. If those take no value, they set it to `switched_to`.
    """

    name: str
    marks: str
    default: Expression | None
    options: tuple[str, ...]
    switched_to: str | None


class Recipe(NamedTuple):
    """A recipe. `before` and `after` are its dependencies, each a name with its arguments."""

    name: str
    parameters: list[Parameter]
    before: list[tuple[str, list[Expression]]]
    after: list[tuple[str, list[Expression]]]
    body: str
    attributes: dict[str, list[str]]


class Justfile:
    """What one file says. `imports` are paths, and `modules` gives each module's path or ""."""

    def __init__(self) -> None:
        self.settings: dict[str, list[str]] = {}
        self.variables: dict[str, Expression] = {}
        self.exported: set[str] = set()
        self.aliases: dict[str, str] = {}
        self.imports: list[str] = []
        self.modules: dict[str, str] = {}
        self.recipes: list[Recipe] = []


class Parser:
    """A reader of just's syntax, at a position in a text."""

    def __init__(self, text: str, at: int = 0) -> None:
        self._text, self.at = text + "\n", at
        # How many brackets are open. Within them, an expression may span lines.
        self._open = 0

    def justfile(self) -> Justfile:
        """Read the whole text. An item that is not understood, as from a newer just, is passed over."""
        justfile, attributes = Justfile(), dict[str, list[str]]()
        while token := self._peek():
            try:
                if token == "[":
                    attributes |= self._attributes()
                elif token != "\n":
                    own, attributes = attributes, {}
                    self._item(justfile, own)
                else:
                    self._next()
            except Unanalysable:
                self._open = 0
                self._rest_of_line()
                self._body()
        return justfile

    def _item(self, justfile: Justfile, attributes: dict[str, list[str]]) -> None:
        self._take("@")
        name = self._next()
        first, second = self._peek(), self._peek(2)
        if first == ":=" or (name == "export" and second == ":="):
            variable = name if first == ":=" else self._next()
            self._next()
            justfile.variables[variable] = self.expression()
            justfile.exported |= {variable} if first != ":=" else set()
        elif name == "alias" and second == ":=":
            justfile.aliases[first] = self._rest_of_line()[-1]
        elif name == "set" and second in (":=", "\n"):
            justfile.settings[first] = [_string(one) for one in self._rest_of_line()[2:] if one not in "[,]"] or [
                "true"
            ]
        elif name in ("import", "mod", "unexport") and ":" not in (tokens := Parser(self._line())._rest_of_line()):
            words = [_string(token) for token in tokens if token != "?"]
            justfile.imports += words[-1:] if name == "import" else []
            justfile.modules |= {words[0]: "".join(words[1:][-1:])} if name == "mod" and words else {}
            self._rest_of_line()
        else:
            justfile.recipes.append(self._recipe(name, attributes))

    def _attributes(self) -> dict[str, list[str]]:
        """Each attribute of a line with its strings. The `long` of `[arg("env", long)]` is kept as "env long"."""
        attributes: dict[str, list[str]] = {}
        values: list[str] = []
        parameter = ""
        for token in self._rest_of_line():
            if token[0] in "'\"":
                values.append(_string(token))
                parameter = f"{values[-1]} " if values is attributes.get("arg") else parameter
            elif token[0].isalpha():
                values = attributes.setdefault(parameter + token, [])
            elif token == ")":
                parameter = ""
        return attributes

    def _recipe(self, name: str, attributes: dict[str, list[str]]) -> Recipe:
        parameters = []
        while not self._take(":"):
            marks = "".join(mark for mark in "*+$" if self._take(mark))
            parameter = self._name()
            default = self._value() if self._take("=") else None
            long, short, value = (attributes.get(f"{parameter} {key}") for key in ("long", "short", "value"))
            options = [f"--{one}" for one in long or [parameter] if long is not None]
            options += [f"-{one}" for one in short or ()]
            parameters.append(Parameter(parameter, marks, default, tuple(options), value[0] if value else None))
        before = self._dependencies()
        after = self._dependencies() if self._take("&&") else []
        self._rest_of_line()
        return Recipe(name, parameters, before, after, textwrap.dedent(self._body()).strip("\n"), attributes)

    def _dependencies(self) -> list[tuple[str, list[Expression]]]:
        found: list[tuple[str, list[Expression]]] = []
        while self._peek() not in ("\n", "&&", ""):
            found.append((self._name(), self._list(")")) if self._take("(") else (self._name(), []))
        return found

    def expression(self, level: int = 0) -> Expression:
        if level == len(_OPERATORS):
            return ("/", ("text", ""), self.expression(level)) if self._take("/") else self._value()
        left = self.expression(level + 1)
        while self._peek() in _OPERATORS[level]:
            left = (self._next(), left, self.expression(level + 1))
        return left

    def interpolation(self) -> Expression:
        """Read an expression and the `}}` after it."""
        expression = self.expression()
        self._expect("}}")
        return expression

    def _value(self) -> Expression:
        if self._peek()[:1] in ("'", '"', "`"):
            token = self._next()
            return ("backtick" if token[0] == "`" else "text", _string(token))
        if self._take("("):
            return ("call", "", self._list(")"))
        name = self._name()
        if name == "if":
            condition, then = self.expression(), self._braced()
            while self._take("\n"):
                pass
            self._expect("else")
            return ("if", condition, then, self._value() if self._peek() == "if" else self._braced())
        if self._text[self.at] in "'\"":
            # A string with a prefix, in which variables are replaced.
            return ("call", f"{name}-string", [self._value()])
        if self._text[self.at] == "(" and self._take("("):
            return ("call", name, self._list(")"))
        return ("name", name)

    def _braced(self) -> Expression:
        self._expect("{")
        return ("call", "", self._list("}"))

    def _list(self, closer: str) -> list[Expression]:
        self._open += 1
        items = []
        while not self._take(closer):
            if self._peek() == "}}" and closer == "}":
                # The first of these braces ends a branch.
                self._next()
                self.at -= 1
                break
            items.append(self.expression())
            self._take(",")
        self._open -= 1
        return items

    def _name(self) -> str:
        if not re.match(r"[A-Za-z_]", self._peek()):
            raise syntax_error("a name is missing in a justfile")
        return self._next()

    def _line(self) -> str:
        return self._text[self.at : self._text.find("\n", self.at)]

    def _rest_of_line(self) -> list[str]:
        tokens = []
        while (token := self._next()) not in ("\n", ""):
            tokens.append(token)
        return tokens

    def _body(self) -> str:
        found = _BODY.match(self._text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def _next(self) -> str:
        while found := _TOKEN.match(self._text, self.at):
            self.at = found.end()
            if found[1] != "\n" or not self._open:
                return found[1]
        return ""

    def _peek(self, ahead: int = 1) -> str:
        start = self.at
        tokens = [self._next() for _ in range(ahead)]
        self.at = start
        return tokens[-1]

    def _take(self, token: str) -> bool:
        return self._peek() == token and bool(self._next())

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise syntax_error(f"a {token} is missing in a justfile")


def _string(token: str) -> str:
    """The value of a string or a backtick. Any other token stands for itself."""
    if token[0] not in "'\"`":
        return token
    is_indented = len(token) >= 6 and token.startswith(token[0] * 3)
    text = textwrap.dedent(token[3:-3]).removeprefix("\n") if is_indented else token[1:-1]
    return unescape(text.replace("\\\n", "")) if token[0] == '"' else text
