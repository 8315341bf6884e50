"""A shim's table: a piece of sh that tells whether any rule could match a call, so that most calls start no Python.

A shim sources its table with the call's arguments in place. The table sets the variable `UNMATCHED` in its last line,
and returns before that on any doubt. So one that is missing, empty or cut short sends the call to the guard. It uses
only the shell's builtins, and names of its own for variables, since the tool inherits any that the caller exported.

Rules are users' text. Only the characters in `_PLAIN` are ever copied from one, and any other becomes a wildcard.
"""

from __future__ import annotations

import re
import shlex
import string
from collections.abc import Iterable, Iterator

from ..diagnostics import VERBOSE_VARIABLE
from ..rules.triggers import Trigger, Triggers
from ..shell.values import MARKERS
from .locations import UNMATCHED

# Longer calls are rare, and sh would be slower over them than the guard.
_MAX_ARGUMENTS = 200
_MAX_NAME = 500
_PLAIN = r"A-Za-z0-9 _./:=@+,%-"
# The guard does not take a word with one of these as it stands: it drops a carriage return, reads a marker as unknown
# text, and gets ASCII from the Kelvin sign and the dotted capital I when it folds case.
_NOT_LITERAL = "\r" + MARKERS + "\u212a\u0130"
# The guard reads such a word as a pattern, which may fit any word of a rule.
_IS_PATTERN = r"*\**|*\?*|*\[*"


def render_table(triggers: Triggers | None) -> str:
    if triggers is None:
        return "# Every call goes to the guard.\n"
    lines = [
        "# The calls that no rule could match. It is made from the rules, and made again when they change.",
        f'[ -z "${{{VERBOSE_VARIABLE}-}}" ] && [ $# -le {_MAX_ARGUMENTS} ] || return 0',
        *_own_command(triggers),
        *_read_arguments(triggers),
        *_tests(triggers.triggers),
        f"{UNMATCHED}=1",
    ]
    return "\n".join(lines) + "\n"


def _own_command(triggers: Triggers) -> Iterator[str]:
    """An alias or a plugin may do anything, so its call goes to the guard to be logged."""
    if not triggers.commands:
        return
    with_values = [f"{shlex.quote(name)}=*" for name in triggers.leading_values if name.startswith("--")]
    yield "_safebox_is_value="
    yield "for _safebox_word do"
    yield '  if [ -n "$_safebox_is_value" ]; then _safebox_is_value=; continue; fi'
    yield "  case $_safebox_word in"
    yield from _branch(map(shlex.quote, triggers.commands), "break")
    yield from _branch(map(shlex.quote, triggers.leading_values), "_safebox_is_value=1")
    yield from _branch([*map(shlex.quote, triggers.leading_switches), *with_values], "")
    yield "    *) return 0;;"
    yield "  esac"
    yield "done"


def _read_arguments(triggers: Triggers) -> Iterator[str]:
    """Join the head's words and all words, with a space on both sides of each, and return on a word that is in doubt.

    A word that has spaces then looks like several, which can only add matches.
    """
    yield "_safebox_head=' ' _safebox_all=' ' _safebox_place=start"
    yield "for _safebox_word do"
    yield "  case $_safebox_word in"
    yield from _branch((f"*'{character}'*" for character in _NOT_LITERAL), "return 0")
    yield from _branch(map(shlex.quote, triggers.exempt), "")
    yield from _branch(map(_in_any_case, triggers.command_holders), "return 0")
    yield "  esac"
    yield from _inner_program(triggers.inner_programs)
    yield '  _safebox_all="$_safebox_all$_safebox_word "'
    yield "  case $_safebox_place in past) continue;; esac"
    yield '  _safebox_head="$_safebox_head$_safebox_word "'
    yield "  case $_safebox_word in"
    yield from _branch(["-[!=]*=?*" if triggers.has_one_dash_values else "--[!=]*=?*"], "_safebox_place=start")
    yield from _branch(["-*", "''"], "_safebox_place=after_option")
    yield from _branch(map(shlex.quote, triggers.prefixes), "_safebox_place=start")
    yield "    *) case $_safebox_place in start) _safebox_place=past;; *) _safebox_place=start;; esac;;"
    yield "  esac"
    yield "done"
    yield f"case $_safebox_head in {_IS_PATTERN}) return 0;; esac"
    if triggers.reads_environment:
        yield '[ "$_safebox_place" = past ] || return 0'


def _inner_program(programs: tuple[str, ...]) -> Iterator[str]:
    """A path, an image or a package stands for a program only if their names start with the same run of letters."""
    if not programs:
        return
    stems = sorted({re.split("[^a-z]", name.lower())[0] for name in programs})
    # Ranges such as a-z are left to the locale, so the letters are written out.
    yield f"  [ ${{#_safebox_word}} -le {_MAX_NAME} ] || return 0"
    yield "  _safebox_name=${_safebox_word##*[/#]}"
    yield f"  case ${{_safebox_name%%[!{string.ascii_letters}]*}} in"
    yield from _branch([f"*[{string.ascii_uppercase}]*", *map(shlex.quote, stems)], "return 0")
    yield "  esac"


def _tests(triggers: Iterable[Trigger]) -> Iterator[str]:
    for trigger in triggers:
        test = "return 0"
        for pattern in trigger.others:
            test = f"case $_safebox_all in {_among_words(pattern)}|{_IS_PATTERN}) {test};; esac"
        yield f"case $_safebox_head in {_among_words(trigger.first)}) {test};; esac"


def _among_words(pattern: str) -> str:
    """A pattern of sh for joined words of which one fits `pattern`.

    Only the longest plain stretch of each choice is looked for, so the time is linear however many stars it has.
    """
    stretches = (max(re.split(f"[^{_PLAIN}]", f" {choice} "), key=len) for choice in pattern.split("|"))
    return "|".join(f"*'{stretch}'*" for stretch in dict.fromkeys(stretches))


def _in_any_case(pattern: str) -> str:
    def widened(character: str) -> str:
        if character in string.ascii_letters:
            return f"[{character.lower()}{character.upper()}]"
        return character if character in "-./=" else "*"

    return re.sub(r"\*+", "*", "".join(map(widened, pattern)))


def _branch(patterns: Iterable[str], action: str) -> Iterator[str]:
    if joined := "|".join(patterns):
        yield f"    {joined}) {action};;"
