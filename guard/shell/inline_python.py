"""The process calls in Python code, found in its syntax tree."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from .values import MARKERS, MAX_TEXT, UNKNOWN

_RUNNERS = frozenset(
    ("system", "popen", "run", "call", "check_call", "check_output", "Popen", "getoutput", "getstatusoutput", "spawn")
)
# Bounds the work on names that are defined in terms of each other.
_MAX_HOPS = 6


def python_commands(code: str) -> Iterator[str | tuple[str, ...]]:
    """Shell texts and argument lists. Code that does not parse runs nothing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            tree = ast.parse(re.sub(f"[{MARKERS}]", "__unknown__", code))
        except (SyntaxError, ValueError, MemoryError):
            return
    nodes = list(ast.walk(tree))
    names = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    aliases = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    for node in nodes:
        if not isinstance(node, ast.Call):
            continue
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        name = aliases.get(name, name)
        given = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg in ("args", "command", "cmd"))]
        if not given:
            continue
        if name in _RUNNERS or name == "create_subprocess_shell":
            yield _value(given[0], names, 0)
        elif name in ("exec", "eval"):
            yield from python_commands(text) if len(text := _text(given[0], names, 0)) < len(code) else ()
        elif re.fullmatch(r"spawn[lv]p?e?", name):
            yield tuple(_value(ast.List(given[2:]), names, 0))
        elif name == "rmtree":
            yield f"rm -r {path}" if (path := _text(given[0], names, 0)) == "~" else ("rm", "-r", path)
        elif re.fullmatch(r"exec[lv]p?e?|create_subprocess_exec", name):
            words = _value(ast.List(given), names, 0)
            yield tuple(words) if name.startswith("create") else (words[0], *words[2:])


def _text(node: ast.expr, names: dict[str, ast.expr], hops: int) -> str:
    value = _value(node, names, hops)
    return value if isinstance(value, str) else UNKNOWN


def _value(node: ast.expr, names: dict[str, ast.expr], hops: int) -> str | tuple[str, ...]:
    match node:
        case ast.Constant(value=str(text)):
            return text.replace("__unknown__", UNKNOWN).replace("\0", "")
        case ast.Name(id=name) if name in names and hops < _MAX_HOPS:
            # A name is not followed into its own definition, as in `a = a + a`.
            return _value(names[name], {key: value for key, value in names.items() if key != name}, hops + 1)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            values = [_value(item.value if isinstance(item, ast.Starred) else item, names, hops) for item in items]
            return tuple(word for value in values for word in ([value] if isinstance(value, str) else value))
        case ast.JoinedStr(values=pieces):
            return "".join(_text(piece, names, hops) for piece in pieces)[:MAX_TEXT]
        case ast.FormattedValue(value=inner):
            return _text(inner, names, hops)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            first, second = _value(left, names, hops), _value(right, names, hops)
            if isinstance(first, str) and isinstance(second, str):
                return (first + second)[:MAX_TEXT]
            return tuple(word for value in (first, second) for word in ([value] if isinstance(value, str) else value))
        case ast.BinOp(left=left, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=left, attr="format")):
            return re.sub(r"%\w|\{\w*\}", UNKNOWN, _text(left, names, hops))
        case ast.Call(func=ast.Attribute(value=owner, attr="split"), args=arguments):
            return _text(arguments[0] if arguments and getattr(owner, "id", "") == "shlex" else owner, names, hops)
        case ast.Call(func=ast.Attribute(attr="expanduser"), args=[inner]):
            return _text(inner, names, hops).rstrip("/")
        case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(separator)), attr="join"), args=[inner]):
            words = _value(inner, names, hops)
            return UNKNOWN if isinstance(words, str) else separator.join(words)[:MAX_TEXT]
        case (
            ast.Call(func=ast.Attribute(attr="home"))
            | ast.Subscript(slice=ast.Constant(value="HOME"))
            | ast.Call(func=ast.Attribute(attr="getenv" | "get"), args=[ast.Constant(value="HOME"), *_])
        ):
            return "~"
    return UNKNOWN
