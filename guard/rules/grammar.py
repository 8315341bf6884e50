"""Reading a program's arguments as that program would. The grammars' keys are explained in `commands/index.toml`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from ...policy.commands import fits
from ...store.policies.packs import grammar_for
from ..shell.values import is_exact, is_fully_unknown

if TYPE_CHECKING:
    from ...apis.kubernetes.operands import KubeObject

OFF = ("false", "False", "FALSE", "f", "F", "0")


class Arguments:
    """A call's arguments, split into options and words. The words are the subcommands and operands."""

    def __init__(self) -> None:
        self.words: list[str] = []
        # For a program with listed verbs, such as gcloud, what follows the verb. `words` then ends at the verb.
        self.operands: list[str] = []
        # The places in `words` that follow an unlisted option, and so may be its value.
        self.maybe_values: set[int] = set()
        # Each option's values in order; "true" where it was given none.
        self.options: dict[str, list[str]] = {}
        # For an option that takes a list, the values after the first.
        self.further_values: dict[str, list[str]] = {}
        # How many words follow "--", and so cannot be options whatever they hold.
        self.after_dashes = 0
        # Whether an unknown word stands before the subcommand, where only options can.
        self.unknown_options = False
        self.asks_help = False
        # For kubectl, the one object of the command that is being judged.
        self.kube_object: KubeObject | None = None
        # For the program `sql`, whether the statement is for Postgres and is not known to be a read.
        self.writes_to_postgres = False

    def for_each_object(self, program: str) -> list[Arguments]:
        """`kubectl delete pod/a secret/b` is judged once for each object, as the API server is called once for each."""
        if not grammar(program).settings.get("kube_objects"):
            return [self]
        from ...apis.kubernetes.operands import objects_in_command

        copies = []
        for one in objects_in_command(self.words, has_files=bool(self.last("--filename", "--kustomize"))):
            copies.append(copy := Arguments())
            vars(copy).update(vars(self), kube_object=one)
        return copies or [self]

    def last(self, *names: str) -> str | None:
        """The last value of the first of these options that is given."""
        return next((self.options[name][-1] for name in names if name in self.options), None)


class Grammar:
    """The syntax of one program's options, from the `[[grammar]]` table of its pack."""

    def __init__(self, program: str, pack: str = "") -> None:
        self.settings = grammar_for(program, pack)
        self._style = self.settings.get("style", "getopt" if self.settings else "plain")
        self._short: dict[str, str] = self.settings.get("short", {})
        self._values = {*self.names("values"), *self.names("statements"), *self.names("scripts")}
        self._switches = {*self.names("switches"), *self.names("help")}

    def names(self, key: str) -> list[str]:
        return str(self.settings.get(key, "")).split()

    def read(self, argv: Sequence[str]) -> Arguments:
        """Read the arguments that follow the program's name."""
        found = Arguments()
        # A line of a CRLF script ends in a carriage return, which some programs overlook.
        waiting = [word.rstrip("\r") for word in reversed(argv)]
        ended = may_be_value = False
        while waiting:
            word = waiting.pop()
            if word == "--" and not ended:
                ended = not self.settings.get("reopens")
            elif word.startswith("-") and word != "-" and not ended:
                may_be_value = self._option(word, waiting, found)
                continue
            elif found.words or word not in self.names("prefixes"):
                if may_be_value:
                    found.maybe_values.add(len(found.words))
                if ended:
                    found.after_dashes += 1
                found.words.append(word.lower() if self.settings.get("fold_case") else word)
            may_be_value = False
        self._finish(found)
        return found

    def _finish(self, found: Arguments) -> None:
        first = next((n for n, word in enumerate(found.words) if not is_fully_unknown(word)), 0)
        found.unknown_options = first > 0
        verb = self._verb(found)
        if verb is not None:
            found.operands = found.words[verb + 1 :]
            del found.words[verb + 1 :]
        # In `kubectl $FLAGS get`, the subcommand shows that the unknown words before it are options.
        if first and (found.words[first] in self.names("subcommands") or (verb or 0) > first):
            del found.words[:first]
            found.maybe_values = {place - first for place in found.maybe_values if place > first}
        found.asks_help = any(found.last(name) not in (None, *OFF) for name in self.names("help"))
        found.asks_help |= len(found.words) <= 3 and found.words[-1:] == [self.settings.get("help_word")]
        found.asks_help &= not any(is_fully_unknown(found.last(name) or "") for name in self.names("help"))

    def _verb(self, found: Arguments) -> int | None:
        """The place of the verb in `found.words`, for programs such as gcloud, where only operands follow it."""
        verbs, leading = "|".join(self.names("verbs")), True
        for place, word in enumerate(found.words if verbs else ()):
            if fits(verbs, word) and not (leading and word in self.names("groups")):
                return place
            leading &= is_fully_unknown(word) or place in found.maybe_values or word in self.names("prefixes")
        # With no listed verb, the verb is the first known word that follows a noun and is not a noun itself.
        nouns = "|".join(self.names("nouns"))
        for place, (before, word) in enumerate(pairwise(found.words) if nouns else (), 1):
            if fits(nouns, before) and not fits(nouns, word) and is_exact(word) and place not in found.maybe_values:
                return place
        return None

    def _option(self, word: str, waiting: list[str], found: Arguments) -> bool:
        """Note an option with its value, and say whether the next word might be its value after all."""
        name, equals, value = word.partition("=")
        if self._style == "go":
            name = "-" + name.lstrip("-")
        elif self._style == "getopt" and not word.startswith("--"):
            for position, letter in enumerate(word[1:], 2):
                name, rest = self._short.get(f"-{letter}", f"-{letter}"), word[position:]
                if not rest or rest[0] == "=" or name in self._values or name in self.names("attached"):
                    equals, value = rest, rest.removeprefix("=")
                    break
                found.options.setdefault(name, []).append("true")
        elif self.settings.get("abbreviations") and name not in self._values and name not in self._switches:
            longer = [known for known in (*self._values, *self._switches) if known.startswith(name)]
            name = min(longer, key=len, default=name)
        listed = name in self._values or name in self._switches or name in self.names("attached")
        takes = "" if listed or name.startswith("--no-") else self.settings.get("unlisted", "")
        if not equals:
            following = bool(waiting) and (name in self._values or (bool(takes) and not waiting[-1].startswith("-")))
            # Before the second word, an unlisted option takes no value, as the next word may be the subcommand.
            if following and (name in self._values or len(found.words) > 1):
                value, equals = waiting.pop(), "="
                is_list = (takes == "values" and found.words[2:]) or fits("|".join(self.names("lists")), name)
                while is_list and waiting and not waiting[-1].startswith("-"):
                    found.further_values.setdefault(name, []).append(waiting.pop())
        found.options.setdefault(name, []).append(value if equals else "true")
        if name.startswith("--no-") and f"--{name[5:]}" in found.options:
            found.options[f"--{name[5:]}"].append("false")
        return not listed and not equals


@cache
def grammar(program: str) -> Grammar:
    return Grammar(program)
