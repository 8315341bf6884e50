"""Reading YAML that a stranger may have written, such as a kit or a workflow.

Only the tree of nodes is built, never Python values: no tag is run, every scalar stays the text that was typed, each
mistake has a line, and aliases cost nothing until they are walked, which is counted.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from ..policy.errors import SbxError
from ..policy.text import printable
from ..store import files
from ..store.toml_reader import FileError, suggestion

T = TypeVar("T")

MAX_CHARACTERS = 256 << 10
MAX_DEPTH = 32
MAX_VALUES = 50_000

_REFERENCE = re.compile(r"\$\{\{\s*([\w.-]+)\s*\}\}")
# Text pasted from a web page has these, and YAML takes them for letters.
_NO_BREAK_SPACE = ("a no-break space stands where YAML needs a plain one", "type the line's spaces again")


class Document:
    """A YAML file, with the count of the values that were walked and the parts that were read.

    `kind` is what errors call it. A kit's `arguments` are what `${{ kit.args.NAME }}` stands for, with None
    for one that has no value.
    """

    def __init__(self, file: str, kind: str = "kit") -> None:
        self.file, self._kind = file, kind
        self.arguments: dict[str, str | None] = {}
        self.read_nodes: set[int] = set()
        self._walked = 0

    def root(self) -> Value:
        return self.parse(files.read_text(self.file))

    def parse(self, text: str) -> Value:
        if len(text) > MAX_CHARACTERS:
            remedy = 'put a long list of hosts in a policy file with applies_to = "sandbox:NAME"'
            raise FileError(self.file, 0, f"larger than the limit of {MAX_CHARACTERS >> 10} KiB", remedy)
        try:
            self._check_depth(text)
            return Value(self, YAML(typ="safe", pure=True).compose(text), f"the {self._kind}", 1)
        except YAMLError as error:
            if pasted := re.search(r"(?m)(^[ -]*|:)\xa0", text):
                raise FileError(self.file, text.count("\n", 0, pasted.end()) + 1, *_NO_BREAK_SPACE) from None
            mark = getattr(error, "problem_mark", None)
            cause = printable(getattr(error, "problem", None) or str(error).partition("\n")[0], 200)
            if cause == "but found another document":
                cause, remedy = "a second YAML document begins here", f"put each {self._kind} in a file of its own"
                raise FileError(self.file, mark.line + 1 if mark else 0, cause, remedy) from None
            remedy = "put a host that starts with * in quotes" if re.search(r"(-|[\[,]) *\*[*.]", text) else ""
            raise FileError(self.file, mark.line + 1 if mark else 0, f"not valid YAML: {cause}", remedy) from None

    def walk(self, values: int) -> None:
        self._walked += values
        if self._walked > MAX_VALUES:
            raise FileError(self.file, 0, f"stands for more than the limit of {MAX_VALUES} values")

    def _check_depth(self, text: str) -> None:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            if isinstance(event, CollectionStartEvent):
                depth += 1
            elif isinstance(event, CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH:
                raise FileError(self.file, event.start_mark.line + 1, f"nested deeper than the limit of {MAX_DEPTH}")


class Value:
    """A YAML mapping, list or text, with its line for error messages.

    A key that is absent, or has nothing after it, reads as an empty mapping, list or text.
    """

    def __init__(self, document: Document, node: Any, name: str, line: int) -> None:
        is_null = isinstance(node, ScalarNode) and str(node.tag).endswith(":null")
        self._node: Any = None if is_null else node
        self._document, self._name, self._line = document, name, line

    def __bool__(self) -> bool:
        return self._node is not None

    def __getitem__(self, key: str) -> Value:
        entries = self.entries()
        if misspelt := next((other for other in entries if other != key and other.lower() == key.lower()), None):
            raise entries[misspelt].error(f'unknown key "{misspelt}"', f'did you mean "{key}"?')
        return entries[key] if key in entries else self._child(None, f'"{key}"', self._line)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self._node, MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self._node, SequenceNode)

    @property
    def is_text(self) -> bool:
        return isinstance(self._node, ScalarNode)

    def mark_read(self) -> None:
        self._document.read_nodes.add(id(self._node))

    @property
    def was_read(self) -> bool:
        return id(self._node) in self._document.read_nodes

    def parts(self, depth: int) -> list[tuple[str, Value]]:
        """The values directly below, as they are written: no merge is made, and a list's entries have no key.

        `depth` is how far down this value lies, which aliases can make endless.
        """
        if self.is_list or self.is_mapping:
            if depth > MAX_DEPTH:
                raise self.error(f"nested deeper than the limit of {MAX_DEPTH}")
            self._document.walk(len(self._node.value))
        elif self:
            self._document.walk(len(self._node.value) // 256)
        if self.is_list:
            return [("", self._child(node, "an entry", node.start_mark.line + 1)) for node in self._node.value]
        if not self.is_mapping:
            return []
        named = ((str(key.value) if isinstance(key, ScalarNode) else "?", key, node) for key, node in self._node.value)
        return [(name, self._child(node, f'"{name}"', key.start_mark.line + 1)) for name, key, node in named]

    def error(self, cause: str, remedy: str = "") -> FileError:
        return FileError(self._document.file, self._line, printable(cause), printable(remedy))

    def only(self, *known: str) -> Value:
        """Refuse any other key. It is for parts where a misspelt key would drop a deny, or a limit on an allow."""
        for key, value in self.entries().items():
            if key not in known:
                raise value.error(f'unknown key "{key}"', suggestion(key, known))
        return self

    def entries(self, depth: int = 0) -> dict[str, Value]:
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for key_node, node in self._children(MappingNode, "a mapping of keys to values"):
            typed = str(key_node.value) if isinstance(key_node, ScalarNode) else "?"
            key = typed.strip()
            value = self._child(node, f'"{key}"', key_node.start_mark.line + 1)
            if typed.startswith("\xa0"):
                raise value.error(*_NO_BREAK_SPACE)
            if key in own:
                raise value.error(f'the key "{key}" is given twice', "join the two")
            if key != "<<":
                own[key] = value
                continue
            if depth > MAX_DEPTH:
                raise value.error(f"merged deeper than the limit of {MAX_DEPTH}")
            for source in [value] if value.is_mapping else value.items():
                merged = source.entries(depth + 1) | merged
        return merged | own

    def items(self) -> list[Value]:
        nodes = self._children(SequenceNode, "a list")
        return [self._child(node, f"an entry of {self._name}", node.start_mark.line + 1) for node in nodes]

    def one_or_more(self) -> list[Value]:
        return [self] if self.is_text else self.items()

    def literal(self) -> str:
        if self and not isinstance(self._node, ScalarNode):
            raise self.error(f"{self._name} must be text", "put it in quotes")
        return str(self._node.value).strip() if self else ""

    def text(self) -> str:
        return self.expand(self.literal())

    def parsed(self, parse: Callable[[str], T], text: str | None = None) -> T:
        """Pass this value's text, or else `text`, through `parse`. An `SbxError` from it is given this line."""
        expanded = self.text() if text is None else self.expand(text)
        try:
            return parse(expanded)
        except SbxError as error:
            raise self.error(str(error), error.remedy) from None

    def expand(self, text: str) -> str:
        def argument(found: re.Match[str]) -> str:
            name = found[1].removeprefix("kit.args.")
            if name == found[1] or name not in self._document.arguments:
                raise self.error(f"{found[1]} is not one of the kit's arguments")
            if (value := self._document.arguments[name]) is None:
                raise self.error(f'the argument "{name}" has no value', f"add --kit-arg {name}=VALUE")
            self._document.walk(len(value) // 64)
            return value

        self._document.walk(len(text) // 64)
        return _REFERENCE.sub(argument, text).strip()

    def _children(self, kind: type, description: str) -> list[Any]:
        if self and not isinstance(self._node, kind):
            raise self.error(f"{self._name} must be {description}")
        children: list[Any] = self._node.value if self else []
        self._document.walk(len(children))
        return children

    def _child(self, node: Any, name: str, line: int) -> Value:
        return Value(self._document, node, name, line)
