"""The catch-all: whether the subcommand of a program that has no pack is a destructive verb.

The program's options are not known, so this goes by the shapes that command lines commonly have. The verbs are in
`commands/index.toml`, and the other words in `commands/other-programs.toml`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from ...policy.commands import fits
from ...store.policies.packs import pack_names, pack_words, shipped_table
from ..shell import wrappers
from ..shell.analyser import listed
from ..shell.builtins import BUILTINS
from ..shell.call import Call
from ..shell.utilities import UTILITIES
from ..shell.values import is_known
from .grammar import OFF
from .verbs import MAX_ARGUMENTS, is_named_for_deleting, verbs

# How many words may lead up to the verb, as three do in `cloudctl compute instance disk delete`.
_MAX_GROUPS = 4
_DESTRUCTIVE_SQL = re.compile(
    r"(?i)(?:^|;)\s{0,40}(drop (?:table|database|schema|keyspace)|truncate table|delete from(?= [^\s;]+\s*(?:;|$)))"
    r" (?:if exists )?[^\s;]+(?: cascade| purge| immediate)?\s*(?:;|$)"
)


def _words(kind: str) -> frozenset[str]:
    return pack_words("other-programs", kind)


@cache
def _spared_programs() -> frozenset[str]:
    kinds = shipped_table("commands/other-programs").values["spared"].values()
    return frozenset(" ".join(kinds).split())


def is_spared(program: str) -> bool:
    """Whether the program is of a kind whose verbs destroy nothing of worth, or whose arguments are no subcommands."""
    spec = wrappers.spec_for(program)
    return (
        program in _spared_programs()
        or program.rstrip("0123456789") in _spared_programs()
        or program in BUILTINS
        or program in UTILITIES
        or any(program in listed(kind) for kind in ("inert", "shells", "interpreters", "editors", "copiers"))
        or (spec is not None and not spec.get("group"))
        or _is_named(program, "spared_names")
    )


def withdrawal(program: str) -> list[str]:
    """The words by which a spared program takes something off a registry, as `npm unpublish` does. Often none."""
    return str(shipped_table("commands/other-programs").values["withdrawals"].get(program, "")).split()


def destructive_verb(call: Call) -> str:
    """A sentence that names the verb, or ""."""
    arguments = [word.rstrip("\r") for word in call.argv[1:]]
    arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if _only_shows(arguments):
        return ""
    words = list(_subcommand_words(arguments[:MAX_ARGUMENTS]))
    if is_spared(call.program):
        wanted = withdrawal(call.program)
        verb = " ".join(wanted) if words[: len(wanted)] == wanted else ""
    else:
        verb = _as_subcommand(call, words, arguments) or _as_option(call.program, words, arguments[:MAX_ARGUMENTS])
    sentence = f'its subcommand is "{verb}"' if verb else ""
    if not sentence and not is_spared(call.program):
        sentence = _as_name(call, arguments) or _as_sql(call, words, arguments[:MAX_ARGUMENTS])
    return sentence if sentence and not _is_read_as_script(call) else ""


def _only_shows(arguments: list[str]) -> bool:
    """Whether an option asks for help or a dry run, or keeps the command to local data."""
    for word in arguments:
        name, _, value = word.lower().partition("=")
        if name in _words("sparing_options") and value not in (*OFF, "none", "no") and is_known(value):
            return True
    # Before a value, -h often names a host.
    return arguments[-1:] in (["-h"], ["help"])


def _subcommand_words(arguments: list[str]) -> Iterator[str]:
    """The arguments that are neither options nor, as far as can be told, their values."""
    before = ""
    for word in arguments:
        name, _, value = word.partition("=")
        if name in _words("action_options") and value:
            yield value
        elif not word.startswith("-") and not _takes_value(before):
            yield word
        before = word


def _takes_value(option: str) -> bool:
    is_switch = option in _words("switches") or option.startswith("--no-") or option in _words("action_options")
    return option.startswith("-") and "=" not in option and not is_switch


def _parts(word: str) -> list[str]:
    """`apps:destroy`, `delete-volume` or `DeleteVolume` as words in lower case. Empty for a path, a pattern or text."""
    # With any other ending, a word with a dot is a file's name.
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9_:-]{{0,80}}(\.({'|'.join(verbs('destroying'))}))?", word):
        return []
    parts = re.split(r"[-_:.]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "-", word).lower())
    joined = re.fullmatch(f"({'|'.join(verbs('destroying'))})(.+)", parts[0])
    return (
        [*joined.groups(), *parts[1:]]
        if joined and (joined[2] == "all" or _has(joined.groups(), "resources"))
        else parts
    )


def _has(parts: list[str] | tuple[str, ...], kind: str) -> bool:
    """Whether one of the words is in a list, in the singular or the plural."""
    return any({part, part.removesuffix("s"), part.removesuffix("es")} & _words(kind) for part in parts)


def _is_named(program: str, kind: str) -> bool:
    return fits("|".join(_words(kind)), program)


def _as_subcommand(call: Call, words: list[str], arguments: list[str]) -> str:
    groups: list[str] = []
    for place, word in enumerate(words[: _MAX_GROUPS + 1]):
        parts = _parts(word)
        following = words[place + 1 : place + 2]
        rest = arguments[arguments.index(word) + 1 :] if word in arguments else []
        if _destroys(call.program, word, groups, following, rest):
            is_file = not following and not groups and call.disk.real and any(map(os.path.isfile, call.paths(word)))
            return "" if is_file else word
        # What follows such a word is an operand, or another program's command, which is judged by itself.
        if {*parts[:1], *parts[-1:]} & _words("harmless_verbs") or (
            word in pack_names() and word not in _words("groups")
        ):
            return ""
        if not parts and not _may_name_server(word) and not _has(groups, "resources"):
            return ""
        groups += parts
    return ""


def _may_name_server(word: str) -> bool:
    """Whether a word before the verb may say where to act, as a URL, a host or an unknown value does."""
    return not is_known(word) or bool(re.fullmatch(r"\w+://\S+|[\w.-]+:\d+|[\d.]{7,15}", word))


def _destroys(program: str, word: str, groups: list[str], following: list[str], rest: list[str]) -> bool:
    """Whether a word is a destructive verb where it stands: after `groups`, and before `rest`."""
    parts, is_namespaced = _parts(word), ":" in word
    if not parts or parts[0] in _words("harmless_verbs") or parts[-1] in _words("harmless_verbs") - {"test"}:
        return False
    # An operand that is one plain word may be the noun, as in `delete volume`. One like `cache-1` is a name.
    nouns = [*groups, *parts, *(one.lower() for one in following)]
    if _has(nouns[:-1] if following and _has([*groups, *parts], "resources") else nouns, "spared_nouns"):
        return False
    has_resource = _has(nouns, "resources")
    if {*parts} & {*verbs("destroying")}:
        # Alone, `delete-button` is as likely to be the name of a test or a branch.
        acts = bool(rest) and (parts[0] in verbs("destroying") or is_namespaced)
        return len(parts) == 1 or has_resource or acts or "all" in parts or _is_named(program, "service_names")
    if {*parts} & {*verbs("removing")}:
        is_remote = any(re.match(r"(?!https?:|file:)\w+://", one) for one in rest)
        is_live = any(_has(_parts(one.lstrip("-").rpartition("=")[2]), "live") for one in rest)
        is_service = is_remote or is_live or _has_option(rest, "server_options") or _is_named(program, "service_names")
        return has_resource or (is_service and (len(parts) == 1 or is_namespaced or _is_joined(parts, rest)))
    if not {*parts} & {*verbs("emptying")} or _has(nouns, "settings"):
        return False
    # A service's tool that has to be told not to ask thinks the step drastic itself.
    is_forced = _has_option(rest, "forcing_options") and (has_resource or _is_named(program, "service_names"))
    switches = [one.removeprefix("--") for one in rest[:1] if one.startswith("--")]
    return _has([*nouns, *switches], "stores") or (is_forced and len(parts) == 1)


def _is_joined(parts: list[str], rest: list[str]) -> bool:
    """Whether a word is a verb with its noun, as in `del-br br0`."""
    return len(parts) == 2 and parts[0] in verbs("removing") and bool(rest)


def _has_option(arguments: list[str], kind: str) -> bool:
    return any(word.partition("=")[0] in _words(kind) for word in arguments)


def _as_name(call: Call, arguments: list[str]) -> str:
    """A sentence if an installed program is named for what it deletes, as `dropuser` and `ldapdelete` are."""
    if not arguments or "/" in call.argv[0] or not is_named_for_deleting(call.program):
        return ""
    verb = "|".join(verbs("destroying"))
    named = re.fullmatch(f"(?:{verb})[-_]?([a-z]+)|([a-z]+?)[-_]?(?:{verb})", call.program)
    # Over ssh, the subcommand of a server's own tool stands where the program would, as in `ssh dokku@host db:destroy`.
    is_deleting = ":" in call.program or (named and _has([named[1] or named[2]], "resources"))
    return "its name is a destructive verb" if is_deleting and "cache" not in call.program else ""


def _as_sql(call: Call, words: list[str], arguments: list[str]) -> str:
    """A sentence if the program is given a whole statement that drops or empties, and so is a database's client."""
    if {*words[:2]} & (_words("harmless_verbs") - _words("running_verbs")):
        return ""
    pairs = pairwise(["", *arguments])
    texts = [re.sub(r"^--[\w-]+=", "", word) for option, word in pairs if option not in _words("text_options")]
    texts += [call.context.stdin or ""] if _is_named(call.program, "service_names") else []
    found = next(filter(None, map(_DESTRUCTIVE_SQL.search, texts)), None)
    return f"it is given the SQL statement {found[1].upper()}" if found else ""


def _as_option(program: str, words: list[str], arguments: list[str]) -> str:
    """The option that stands for the subcommand in a call such as `topics --delete --topic orders`."""
    options = {word.partition("=")[0]: _parts(word.partition("=")[0][2:]) for word in arguments if word[:2] == "--"}
    named = [part for parts in options.values() for part in parts]
    is_other = any(parts[:1] in (["list"], ["describe"], ["create"]) for parts in options.values())
    if is_other or _has(named, "spared_nouns") or any(word in _words("harmless_verbs") for word in words[:2]):
        return ""
    is_service = _has([*named, *words[:2]], "resources") or _is_named(program, "service_names")
    for option, parts in options.items():
        is_whole = parts[1:] in ([], ["all"]) or _has(parts, "resources")
        is_verb = bool(parts) and parts[0] in verbs("destroying") and is_whole
        is_on = not any(f"{option}={off}" in arguments for off in OFF)
        if is_verb and is_on and (is_service or parts[0] in _words("drastic_options")):
            return option
    return ""


def _is_read_as_script(call: Call) -> bool:
    """Whether the program is a shell script, which the analysis reads, so that its commands are judged instead."""
    first_line = call.read(call.argv[0]).partition("\n")[0] if "/" in call.argv[0] else ""
    return first_line.startswith("#!") and bool({*re.split(r"[\s/]", first_line)} & listed("shells"))
