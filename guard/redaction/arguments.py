"""The secrets that are known by their place among a command's arguments, as `secrets.toml` describes it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...policy.commands import fits
from ...store.policies.packs import shipped_table
from ..shell.values import program_name
from .names import is_secret_name

_Entry = dict[str, Any]

# The kinds of option, each with the characters that may end a name at the start of its value.
_SEPARATORS = {"options": "", "attached": "", "separate": "", "logins": ":%,", "named": "="}
# A token may begin with a dash too, but then it has more than the few letters or the plain words of an option.
_OPTION = r"(?s)-[A-Za-z0-9]{0,3}|--?[a-z-]*(=.*)?|--[a-z][a-z0-9.-]*(=.*)?"
_HEADER_OPTIONS = ("-H", "--header")
_JOINED_USER = r"(-u|--user=)[\w.@-]+"
_USER_OPTIONS = ("-u", "--user", "--username")
# After one of these, a name and its value may be two words, as in `npm config set _authToken x`.
_SETTERS = ("set", "config", "setx", "set-env", "setenv")
# There, these more often name a group of commands than a value.
_NOUNS = ("secret", "secrets", "auth", "key", "credentials")
# These read an argument as shell code, so there `PASSWORD=a b` sets a variable for the command `b`.
_CODE_READERS = ("sh", "bash", "zsh", "dash", "su", "eval", "ssh")


class Secret(NamedTuple):
    """A secret that is the rest of an argument: the argument's number, and the index at which the secret starts."""

    argument: int
    start: int = 0


def secrets_in_arguments(argv: Sequence[str]) -> Iterator[Secret]:
    public = {name for entry, _ in _entries(argv) for name in entry.get("public", "").split()}
    yield from (one for one in _by_name(argv) if _name_of(one, argv) not in public)
    yield from _after_a_user(argv)
    yield from _in_headers(argv)
    for entry, first in _entries(argv):
        for number in range(first, len(argv)):
            yield from _option_value(entry, argv, number)
        if "operands" in entry:
            operands = [number for number in range(first, len(argv)) if not argv[number].startswith("--")]
            yield from map(Secret, operands[entry["operands"] :])
        for key, separator in (("pairs", "="), ("slashed_logins", "/")):
            if key in entry:
                yield from _after_separator(argv, first, separator)


def reads_secret_from_stdin(argv: Sequence[str]) -> bool:
    return any("stdin" in entry for entry, _ in _entries(argv))


def _name_of(secret: Secret, argv: Sequence[str]) -> str:
    return argv[secret.argument][: secret.start].removesuffix("=") or argv[secret.argument - 1]


def _by_name(argv: Sequence[str]) -> Iterator[Secret]:
    is_setting = is_code = False
    for number, word in enumerate(argv):
        is_option = word.startswith("-")
        if "=" in word and not (is_code and not is_option and " " in word):
            yield from _named_values(word, number)
        elif number + 1 < len(argv) and " " not in word:
            # In `--auth-mode key` and `--token-ttl 5`, what makes the name secret is not its last part.
            last_part = word.rpartition("-")[2] if is_option else word
            may_be_name = is_option or is_setting or word.endswith(":")
            is_secret = may_be_name and word not in _NOUNS and is_secret_name(word) and is_secret_name(last_part)
            if is_secret and not re.fullmatch(_OPTION, argv[number + 1]):
                yield Secret(number + 1)
        is_setting = is_setting or word in _SETTERS
        is_code = is_code or program_name(word) in _CODE_READERS


def _after_a_user(argv: Sequence[str]) -> Iterator[Secret]:
    """`-u NAME -p VALUE` is a login for nearly any program, unless the value is a port."""
    for number, word in enumerate(argv):
        user = argv[max(number - 2, 0) : number]
        if word.startswith("-p") and user and (user[0] in _USER_OPTIONS or re.fullmatch(_JOINED_USER, user[-1])):
            secret = Secret(number + 1) if word == "-p" else Secret(number, len("-p"))
            # After `-uNAME`, a lone `-p` more often asks for the password. A plain word, as in `-print`, is an option.
            is_apart = user[0] in _USER_OPTIONS and secret.argument < len(argv)
            is_given = is_apart if word == "-p" else not re.fullmatch(_OPTION, word)
            if is_given and argv[secret.argument][secret.start :].strip("0123456789:."):
                yield secret


def _in_headers(argv: Sequence[str]) -> Iterator[Secret]:
    for number, word in enumerate(argv):
        if word.startswith(("-H", "--header=")) or (number and argv[number - 1] in _HEADER_OPTIONS):
            name, colon, value = word.partition(":")
            if colon and is_secret_name(name.removeprefix("-H")):
                yield Secret(number, len(word) - len(value.lstrip()))


def _named_values(word: str, number: int) -> Iterator[Secret]:
    """`TOKEN=x`, and a name that is itself an option's value, as in `--env=TOKEN=x` and `-eTOKEN=x`."""
    start = 0
    for name in word.split("=")[: 2 if word.startswith("-") and word.count("=") > 1 else 1]:
        start += len(name) + 1
        if not any(char in name for char in " \n?&;{") and is_secret_name(name):
            yield Secret(number, start)


def _entries(argv: Sequence[str]) -> Iterator[tuple[_Entry, int]]:
    """Each entry of the data that applies, with the number of the first argument that it applies to."""
    by_program = _entries_by_program()
    # A program may stand anywhere, as in `docker exec db mysql`.
    places = {program_name(word): number + 1 for number, word in reversed(list(enumerate(argv)))} | {"*": 0}
    lower = [word if word.startswith("-") else word.lower() for word in argv]
    for program, first in places.items():
        for entry in by_program.get(program, ()):
            if (start := _after_words(entry.get("after", ""), lower, first)) is not None:
                yield entry, start


def _after_words(wanted: str, argv: Sequence[str], start: int) -> int | None:
    for choices in wanted.split():
        found = next((number for number in range(start, len(argv)) if _is_one_of(argv[number], choices)), None)
        if found is None:
            return None
        start = found + 1
    return start


def _is_one_of(word: str, choices: str) -> bool:
    """A switch such as `-S` counts in a cluster too, as in `-kS`."""
    switches = [f"-{letter}" for letter in word[1:]] if word.startswith("-") and word[1:].isalpha() else []
    return any(fits(choices, one) for one in (word, *switches))


def _option_value(entry: _Entry, argv: Sequence[str], number: int) -> Iterator[Secret]:
    word = argv[number]
    if not word.startswith(("-", "/")):
        return
    # Without the switches before it, `-sSu` is `-u`.
    plain = word[0] + word[1:].lstrip(entry.get("switches", ""))
    for kind, separators in _SEPARATORS.items():
        for option in entry.get(kind, "").split():
            if plain == option and kind != "attached" and number + 1 < len(argv):
                secret = Secret(number + 1)
            elif kind != "separate" and plain.startswith(joined := f"{option}=" if option.startswith("--") else option):
                secret = Secret(number, len(word) - len(plain.removeprefix(joined)))
            else:
                continue
            yield _without_name(argv, secret, separators)


def _without_name(argv: Sequence[str], secret: Secret, separators: str) -> Secret:
    """Only the password of `user:password`. With no password, the user's name is itself a token."""
    value = argv[secret.argument][secret.start :]
    cut = next((index + 1 for index, char in enumerate(value[:-1]) if char in separators), 0)
    return Secret(secret.argument, secret.start + cut)


def _after_separator(argv: Sequence[str], first: int, separator: str) -> Iterator[Secret]:
    for number in range(first, len(argv)):
        if separator in argv[number] and not argv[number].startswith("-"):
            yield Secret(number, argv[number].index(separator) + 1)


@cache
def _entries_by_program() -> dict[str, list[_Entry]]:
    by_program: dict[str, list[_Entry]] = {}
    for entry in shipped_table("shell/secrets").values["commands"]:
        for program in entry["programs"].split():
            by_program.setdefault(program, []).append(entry)
    return by_program
