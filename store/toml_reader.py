"""Reading TOML that people edit: every mistake is reported with its file, its line and a suggestion."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from ..policy.errors import SbxError
from ..policy.text import printable

T = TypeVar("T")

_HEADER = r"""\s*\[\[?\s*["']?([\w-]+)["']?\s*\]\]?\s*(#.*)?$"""


class FileError(SbxError):
    """A file that does not load."""

    def __init__(self, file: str, line: int, cause: str, remedy: str = "") -> None:
        super().__init__(f"{file}:{line}: {cause}" if line else f"{file}: {cause}", remedy)
        self.line, self.cause = line, cause


class PassingFileError(FileError):
    """A file that did not load for a reason that may pass with no change to it, such as a lack of memory."""


def suggestion(word: str, choices: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f'did you mean "{close[0]}"?' if close else "use one of: " + ", ".join(choices)


def read_toml(text: str, file: str) -> Table:
    # The guard mostly finds its files in `toml_cache`, and is spared this import.
    import tomllib

    try:
        return Table(tomllib.loads(text), file, text)
    except tomllib.TOMLDecodeError as error:
        where = re.search(r" \(at line (\d+), column (\d+)\)$", str(error))
        cause = str(error)[: where.start()] if where else str(error)
        line = int(where[1]) if where else text.rstrip().count("\n") + 1
        # Text pasted from a page or a word processor has spaces and quotes that only look like the plain ones.
        if where:
            column = int(where[2])
            character = text.split("\n")[line - 1][column - 1 : column]
            if not character.isascii():
                import unicodedata

                cause = f"a {unicodedata.name(character, 'strange character').lower()} stands at column {column}"
        raise FileError(file, line, f"not valid TOML: {cause}") from None
    except RecursionError:
        raise FileError(file, 0, "values are nested too deeply") from None


class Table:
    """One TOML table. `section` and `position` say which `[[section]]` of the file it is."""

    def __init__(self, values: dict[str, Any], file: str, source: str, section: str = "", position: int = 0) -> None:
        self.values = values
        self.file = file
        self._source = source
        self._section = section
        self._position = position

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def error(self, key: str, cause: str, remedy: str = "", value: str = "") -> FileError:
        """An error that points at `value` within `key`, else at `key`, else at this table."""
        return FileError(self.file, self._line(key, value), printable(cause), printable(remedy))

    def only(self, *known: str) -> None:
        for key in self.values:
            if key not in known:
                raise self.error(key, f'unknown key "{key}"', suggestion(key, known))

    def text(self, key: str, default: str | None = None) -> str:
        """A string. With no default, the key is required; so too for the readers below."""
        value = self._get(key, default)
        if not isinstance(value, str):
            raise self.error(key, f'"{key}" must be a string', f'write {key} = "…"')
        return value.strip()

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        value = self.text(key, default)
        if value.lower() not in choices:
            raise self.error(key, f'"{key}" cannot be "{value}"', suggestion(value, choices))
        return value.lower()

    def flag(self, key: str, default: bool | None = None) -> bool:
        value = self._get(key, default)
        if not isinstance(value, bool):
            raise self.error(key, f'"{key}" must be true or false')
        return value

    def texts(self, key: str, default: tuple[str, ...] | None = None) -> tuple[str, ...]:
        value = self._get(key, default)
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise self.error(key, f'"{key}" must be a list of strings', f'write {key} = ["…"]')
        return tuple(value)

    def each(self, key: str, parse: Callable[[str], T], default: tuple[str, ...] | None = None) -> tuple[T, ...]:
        """A list of strings, each passed through `parse`, whose `SbxError` is given its line."""
        parsed = []
        for item in self.texts(key, default):
            try:
                parsed.append(parse(item))
            except SbxError as error:
                raise self.error(key, str(error), error.remedy, item) from None
        return tuple(parsed)

    def table(self, key: str) -> Table:
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, f'"{key}" must be a table', f"start it with [{key}]")
        return Table(value, self.file, self._source, key)

    def tables(self, key: str) -> list[Table]:
        value = self.values.get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise self.error(key, f'"{key}" must be a list of tables', f"start each one with [[{key}]]")
        return [Table(item, self.file, self._source, key, position) for position, item in enumerate(value)]

    def _get(self, key: str, default: object) -> object:
        if key not in self.values and default is None:
            raise self.error("", f'"{key}" is missing')
        return self.values.get(key, default)

    def _line(self, key: str, value: str) -> int:
        # tomllib keeps no positions, so the text is searched, and only once something is wrong.
        lines = self._source.split("\n")
        start, end = 0, len(lines)
        if self._section:
            headers = [(n, found[1]) for n, line in enumerate(lines) if (found := re.match(_HEADER, line))]
            ours = [n for n, name in headers if name == self._section]
            if self._position < len(ours):
                start = ours[self._position]
                end = next((n for n, _ in headers if n > start), end)
        wanted = [rf"""(^|[\[{{,])\s*["']?{re.escape(key)}["']?\s*[=.\]]"""] if key else []
        if value:
            wanted.append(rf"""["']{re.escape(value)}["']""")
        for pattern in wanted:
            start = next((n for n in range(start, end) if re.search(pattern, lines[n].split(" #")[0])), start)
        return start + 1
