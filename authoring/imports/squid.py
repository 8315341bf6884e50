"""Squid's `dstdomain`: a file of domains, or a squid.conf. A leading dot means the domain and all below it."""

from __future__ import annotations

import os
import re

from ...policy.network.patterns import normal_form
from ...store import files
from .reading import Reading, Side, each_line, exact, host_of

_DIRECTIVE = r"(?im)^[ \t]*(acl[ \t]+\S+[ \t]+\S+|http_access[ \t]+(allow|deny)\b)"
_WORD = re.compile(r"""#.*|"[^"]*"|'[^']*'|\S+""")
# The other kinds of ACL that go by a request's destination.
_DESTINATIONS = ("dst", "dstdom_regex", "url_regex", "urlpath_regex", "ssl::server_name", "ssl::server_name_regex")


def is_squid(text: str) -> bool:
    return _is_configuration(text) or re.search(r"(?m)^[ \t]*\.\w", text) is not None


def read(text: str, reading: Reading) -> None:
    if _is_configuration(text):
        _read_configuration(_without_continuations(text), reading)
    else:
        for pattern in _domains(text, reading.file, reading):
            reading.add(pattern)


def _is_configuration(text: str) -> bool:
    return re.search(_DIRECTIVE, text) is not None


def _without_continuations(text: str) -> str:
    """Join each line that ends in a backslash to the next. Blank lines follow, so later lines keep their numbers."""
    return re.sub(r"(?m)^(?:[^#\n]*\\[ \t]*\n)+.*", lambda lines: _joined(lines[0]), text)


def _joined(lines: str) -> str:
    return re.sub(r"\\[ \t]*\n", " ", lines) + "\n" * lines.count("\n")


def _words(line: str) -> list[str]:
    return [word for word in _WORD.findall(line) if not word.startswith("#")]


def _domains(text: str, file: str, reading: Reading) -> list[str]:
    found: list[str] = []
    each_line(text, file, lambda line: found.extend(_pattern(word, reading) for word in _words(line)))
    return found


def _pattern(word: str, reading: Reading) -> str:
    host, remedy = host_of(word, reading), 'write ".example.com" for a domain and all below it'
    return normal_form("**." + exact(host[1:], remedy)) if host.startswith(".") else exact(host, remedy)


def _read_configuration(text: str, reading: Reading) -> None:
    access = [words[1:] for words in map(_words, text.split("\n")) if len(words) > 2 and words[0] == "http_access"]
    # Squid stops at the first line that matches, so it never reads those after one for all.
    access = access[: next((place + 1 for place, line in enumerate(access) if line[1:] == ["all"]), None)]

    def read_line(line: str) -> None:
        match _words(line):
            case [directive, name, kind, *values] if directive.lower() == "acl":
                # With no `http_access`, as in a file that another includes, the user's choice says what a list is for.
                sides = _sides(name, access) if access else {reading.side}
                if kind.lower() == "dstdomain":
                    _read_acl(name, values, sides, access, reading)
                elif kind.lower() in _DESTINATIONS and reading.side in sides:
                    reading.leave_out(f'the ACL "{name}", as its type is {kind}')
            case ["include", *paths]:
                reading.leave_out(f"the included {' '.join(paths)}")

    each_line(text, reading.file, read_line)


def _sides(name: str, access: list[list[str]]) -> set[Side]:
    """What the `http_access` lines do to an ACL's domains. To deny all others is to allow these, and the reverse."""
    sides: set[Side] = set()
    allows_nothing = access[-1][1:] == ["all"] and all(verb.lower() == "deny" for verb, *_ in access)
    for verb, *conditions in access:
        if name in conditions:
            sides.add("allow" if verb.lower() == "allow" else "deny")
        if f"!{name}" in conditions and not allows_nothing:
            sides.add("deny" if verb.lower() == "allow" else "allow")
    return sides


def _read_acl(name: str, values: list[str], sides: set[Side], access: list[list[str]], reading: Reading) -> None:
    if not sides:
        reading.leave_out(f'the ACL "{name}", which no http_access line uses to any effect')
        return
    if reading.side in sides and not reading.takes_part(name):
        return
    found = [pattern for value in values if not value.startswith(("-", "+")) for pattern in _value(value, reading)]
    if reading.side not in sides:
        reading.for_other_side += len(found)
        return
    for pattern in found:
        reading.add(pattern)
    for _, *conditions in access:
        others = [one for one in conditions if one.lstrip("!") not in (name, "all")]
        if others and {name, f"!{name}"} & {*conditions}:
            reading.leave_out(f'the further conditions on "{name}" ({" ".join(others)}), so it holds without them')
    if len(sides) > 1:
        reading.note(f'"{name}" is both allowed and denied in the file')


def _value(value: str, reading: Reading) -> list[str]:
    """A value in quotes is the name of a file of domains."""
    if value[0] not in "\"'":
        return [_pattern(value, reading)]
    path = os.path.join(os.path.dirname(reading.file), value.strip("\"'"))
    return _domains(files.read_text(path), path, reading)
