"""The tree of a shell text. These are plain classes, as they are the quickest to define when the guard starts."""

from __future__ import annotations

from typing import TypeAlias


class Text:
    def __init__(self, value: str, quoted: bool) -> None:
        self.value, self.quoted = value, quoted


class Parameter:
    """`${prefix name [index] operator operand}`, where the prefix is `#`, `!` or nothing."""

    def __init__(
        self, name: str, quoted: bool, prefix: str = "", index: Word = (), operator: str = "", operand: Word = ()
    ) -> None:
        self.name, self.quoted, self.prefix = name, quoted, prefix
        self.index, self.operator, self.operand = index, operator, operand


class Substitution:
    """`kind` is `$` for a command substitution, and `<` or `>` for a process substitution."""

    def __init__(self, kind: str, body: Node, quoted: bool) -> None:
        self.kind, self.body, self.quoted = kind, body, quoted


class Arithmetic:
    def __init__(self, inner: Word) -> None:
        self.inner = inner


Part: TypeAlias = Text | Parameter | Substitution | Arithmetic
Word: TypeAlias = tuple[Part, ...]


class Redirect:
    """The target of a heredoc is its body, which is filled in once the line has ended."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor, self.operator, self.target = descriptor, operator, target


class Assignment:
    """`name=value`, or `name=(values)` when `array`. `index` is the subscript of `name[index]=value`."""

    def __init__(self, name: str, index: Word, append: bool, values: list[Word], array: bool) -> None:
        self.name, self.index, self.append, self.values, self.array = name, index, append, values, array


class Simple:
    """A command. The assignments of `export` and its kin are in `assignments` too, and then `declares` is set."""

    def __init__(self) -> None:
        self.assignments: list[Assignment] = []
        self.words: list[Word] = []
        self.redirects: list[Redirect] = []
        self.declares = False


class Block:
    def __init__(self, items: list[Node]) -> None:
        self.items = items


class Chain:
    """Commands joined by `&&` and `||`, each with the operator before it; the first has none."""

    def __init__(self, links: list[tuple[str, Node]]) -> None:
        self.links = links


class Pipeline:
    def __init__(self, stages: list[Node]) -> None:
        self.stages = stages


class Subshell:
    def __init__(self, body: Node) -> None:
        self.body = body


class Negated:
    def __init__(self, body: Node) -> None:
        self.body = body


class Redirected:
    def __init__(self, body: Node, redirects: list[Redirect]) -> None:
        self.body, self.redirects = body, redirects


class If:
    """Pairs of condition and body. `else` is a clause with no condition."""

    def __init__(self, clauses: list[tuple[Node | None, Node]]) -> None:
        self.clauses = clauses


class While:
    def __init__(self, condition: Node, body: Node) -> None:
        self.condition, self.body = condition, body


class For:
    def __init__(self, name: str, words: list[Word], body: Node) -> None:
        self.name, self.words, self.body = name, words, body


class Case:
    def __init__(self, subject: Word, items: list[tuple[list[Word], Node]], falls_through: bool) -> None:
        self.subject, self.items, self.falls_through = subject, items, falls_through


class Function:
    def __init__(self, name: str, body: Node) -> None:
        self.name, self.body = name, body


Node: TypeAlias = (
    Simple | Block | Chain | Pipeline | Subshell | Negated | Redirected | If | While | For | Case | Function
)


def literal(word: Word) -> str:
    """The text of a word that has no quotes or expansions, and otherwise nothing."""
    return word[0].value if len(word) == 1 and isinstance(word[0], Text) and not word[0].quoted else ""
