"""From the lexer's skeleton to a tree, by tree-sitter-bash."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from . import syntax
from .syntax import Block, Node, Redirect, Simple, Word

if TYPE_CHECKING:
    import tree_sitter

# Pipelines, each as its stages, with the `&&` or `||` before it.
_Links = list[tuple[str, list[Node]]]


class Skeleton:
    """A text's keywords and operators, with `cN` for each simple command and `wN` for each list of words.

    What the grammar would bind differently from bash is kept beside the text, by position: the `!` or function name
    before a command, and the redirections after a compound one.
    """

    def __init__(self) -> None:
        self.tokens: list[str] = []
        self.commands: list[Simple | syntax.Deferred] = []
        self.words: list[list[Word]] = []
        self.negated: set[int] = set()
        self.functions: dict[int, str] = {}
        self.redirects: dict[int, list[Redirect]] = {}
        self.falls_through = False
        self.length = 0
        self._after_command = False

    def add(self, token: str) -> None:
        self.tokens.append(token)
        self.length += len(token) + 1
        self._after_command = False

    def hold(self, words: list[Word]) -> str:
        """Keep some words, and give the placeholder that stands for them in the skeleton."""
        self.words.append(words)
        return f"w{len(self.words) - 1}"

    def add_command(self, command: Simple | syntax.Deferred) -> None:
        self.add(f"c{len(self.commands)}")
        self.commands.append(command)
        self._after_command = True

    def end_command(self) -> None:
        if self._after_command:
            self.add(";")

    def join(self, token: str) -> None:
        if token.isalpha():
            self.end_command()
        self.add(token)

    def close(self, token: str, redirects: list[Redirect]) -> None:
        self.end_command()
        self.add(token)
        if redirects:
            self.redirects[self.length - 1] = redirects
        self._after_command = True

    def end_case_item(self, *, falls_through: bool) -> None:
        self.end_command()
        self.add(";;")
        self.falls_through |= falls_through

    def negate(self) -> None:
        self.negated ^= {self.length}

    def name_function(self, name: str) -> None:
        self.functions[self.length] = name


class _OutOfPlace(Exception):
    """The error for a construct that tree-sitter accepts and bash does not."""


def build_tree(skeleton: Skeleton) -> Node | None:
    """The tree of a skeleton, or None if it has a syntax error."""
    if skeleton.length in skeleton.functions:
        return None
    return _plain_list(skeleton) or _parse_with_tree_sitter(skeleton)


def _plain_list(skeleton: Skeleton) -> Node | None:
    """The tree of simple commands that are joined only by `;`, `&&`, `||` and `|`. None for any other skeleton.

    Most of what agents run has this form, and loading tree-sitter would take longer than the rest of its analysis.
    """
    tokens = (
        skeleton.tokens[:-1] if skeleton.tokens[-2:] == [f"c{len(skeleton.commands) - 1}", ";"] else skeleton.tokens
    )
    placeholders = [f"c{number}" for number in range(len(skeleton.commands))]
    operators = tokens[1::2]
    if skeleton.negated or skeleton.functions or tokens[::2] != placeholders:
        return None
    if not tokens:
        return Block([])
    if len(operators) == len(placeholders) or not {*operators} <= {";", "&&", "||", "|"}:
        return None
    chains: list[_Links] = []
    for operator, command in zip([";", *operators], skeleton.commands, strict=True):
        if operator == ";":
            chains.append([("", [command])])
        elif operator == "|":
            chains[-1][-1][1].append(command)
        else:
            chains[-1].append((operator, [command]))
    items = [_joined(links) for links in chains]
    return items[0] if len(items) == 1 else Block(items)


def _joined(links: _Links) -> Node:
    joined = [(operator, stages[0] if len(stages) == 1 else syntax.Pipeline(stages)) for operator, stages in links]
    return joined[0][1] if len(joined) == 1 else syntax.Chain(joined)


def _parse_with_tree_sitter(skeleton: Skeleton) -> Node | None:
    root = _parser().parse(" ".join(skeleton.tokens).encode() + b"\n").root_node
    try:
        return None if root.has_error else _Builder(skeleton).block(root.children)
    except _OutOfPlace:
        return None


@cache
def _parser() -> tree_sitter.Parser:
    from importlib.machinery import PathFinder

    import tree_sitter

    # The package's own start-up imports `importlib.resources`, which takes longer than all of the analysis.
    package = PathFinder.find_spec("tree_sitter_bash")
    spec = package and PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    if spec and spec.loader and (binding := spec.loader.create_module(spec)):
        spec.loader.exec_module(binding)
        language = binding.language
    else:
        from tree_sitter_bash import language
    return tree_sitter.Parser(tree_sitter.Language(language()))


class _Builder:
    """A converter from tree-sitter's tree of a skeleton to the nodes of `syntax`."""

    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton = skeleton

    def block(self, children: list[tree_sitter.Node], *, required: bool = False) -> Node:
        items: list[Node] = []
        for child in children:
            if child.is_named:
                items.append(self._statement(child))
            elif child.type == "&":
                items[-1] = syntax.Subshell(items[-1])
            elif child.type == ";;":
                raise _OutOfPlace
        if required and not items:
            raise _OutOfPlace
        return items[0] if len(items) == 1 else Block(items)

    def _statement(self, node: tree_sitter.Node) -> Node:
        if node.type in ("list", "pipeline"):
            return self._chain(node)
        tree = self._command(node)
        if redirects := self._skeleton.redirects.get(node.end_byte):
            tree = syntax.Redirected(tree, redirects)
        if node.start_byte in self._skeleton.functions:
            tree = syntax.Function(self._skeleton.functions[node.start_byte], tree)
        return syntax.Negated(tree) if node.start_byte in self._skeleton.negated else tree

    def _chain(self, node: tree_sitter.Node) -> Node:
        """Flatten a list, which nests as deep as it is long, and let `|` bind tighter than `&&` and `||`."""
        links: _Links = [("", [])]
        waiting = [node]
        while waiting:
            child = waiting.pop()
            if child.type in ("list", "pipeline"):
                waiting += reversed(child.children)
            elif child.is_named:
                links[-1][1].append(self._statement(child))
            elif child.type in ("&&", "||"):
                links.append((child.type, []))
        return _joined(links)

    def _command(self, node: tree_sitter.Node) -> Node:
        if node.type == "command":
            return self._skeleton.commands[_number(node, b"c")]
        children = node.children
        if node.type in ("subshell", "compound_statement", "do_group"):
            body = self.block(children, required=True)
            return syntax.Subshell(body) if node.type == "subshell" else body
        if node.type == "if_statement":
            own = [child for child in children if not child.type.endswith("_clause")]
            others = [child.children for child in children if child.type.endswith("_clause")]
            return syntax.If([self._clause(clause) for clause in (own, *others)])
        if node.type == "while_statement":
            condition = self.block(children[:-1], required=True)
            condition = syntax.Negated(condition) if children[0].type == "until" else condition
            return syntax.While(condition, self._command(children[-1]))
        if node.type == "for_statement":
            name, *values = self._words(children[3])
            return syntax.For(syntax.literal(name), values, self._command(children[-1]))
        if node.type == "case_statement":
            items = [child.children for child in children if child.type == "case_item"]
            bodies = [(self._words(item[0]), self.block([c for c in item[2:] if c.type != ";;"])) for item in items]
            return syntax.Case(self._words(children[1])[0], bodies, self._skeleton.falls_through)
        raise _OutOfPlace

    def _clause(self, children: list[tree_sitter.Node]) -> tuple[Node | None, Node]:
        then = next((n for n, child in enumerate(children) if child.type == "then"), 0)
        condition = self.block(children[:then], required=True) if then else None
        return condition, self.block(children[then:], required=True)

    def _words(self, node: tree_sitter.Node) -> list[Word]:
        return self._skeleton.words[_number(node, b"w")]


def _number(node: tree_sitter.Node, letter: bytes) -> int:
    text = node.text or b""
    if not text.startswith(letter) or not text[1:].isdigit():
        raise _OutOfPlace
    return int(text[1:])
