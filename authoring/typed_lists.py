"""Reading a rule's resources as people type and paste them on a command line.

An argument may be a whole list: with commas, spaces or new lines, with comments, or in the form of a hosts file or an
adblock list. Each line is taken or is an error, so that no deny is lost in silence.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import unicodedata
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from typing import NamedTuple

from ..policy.errors import SbxError
from ..policy.filesystem import literal_pattern, parse_file_pattern
from ..policy.network.hosts import LOCALHOST, HostError, split_url
from ..policy.network.patterns import SINK_ADDRESSES, parse_pattern
from ..store.policies.parse import check_one_path
from .advice import some

_COMMA_IN_URL = re.compile(r"://[^/?#,\s]*[/?#][^,\s]+,(?!\s|\w+://|$)")
_COMMENT = re.compile(r"(^|\s)#.*|^(!|;|//|\[Adblock).*")
_ADBLOCK_DOMAIN = re.compile(r"\|\|([\w.-]+)\^")
# What begins an item of a list in YAML, Markdown or a document. A `*` is not among them, as it may be a wildcard.
_BULLET = re.compile(r"^([-+\u2013\u2022\u25e6\u25aa]|\d{1,4}[.)])\s+")
# The brackets of an array of quoted texts, in JSON or TOML. Those of an IPv6 address or a wildcard touch no quote.
_ARRAY_BRACKET = re.compile(r"""^\[\s*(?=["']|$)|(?<=["',])\s*\],?$|^\],?$""")
_QUOTES = "\"'`<>\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
# The names with which a hosts file describes the machine itself.
_OWN_NAME = re.compile(r"localhost[46]?(\.localdomain[46]?)?|local|broadcasthost|ip6-[a-z]+|0\.0\.0\.0")
_PROMPT = re.compile(r"^[$%>\u276f]\s+")
# A program's name or path, or a pattern for one.
_PROGRAM = re.compile(r"[\w.~/*?@+|\[\] -]*[\w*?+\]]")
# None of these is a top-level domain.
_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".list", ".lst", ".hosts", ".conf", ".json", ".toml", ".yaml", ".yml")
# Linux allows one argument 128 KiB.
_MAX_ARGUMENT_BYTES = 120_000


class Resources(NamedTuple):
    """Patterns in normal form, and notes for the user on how the arguments were read."""

    patterns: list[str]
    notes: list[str]


def comma_list(arguments: Sequence[str]) -> list[str]:
    """The items of comma-separated arguments. A comma inside braces belongs to a pattern."""
    items = [item.strip() for argument in arguments for item in re.split(r",(?![^{}]*\})", argument)]
    return [item for item in items if item]


def hosts(arguments: Sequence[str], *, blocklist: bool) -> Resources:
    """Read host patterns. A pasted URL stands for its host.

    With `blocklist`, the spellings of blocklists are taken too: hosts files, adblock domains and leading dots. For an
    allow they are errors, as a wrong guess would open more than was meant.
    """
    _refuse_split_comment(arguments)
    found = Resources([], [])
    for line in _lines(arguments):
        if line := _ARRAY_BRACKET.sub("", _COMMENT.sub("", line).strip()).strip():
            found.patterns.extend(_host(word, found.notes, blocklist) for word in _words(line, found.notes, blocklist))
    words = [pattern for pattern in dict.fromkeys(found.patterns) if is_bare_word(pattern)]
    if words and len(arguments) == 1 and len(found.patterns) > 1:
        found.notes.append(f"a word with no dot is taken for a host, even if it is a heading or a label: {some(words)}")
    return Resources(found.patterns, list(dict.fromkeys(found.notes)))


def _lines(arguments: Sequence[str]) -> Iterator[str]:
    for argument in arguments:
        yield from (_trimmed(line) for line in argument.splitlines())


def _trimmed(text: str) -> str:
    """Without the spaces, byte order marks and zero-width spaces that pasting leaves at either end."""
    return text.strip().strip("\ufeff\u200b\u2060").strip()


def _refuse_split_comment(arguments: Sequence[str]) -> None:
    """The shell splits an unquoted list into words, after which a comment's words look like entries."""
    if any(re.fullmatch(r"#\S*", argument) for argument in arguments[:-1]):
        raise SbxError("the list was split into words, so the end of a comment is unknown", "put the list in quotes")


def _words(line: str, notes: list[str], blocklist: bool) -> list[str]:
    """The entries on one line, which has no comment."""
    if _COMMA_IN_URL.search(line):
        raise SbxError("a comma after a URL's path may belong to the URL or begin another host", "give the hosts alone")
    line = _BULLET.sub("", line)
    first, *names = line.split()
    if first == "*" and names:
        raise HostError(first, "may be a bullet or a wildcard", "take it out, or begin the line with - in its place")
    if re.fullmatch(r"[\w -]+(:|=\s*\[?)", line):
        raise HostError(line, "is a heading, not a host", "take the line out, or begin it with #")
    if is_address(first) and len(names) == 2 and names[0] in ("-", "\u2013", "to") and is_address(names[1]):
        raise HostError(line, "is a span of addresses", "write a range such as 10.0.0.0/24")
    addresses = [name for name in names if is_address(re.split("/|(?<=[0-9]):[0-9]+$", name)[0])]
    # Several addresses on a line are a list, whichever comes first. Hosts files do have the line `0.0.0.0 0.0.0.0`.
    if names and "," not in line and is_address(first) and (addresses != names or names == [first]):
        if blocklist and all(map(_OWN_NAME.fullmatch, names)):
            notes.append("the hosts file's lines for this machine, such as localhost, were left out")
            return []
        if blocklist and first in SINK_ADDRESSES and not addresses:
            notes.append(f"{first} before a name is read as in a hosts file, so the rule does not cover {first} itself")
            return names
        if addresses != names:
            remedy = "give the names alone; or, to cover the address too, put commas between them"
            raise HostError(first, "is followed by names, as in a hosts file", remedy)
    words = []
    for item in comma_list([line]):
        parts = [part.strip(_QUOTES) for part in item.split()]
        if len(parts) > 1 and (plain := [part for part in parts if is_bare_word(part)]):
            remedy = "begin a comment with #; if it is a host, put commas between the hosts"
            raise HostError(plain[0], "stands among hosts, but does not look like one", remedy)
        words += parts
    return words


def is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return text in SINK_ADDRESSES
    return True


def is_own_name(name: str) -> bool:
    """Whether a name is one with which a hosts file describes the machine itself."""
    return _OWN_NAME.fullmatch(name) is not None


def is_bare_word(text: str) -> bool:
    """Whether a text is a single label, which is more often a word or a sandbox's name than a host."""
    return text.lower() != LOCALHOST and re.fullmatch(r"[\w-]+", text) is not None


def _host(word: str, notes: list[str], blocklist: bool) -> str:
    if (url := split_url(word)) and url.rest not in ("", "/"):
        word = url.authority
        notes.append(f"a network rule covers all of {word}, not just the URL's path; --method and --path narrow it")
    elif blocklist and (adblock := _ADBLOCK_DOMAIN.fullmatch(word)):
        word = adblock[1] if is_address(adblock[1]) else f"**.{adblock[1]}"
    elif blocklist and re.match(r"\.\w", word):
        word = f"**{word}"
    return str(parse_pattern(word))


def paths(arguments: Sequence[str]) -> Resources:
    """Read file patterns, with commas or new lines between them. A relative one starts at the current folder."""
    _refuse_split_comment(arguments)
    found = Resources([], [])
    for item in comma_list([line for line in _lines(arguments) if not line.startswith("#")]):
        check_one_path(item)
        if item[0] in _QUOTES or item.startswith(('["', "['", "* ")) or _BULLET.match(item):
            remedy = "give the path alone; if its name does begin so, put ./ in front"
            raise SbxError(f'"{item}" begins with a quote or a bullet, which would become part of the path', remedy)
        _check_spaces(item, found.notes)
        if item.startswith("*") and "/" not in item and item != "**":
            found.notes.append(f"{item} is looked for in the current folder only; for every folder write '**/{item}'")
        if item.partition("/")[0] not in ("~", "**") and not item.startswith("$"):
            item = os.path.normpath(os.path.join(literal_pattern(os.getcwd()), item))
        found.patterns.append(parse_file_pattern(item))
    return found


def _check_spaces(item: str, notes: list[str]) -> None:
    """A space or a semicolon may be part of a name, or stand between two. What is on disk says which."""

    def exists(pattern: str) -> bool:
        path = os.path.expanduser(pattern)
        return os.path.lexists(path) or any(glob.iglob(path, include_hidden=True))

    first, *others = re.split(r"[\s;]+", item)
    if not others or exists(item):
        return
    neighbours = (os.path.join(os.path.dirname(first), other) for other in others if other)
    if any(re.match(r"\*?\.\w|\.\.?/", other) for other in others) or (
        exists(first) and any(map(exists, (*others, *neighbours)))
    ):
        remedy = "put commas between the paths; if it is one path, write ? in place of the space or semicolon"
        raise SbxError(f'"{item}" looks like several paths, and no file has that whole name', remedy)
    notes.append(f'"{item}" is taken as one path, which does not exist now; put commas between several')


def _command_text(text: str) -> str:
    """A pasted command without its prompt and invisible marks, and with plain spaces."""
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return _PROMPT.sub("", re.sub(r"[^\S\r\n]", " ", visible).strip())


def command_words(text: str) -> tuple[str, ...]:
    """Read the words of one command rule."""
    try:
        words = tuple(shlex.split(_command_text(text)))
    except ValueError as error:
        raise SbxError(f"the words cannot be read: {str(error).lower()}") from None
    if not words or not all(map(str.strip, words)) or words[0].startswith("-") or "=" in words[0]:
        raise SbxError("a rule starts with the name of a program", 'write the words in quotes: "terraform apply"')
    if {*words} & {"&&", "||", "|", ";", "&"}:
        raise SbxError("a rule covers one command", "add a rule for each")
    return words


def refuse_command_list(text: str, command: str) -> None:
    """Refuse several commands, or a file of them, as one rule's words. That rule would match none of them."""
    text = _command_text(text)
    if text == "-" or (len(text.split()) == 1 and text.lower().endswith(_LIST_SUFFIXES)):
        source = "" if text == "-" else f" < {shlex.quote(text)}"
        remedy = f"tr '\\n' '\\0'{source} | xargs -0 -n 1 {command}"
        raise SbxError(f'"{text}" names a list, but the argument is the words of one command', remedy)
    unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "''", text)
    if re.search(r"[\r\n]|[,;]\s", unquoted):
        raise SbxError("a rule covers one command, on one line", "add a rule for each")
    if re.search(r"(^|\s)#", unquoted):
        raise SbxError("a comment would become part of the rule's words", "leave it out, or put the # in quotes")
    # An option's value may well be a list, as in --types=a,b.
    if re.search(r"[,;&]", re.sub(r"(?<=\s)-[\w-]+=[^\s;&]*[^\s,;&]", "", unquoted)):
        remedy = "add a rule for each; if the mark is part of a word, put that word in quotes of its own"
        raise SbxError("a rule covers one command, and a comma, ; or & may begin another", remedy)
    if pasted := re.search(r"[`\u2018\u2019\u201c\u201d\u2026]|(?<!\S)[\u2010-\u2015]", unquoted):
        raise SbxError(f"the character {pasted[0]} would become part of the rule's words", "type the command plainly")
    program = command_words(text)[0]
    if not _PROGRAM.fullmatch(program) or _BULLET.match(text) or (" " in program and "/" not in program):
        remedy = "give the command alone, with no prompt, bullet or second pair of quotes"
        raise SbxError(f'a rule starts with the name of a program, and "{program[:80]}" is not one', remedy)


def is_list_file(path: str) -> bool:
    """Whether a file exists, and is named as a plain list is."""
    return path.lower().endswith((".txt", ".list", ".lst")) and os.path.isfile(path)


def refuse_stdin(arguments: Sequence[str], command: str) -> None:
    """Refuse `-` as a resource. `command` is the command line so far, for the remedy."""
    if any(argument.strip() in ("-", "/dev/stdin") for argument in arguments):
        raise SbxError("a list is not read from standard input", f'{command} "$(cat)"')


def refuse_host_files(arguments: Sequence[str], command: str) -> None:
    """Refuse the name of a list of hosts, which would itself be stored as a host."""
    refuse_stdin(arguments, command)
    for item in comma_list([argument for argument in arguments if "\n" not in argument.strip()]):
        name = item.removeprefix("@").removeprefix("file://")
        path = os.path.expanduser(name)
        if os.path.isdir(path) and re.fullmatch(r"(\.?\.?/|~/).*|[\w-]+/", name):
            raise SbxError(f'"{name}" names a folder, not a host', f'{command} "$(cat FILE)"  # for each list in it')
        is_file = os.path.exists(path) and not os.path.isdir(path)
        if is_file or (name.lower().endswith(_LIST_SUFFIXES) and not re.search(r"://|\s", name)):
            remedy = _loading_command(path, command)
            if is_file and re.fullmatch(r"[\w.-]+", name) and not name.lower().endswith(_LIST_SUFFIXES):
                remedy += f"  # for the host of that name, write {name}. with a final dot"
            raise SbxError(f'"{name}" names a file, not a host', remedy)


def _loading_command(path: str, command: str) -> str:
    file = shlex.quote(path)
    if not os.path.isfile(path) or os.path.getsize(path) <= _MAX_ARGUMENT_BYTES:
        return f'{command} "$(cat {file})"'
    if command.endswith(("--resource", "--deny-network")):
        return f'split the file into parts of under 120 kB, and give each as: {command} "$(cat PART)"'
    return f"grep -v '^[[:space:]]*#' {file} | tr '\\n' '\\0' | xargs -0 {command}"
