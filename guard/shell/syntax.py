"""The tree of a shell text. These are plain classes, as they are the quickest to define when the guard starts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias


class Text:
    """Literal text within a word."""

    def __init__(self, value: str, quoted: bool) -> None:
        self.value, self.quoted = value, quoted


class Parameter:
    """A variable: `$name`, or `${prefix name [index] operator operand}`, where the prefix is `#`, `!` or nothing."""

    def __init__(
        self, name: str, quoted: bool, prefix: str = "", index: Word = (), operator: str = "", operand: Word = ()
    ) -> None:
        self.name, self.quoted, self.prefix = name, quoted, prefix
        self.index, self.operator, self.operand = index, operator, operand


class Substitution:
    """A command substitution, whose `kind` is `$`, or a process substitution, whose `kind` is `<` or `>`."""

    def __init__(self, kind: str, body: Node, quoted: bool) -> None:
        self.kind, self.body, self.quoted = kind, body, quoted


class Arithmetic:
    """An arithmetic expansion: `$((inner))`."""

    def __init__(self, inner: Word) -> None:
        self.inner = inner


Part: TypeAlias = Text | Parameter | Substitution | Arithmetic
Word: TypeAlias = tuple[Part, ...]


class Redirect:
    """A redirection, such as `2>file`. A heredoc's target is its body, which is filled in once the line has ended."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor, self.operator, self.target = descriptor, operator, target


class Assignment:
    """An assignment: `name=value`, `name[index]=value`, or `name=(values)` when `array`."""

    def __init__(self, name: str, index: Word, append: bool, values: list[Word], array: bool) -> None:
        self.name, self.index, self.append, self.values, self.array = name, index, append, values, array


class Simple:
    """A simple command. For `export` and the like, `declares` is set and `assignments` has their operands too."""

    def __init__(self) -> None:
        self.assignments: list[Assignment] = []
        self.words: list[Word] = []
        self.redirects: list[Redirect] = []
        self.declares = False


class Block:
    """Commands that run one after another."""

    def __init__(self, items: list[Node]) -> None:
        self.items = items


class Chain:
    """Commands joined by `&&` and `||`, each with the operator before it; the first has none."""

    def __init__(self, links: list[tuple[str, Node]]) -> None:
        self.links = links


class Pipeline:
    """Commands joined by `|`."""

    def __init__(self, stages: list[Node]) -> None:
        self.stages = stages


class Subshell:
    """Commands in parentheses or in the background."""

    def __init__(self, body: Node) -> None:
        self.body = body


class Negated:
    """A command after `!`."""

    def __init__(self, body: Node) -> None:
        self.body = body


class Redirected:
    """A compound command with redirections, such as `{ …; } >file`."""

    def __init__(self, body: Node, redirects: list[Redirect]) -> None:
        self.body, self.redirects = body, redirects


class If:
    """An `if`, as pairs of condition and body. `else` is a clause with no condition."""

    def __init__(self, clauses: list[tuple[Node | None, Node]]) -> None:
        self.clauses = clauses


class While:
    """A `while` loop, or an `until` loop with its condition negated."""

    def __init__(self, condition: Node, body: Node) -> None:
        self.condition, self.body = condition, body


class For:
    """A `for` or `select` loop."""

    def __init__(self, name: str, words: list[Word], body: Node) -> None:
        self.name, self.words, self.body = name, words, body


class Case:
    """A `case`, whose items pair patterns with a body. It `falls_through` if any item ends in `;&` or `;;&`."""

    def __init__(self, subject: Word, items: list[tuple[list[Word], Node]], falls_through: bool) -> None:
        self.subject, self.items, self.falls_through = subject, items, falls_through


class Function:
    """A function's definition."""

    def __init__(self, name: str, body: Node) -> None:
        self.name, self.body = name, body


class Deferred:
    """Commands that are parsed only if they are reached. `parse` gives their tree, and `size` is their length."""

    def __init__(self, parse: Callable[[], Node], size: int) -> None:
        self.parse, self.size = parse, size
        self.tree: Node | None = None


Node: TypeAlias = (
    Deferred | Simple | Block | Chain | Pipeline | Subshell | Negated | Redirected | If | While | For | Case | Function
)


def literal(word: Word) -> str:
    """The text of a word that has no quotes or expansions, and otherwise nothing."""
    return word[0].value if len(word) == 1 and isinstance(word[0], Text) and not word[0].quoted else ""
