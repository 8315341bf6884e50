"""The shipped list of a project's settings that start programs."""

from __future__ import annotations

import fnmatch
import re
from functools import cache
from typing import NamedTuple

from ...store import files, paths
from ...store.toml_reader import read_toml

READ_ONLY, PRIVATE, REPORTED = "read-only", "private", "reported"
FOLDER = "folder"


class Listed(NamedTuple):
    """One path of the list. config/protected.toml explains the fields. `placeholder` is None if it gets none."""

    path: str
    access: str
    placeholder: str | None


class Catalog(NamedTuple):
    """The list. `first_names` matches the names with which its paths begin."""

    listed: tuple[Listed, ...]
    first_names: re.Pattern[str]
    unsearched: frozenset[str]


@cache
def shipped() -> Catalog:
    path = paths.shipped("protected.toml")
    top = read_toml(files.read_text(path), path)
    listed: list[Listed] = []
    for table in top.tables("protected"):
        table.only("paths", "placeholder", "access")
        access = table.choice("access", (READ_ONLY, PRIVATE, REPORTED), READ_ONLY)
        listed += (Listed(name, access, table.values.get("placeholder")) for name in table.texts("paths"))
    first_names = "|".join(sorted({fnmatch.translate(one.path.partition("/")[0]) for one in listed}))
    return Catalog(tuple(listed), re.compile(first_names), frozenset(top.texts("unsearched")))
