"""Loading and saving the JSON files that the programs keep, each of which names the version of its format.

A file of a newer version belongs to a newer release, which may have stored a restriction that this one cannot see.
So it is never used, written over or deleted. The guard imports this module, so it must stay cheap to import.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from ..system import quick_json
from . import files
from .toml_reader import FileError

T = TypeVar("T")


UPGRADE = "upgrade sbx-policy; do not delete or edit the file"


class NewerVersionError(FileError):
    """A file, of any format, that a newer release wrote."""

    def __init__(self, path: str, found: int, supported: int) -> None:
        cause = f"written by a newer release: it has format version {found}, and this release reads version {supported}"
        super().__init__(path, 0, cause, UPGRADE)


class MalformedError(FileError):
    """A file that could be read, but whose version or content is not what any release writes."""


class StateFormat:
    """One kind of state file.

    `name` is what errors call such a file, as in "sandbox record". `remedy` is the advice for a malformed one.
    `version_optional` is for a format whose first version had no `version` key.
    """

    def __init__(self, name: str, version: int, remedy: str = "", *, version_optional: bool = False) -> None:
        self.name = name
        self.version = version
        self.remedy = remedy
        self._version_optional = version_optional

    def load(self, path: str, build: Callable[[dict[str, Any]], T]) -> T:
        """Read a file, and give its keys other than `version` to `build`.

        `build` rejects the content by raising KeyError, TypeError, ValueError or AttributeError. The error's text is
        not shown, since it may quote a secret.
        """
        content = self._read(path)
        try:
            return build(content)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise self._malformed(path, "a field is missing or has a wrong value") from None

    def load_if_present(self, path: str, build: Callable[[dict[str, Any]], T]) -> T | None:
        """As `load`, but None if there is no such file. A file that may exist and cannot be read is an error."""
        if not files.exists(path):
            return None
        try:
            return self.load(path, build)
        except FileError:
            # Another process may have deleted it a moment ago.
            if files.exists(path):
                raise
            return None

    def save(self, path: str, content: Mapping[str, object]) -> None:
        """Replace a file atomically, unless a newer release wrote it."""
        import json

        self.refuse_if_newer(path)
        files.write_atomic(path, json.dumps({"version": self.version, **content}, indent=2) + "\n")

    def remove(self, path: str) -> None:
        """Delete a file if it is there, unless a newer release wrote it."""
        self.refuse_if_newer(path)
        with suppress(FileNotFoundError):
            os.unlink(path)

    def refuse_if_newer(self, path: str) -> None:
        """Raise if the file is of a newer version, or cannot be read to tell. A malformed file may be replaced."""
        with suppress(MalformedError):
            self.load_if_present(path, dict)

    def _read(self, path: str) -> dict[str, Any]:
        try:
            content = quick_json.loads(files.read_text(path))
        except (ValueError, RecursionError, files.NotTextError):
            raise self._malformed(path, "it is not JSON") from None
        if not isinstance(content, dict):
            raise self._malformed(path, "it is not a JSON object")
        if "version" not in content and not self._version_optional:
            raise self._malformed(path, '"version" is missing')
        version = content.pop("version", 1)
        if type(version) is not int or version < 1:
            raise self._malformed(path, '"version" must be a whole number, 1 or more')
        if version > self.version:
            raise NewerVersionError(path, version, self.version)
        return content

    def _malformed(self, path: str, cause: str) -> MalformedError:
        return MalformedError(path, 0, f"not a valid {self.name}: {cause}", self.remedy)


def field(content: Mapping[str, Any], key: str, kind: type[T]) -> T:
    """For a `build` function: a required value of exactly this type. A whole number will do for a float."""
    value = content[key]
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind:
        raise TypeError(key)
    return value


def texts(content: Mapping[str, Any], key: str) -> tuple[str, ...]:
    """For a `build` function: a required list of strings."""
    values = field(content, key, list)
    if not all(isinstance(value, str) for value in values):
        raise TypeError(key)
    return tuple(values)
