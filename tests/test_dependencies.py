"""Every library that the package imports is one that it declares."""

import ast
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def imported_modules():
    for package in PROJECT["tool"]["setuptools"]["packages"]:
        for path in ROOT.joinpath(*package.split(".")[1:]).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module


def test_every_imported_library_is_declared():
    extras = [line for lines in PROJECT["project"]["optional-dependencies"].values() for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in [*PROJECT["project"]["dependencies"], *extras]}
    # By file, as several distributions share the folders `opentelemetry` and `ruamel`.
    provided = {
        ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        for distribution in distributions()
        if canonicalize_name(distribution.name) in declared
        for file in distribution.files
        if file.suffix == ".py"
    }
    outside = {name for name in imported_modules() if name.partition(".")[0] not in {"sbx", *sys.stdlib_module_names}}
    assert "OpenSSL" in outside
    assert outside - provided == set()


def test_every_package_of_the_source_is_built():
    listed = set(PROJECT["tool"]["setuptools"]["packages"])
    tops = [ROOT / name.split(".")[1] for name in listed if name.count(".") == 1]
    found = (path.parent.relative_to(ROOT).parts for top in tops for path in top.rglob("__init__.py"))
    assert {".".join(("sbx", *parts)) for parts in found} == listed - {"sbx"}
