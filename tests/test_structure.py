"""The shape of the source: no module may import itself through others."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import sbx

SOURCE = Path(sbx.__file__).resolve().parent


def modules(root):
    """Each module of the package at `root`, by its dotted name."""
    found, packages = {}, [(root, "sbx")]
    while packages:
        folder, package = packages.pop()
        for path in folder.iterdir():
            if path.suffix == ".py":
                found[package if path.stem == "__init__" else f"{package}.{path.stem}"] = path
            elif (path / "__init__.py").exists():
                packages.append((path, f"{package}.{path.name}"))
    return found


def imported_by(name, known):
    """The project's modules that one imports. An import in a function or under TYPE_CHECKING counts like any other."""
    path = known[name]
    package = name.split(".") if path.stem == "__init__" else name.split(".")[:-1]
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            source = ".".join([*base, node.module] if node.module else base)
            found |= {f"{source}.{one.name}" if f"{source}.{one.name}" in known else source for one in node.names}
    return found & known.keys()


def circles(root):
    """The import circles, each as `a > b > a`."""
    known = modules(root)
    graph, found = {name: imported_by(name, known) for name in sorted(known)}, []
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            found.append(" > ".join(circle))
            graph[circle[0]].remove(circle[1])
        else:
            return found


def test_no_modules_import_each_other_in_a_circle():
    assert "sbx.guard.shell.walker" in modules(SOURCE)
    assert circles(SOURCE) == []


def test_a_circle_is_found_behind_a_late_or_a_typing_import(tmp_path):
    (tmp_path / "part").mkdir()
    for name, text in {
        "__init__.py": "",
        "a.py": "from .part import b",
        "part/__init__.py": "",
        "part/b.py": "def late():\n    from ..c import thing",
        "c.py": "if TYPE_CHECKING:\n    import sbx.a",
    }.items():
        (tmp_path / name).write_text(text)
    assert circles(tmp_path) == ["sbx.a > sbx.part.b > sbx.c > sbx.a"]
