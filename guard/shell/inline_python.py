"""The process calls in Python code, found by following its statements: names, lists, loops and its own functions."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple, TypeAlias

from .values import MARKERS, MAX_EXPANSIONS, MAX_TEXT, MAX_WORDS, UNKNOWN

# A string, or a list of values.
PythonValue: TypeAlias = "str | tuple[PythonValue, ...]"
# Every value that an expression may have.
Possibilities: TypeAlias = list[PythonValue]
Names: TypeAlias = dict[str, Possibilities]
Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_RUNNERS = frozenset(
    ("system", "popen", "run", "call", "check_call", "check_output", "Popen", "getoutput", "getstatusoutput", "spawn")
)
# Past this many steps, a function is followed only at its first call, so that the work does not multiply.
_THOROUGH_STEPS = 20_000


class StartedCommand(NamedTuple):
    """Shell text or an argument list that Python code runs. If `uncalled`, its function is not seen to be called."""

    command: str | tuple[str, ...]
    stdin: str | None = None
    uncalled: bool = False


def python_commands(code: str, argv: Sequence[str], tick: Callable[[], None]) -> list[StartedCommand]:
    """The commands that `code` could start; none if it does not parse. `tick` raises when the time is up."""
    walker = _PythonWalker(tuple(argv), tick)
    walker.read(code, {})
    return list(walker.found)


class _PythonWalker:
    """A walker of Python statements. It tracks strings and lists, and collects the commands started in `found`."""

    def __init__(self, argv: tuple[str, ...], tick: Callable[[], None]) -> None:
        self.found: dict[StartedCommand, None] = {}
        self._argv, self._tick = argv, tick
        self._functions: dict[str, Function] = {}
        self._uncalled: dict[Function, Names] = {}
        self._methods: set[ast.AST] = set()
        # Each imported name, with what it stands for.
        self._aliases: dict[str, str] = {}
        self._results: list[Possibilities] = []
        self._active: list[Function] = []
        self._entered: set[Function] = set()
        self._in_uncalled = False
        self._steps = 0

    def read(self, code: str, names: Names) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                tree = ast.parse(re.sub(f"[{MARKERS}]", "__unknown__", code))
            except (SyntaxError, ValueError, MemoryError):
                return
        self._each(tree.body, names)
        uncalled, self._in_uncalled = self._in_uncalled, True
        while self._uncalled:
            function = next(iter(self._uncalled))
            self._enter(function, {}, self._uncalled.pop(function))
        self._in_uncalled = uncalled

    def _each(self, nodes: Iterable[ast.AST], names: Names) -> None:
        for node in nodes:
            self._statement(node, names)

    def _perhaps(self, nodes: Iterable[ast.AST], names: Names) -> None:
        inner = dict(names)
        self._each(nodes, inner)
        names.update(
            {name: _limited([*names.get(name, ()), *new]) for name, new in inner.items() if new is not names.get(name)}
        )

    def _statement(self, node: ast.AST, names: Names) -> None:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define(node.name, node, names)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                self._define(name, function, names)
            case ast.ClassDef():
                self._methods.update(node.body)
                self._each(node.body, names)
            case ast.Assign():
                values = self._value(node.value, names)
                for target in node.targets:
                    _bind(target, values, names)
            case ast.AnnAssign(value=ast.expr() as value):
                _bind(node.target, self._value(value, names), names)
            case ast.AugAssign():
                _bind(node.target, self._value(ast.BinOp(node.target, node.op, node.value), names), names)
            case ast.For() | ast.AsyncFor() | ast.comprehension():
                _bind(node.target, _elements(self._value(node.iter, names)), names)
                self._perhaps(node.ifs if isinstance(node, ast.comprehension) else [*node.body, *node.orelse], names)
            case ast.If() | ast.While():
                self._value(node.test, names)
                self._perhaps(node.body, names)
                self._perhaps(node.orelse, names)
            case ast.ExceptHandler() | ast.match_case():
                self._perhaps(node.body, names)
            case ast.Return(value=ast.expr() as value) if self._results:
                self._results[-1] += self._value(value, names)
            case ast.alias():
                self._aliases[node.asname or node.name] = node.name
            case ast.expr():
                self._value(node, names)
            case _:
                self._each(ast.iter_child_nodes(node), names)

    def _define(self, name: str, function: Function, names: Names) -> None:
        self._functions[name] = function
        if function not in self._entered:
            self._uncalled[function] = names

    def _value(self, node: ast.expr, names: Names) -> Possibilities:
        """Every value that an expression may have. The calls in it are noted on the way."""
        self._tick()
        self._steps += 1
        match node:
            case ast.Constant(value=str(text)):
                return [text.replace("__unknown__", UNKNOWN).replace("\0", "")]
            case ast.Name():
                return names.get(node.id, [UNKNOWN])
            case ast.List() | ast.Tuple() | ast.Set():
                return list(self._list(node.elts, names))
            case ast.Dict():
                # A dictionary is kept as a list of its key and value pairs.
                items = zip(node.keys, node.values, strict=True)
                return list(self._list([ast.Tuple([key or ast.Constant(0), value]) for key, value in items], names))
            case ast.JoinedStr():
                pieces = _combined(self._value(piece, names) for piece in node.values)
                return _limited("".join(map(_text, one)) for one in pieces)
            case ast.FormattedValue() | ast.Await():
                return self._value(node.value, names)
            case ast.IfExp():
                self._value(node.test, names)
                return _limited([*self._value(node.body, names), *self._value(node.orelse, names)])
            case ast.BinOp():
                pairs = _combined([self._value(node.left, names), self._value(node.right, names)])
                return _limited(_operate(node.op, left, right) for left, right in pairs)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                self._each([*node.generators, node.elt], dict(names))
            case ast.Attribute(value=ast.Name(id="sys"), attr="argv"):
                return [self._argv]
            case ast.Subscript(slice=ast.Constant(value="HOME")):
                return ["~"]
            case ast.Subscript(slice=ast.Constant(value=int(at))):
                whole = self._value(node.value, names)
                return [one[at] if isinstance(one, tuple) and at < len(one) else UNKNOWN for one in whole]
            case ast.Subscript(slice=ast.Slice(lower=ast.Constant(value=int(at)), upper=None, step=None)):
                return [one[at:] if isinstance(one, tuple) else UNKNOWN for one in self._value(node.value, names)]
            case ast.Call():
                return self._call(node, names)
            case _:
                self._each(ast.iter_child_nodes(node), names)
        return [UNKNOWN]

    def _list(self, items: Sequence[ast.expr], names: Names) -> list[tuple[PythonValue, ...]]:
        parts: list[Possibilities] = [
            self._value(item.value, names)
            if isinstance(item, ast.Starred)
            else [(_shallow(one),) for one in self._value(item, names)]
            for item in items
        ]
        return [tuple(one for part in choice for one in _items(part))[:MAX_WORDS] for choice in _combined(parts)]

    def _call(self, node: ast.Call, names: Names) -> Possibilities:
        owner = node.func.value if isinstance(node.func, ast.Attribute) else None
        name, holder = getattr(node.func, "attr", None) or getattr(node.func, "id", ""), getattr(owner, "id", "")
        subjects = self._value(owner or node.func, names)
        lists = self._list(node.args, names)
        keywords = {keyword.arg or "": self._value(keyword.value, names) for keyword in node.keywords}
        function = self._functions.get(name)
        is_method = function in self._methods and isinstance(owner, ast.Name | ast.Call) and holder not in self._aliases
        if function and (owner is None or is_method):
            receiver = (UNKNOWN,) if owner else ()
            given = (_parameters(function, receiver + one) | keywords for one in lists)
            return _limited(result for one in given for result in self._enter(function, one, names))
        name = self._aliases.get(name, name)
        if name in ("append", "extend") and holder in names:
            more = (one if name == "append" else _items(one[0]) for one in lists if one)
            names[holder] = _limited((*_items(old), *new) for new in more for old in subjects)
        elif name in ("insert", "remove", "pop", "clear") and holder in names:
            names[holder] = _limited([*subjects, *((*_items(old)[:1], *one[1:]) for old in subjects for one in lists)])
        named = [(one,) for key in ("args", "command", "cmd") for one in keywords.get(key, ())]
        inputs = "\n".join(map(_text, keywords.get("input", ()))) or None
        for subject, arguments in islice(product(subjects, named or lists), MAX_EXPANSIONS):
            if name in ("exec", "eval") and arguments and isinstance(arguments[0], str):
                self.read(arguments[0], names)
            elif command := _started(name, subject, arguments):
                self.found[StartedCommand(command, inputs, self._in_uncalled)] = None
        return _limited(_result(name, holder, *pair) for pair in islice(product(subjects, lists), MAX_EXPANSIONS + 1))

    def _enter(self, function: Function, given: Names, outer: Names) -> Possibilities:
        self._uncalled.pop(function, None)
        if function in self._active or (self._steps > _THOROUGH_STEPS and function in self._entered):
            return [UNKNOWN]
        self._entered.add(function)
        signature = function.args
        plain = [*signature.posonlyargs, *signature.args]
        defaults = [
            *zip(reversed(plain), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        names: Names = {**outer, **{one.arg: [UNKNOWN] for one in ast.walk(signature) if isinstance(one, ast.arg)}}
        names |= {one.arg: self._value(default, outer) for one, default in defaults if default} | given
        self._active.append(function)
        self._results.append([])
        self._each([ast.Return(function.body)] if isinstance(function, ast.Lambda) else function.body, names)
        self._active.pop()
        return _limited(self._results.pop())


def _limited(values: Iterable[PythonValue]) -> Possibilities:
    distinct = list(dict.fromkeys(one[: MAX_TEXT if isinstance(one, str) else MAX_WORDS] for one in values))
    return distinct if 0 < len(distinct) <= MAX_EXPANSIONS else [*distinct[:MAX_EXPANSIONS], UNKNOWN]


def _combined(choices: Iterable[Possibilities]) -> list[tuple[PythonValue, ...]]:
    return list(islice(product(*choices), MAX_EXPANSIONS + 1))


def _text(value: PythonValue) -> str:
    return value if isinstance(value, str) else UNKNOWN


def _items(value: PythonValue) -> tuple[PythonValue, ...]:
    return (UNKNOWN,) if isinstance(value, str) else value


def _shallow(value: PythonValue, depth: int = 2) -> PythonValue:
    """A value to be put in a list. Without a bound, `a = [a, a]` would double the work each time."""
    if isinstance(value, str):
        return value
    return tuple(_shallow(one, depth - 1) for one in value) if depth and len(value) <= 4 * MAX_EXPANSIONS else UNKNOWN


def _words(values: Iterable[PythonValue]) -> tuple[str, ...]:
    """Arguments, some of which may be given as a list."""
    return tuple(_text(one) for value in values for one in ((value,) if isinstance(value, str) else value))


def _elements(values: Possibilities) -> Possibilities:
    return _limited(one for choice in values for one in _items(choice))


def _bind(target: ast.expr, values: Possibilities, names: Names) -> None:
    if isinstance(target, ast.Name):
        names[target.id] = values
    elif isinstance(target, ast.Tuple | ast.List):
        for at, part in enumerate(target.elts):
            fitting = (one[at] if len(_items(one)) == len(target.elts) > 1 else UNKNOWN for one in values)
            _bind(part, _limited(fitting), names)


def _parameters(function: Function, arguments: tuple[PythonValue, ...]) -> Names:
    plain = [*function.args.posonlyargs, *function.args.args]
    names: Names = {one.arg: [value] for one, value in zip(plain, arguments, strict=False)}
    if function.args.vararg:
        names[function.args.vararg.arg] = [arguments[len(plain) :]]
    return names


def _operate(operator: ast.operator, left: PythonValue, right: PythonValue) -> PythonValue:
    if isinstance(operator, ast.Add):
        return left + right if isinstance(left, str) and isinstance(right, str) else (*_items(left), *_items(right))
    if isinstance(operator, ast.Mod):
        return _filled(r"%\w", _text(left), _words([right]))
    return f"{_text(left)}/{_text(right)}" if isinstance(operator, ast.Div) else UNKNOWN


def _filled(slot: str, template: str, words: Iterable[str]) -> str:
    waiting = iter(words)
    return re.sub(slot, lambda found: UNKNOWN if found[0][1:-1] else next(waiting, UNKNOWN), template)


def _result(name: str, holder: str, subject: PythonValue, arguments: tuple[PythonValue, ...]) -> PythonValue:
    """What a call of the standard library gives."""
    match name, arguments:
        case "split", _:
            # Left as text, it is read as the shell would split it.
            return _text(arguments[0] if holder == "shlex" and arguments else subject)
        case "format", _:
            return _filled(r"\{\w*\}", _text(subject), map(_text, arguments))
        case "values", ():
            return tuple(_items(pair)[-1] for pair in _items(subject) if pair)
        case "join", (tuple(words),):
            return (" " if holder == "shlex" else _text(subject)).join(map(_text, words))
        case (("list" | "tuple" | "str" | "Path" | "quote" | "expanduser"), (value,)):
            return value
        case (("strip" | "encode" | "items" | "copy" | "expanduser"), ()):
            return subject
        case ("home", ()) | (("getenv" | "get"), ("HOME", *_)):
            return "~"
    return UNKNOWN


def _started(name: str, subject: PythonValue, arguments: tuple[PythonValue, ...]) -> str | tuple[str, ...]:
    """The command that a call starts. A change to a file is given as the command that makes the same change."""
    first = arguments[0] if arguments else ""
    if name in _RUNNERS or name == "create_subprocess_shell":
        return first if isinstance(first, str) else tuple(map(_text, first))
    if re.fullmatch(r"spawn[lv]p?e?", name):
        return _words(arguments[2:])
    if re.fullmatch(r"exec[lv]p?e?", name):
        return _words(arguments)[:1] + _words(arguments)[2:]
    if name == "create_subprocess_exec":
        return _words(arguments)
    if name == "rmtree":
        return _on_file("rm -r", first)
    if name == "open" and re.fullmatch(r"[rbt]*[wax+][bt+]*", _text(arguments[1]) if arguments[1:] else ""):
        return _on_file("touch", first)
    if name in ("write_text", "write_bytes", "unlink"):
        return _on_file("touch", first if name == "unlink" and first else subject)
    return ""


def _on_file(command: str, path: PythonValue) -> str | tuple[str, ...]:
    if re.fullmatch(r"~(/[\w./-]*)?", _text(path)):
        return f"{command} {path}"
    return (*command.split(), "--", path) if isinstance(path, str) and path.strip(MARKERS) else ""
