"""What a program's arguments must hold before the guard could do anything but let the call through unmatched.

A shim tests these conditions in sh, and starts the guard only if one is met. So they must be *necessary*: meeting one
needlessly costs some milliseconds, but missing one loses a refusal. That is why each kind of rule, grammar and wrapper
is left to the guard unless it is listed here as understood.

The conditions speak of a call's *head*: its arguments up to the first that can be neither an option nor an option's
value. Whatever options the program has, its subcommand is among them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ...policy.model import CommandRule
from ...store.policies.packs import load_pack, packs_for, shipped_table
from ..command_policy import CommandPolicy
from ..shell import wrappers
from ..shell.analyser import may_be_wrapper, worth_following
from ..shell.builtins import BUILTINS
from ..shell.utilities import UTILITIES
from ..shell.values import program_name
from .deletions import DELETION_PACKS, HTTP_CLIENTS, MIRRORS, has_catch_all
from .discards import GIT_TRIGGERS
from .findings import FILE_FINDINGS, FINDING_PACKS, may_change_files
from .grammar import grammar
from .matching import names_program, rule_arguments
from .verbs import all_verbs, is_named_for_deleting

_POLICY_FIELDS = {"policies", "governed", "support", "refusal"}
_RULE_ACTIONS = {"block", "ask", "allow"}
# A rule matches only if the words of `command` or of `also` do. The other fields here narrow that, or describe it.
_RULE_FIELDS = {
    *("id", "action", "command", "also", "description", "severity", "safer", "match", "not_match", "api", "shipped"),
    *("requires_any", "unless", "usual_operands", "ends_in_list", "literal", "finding", "when", "writes"),
}
# None of these makes a word out of anything but an argument, apart from the two that `_for_rule` allows for.
_GRAMMAR_KEYS = {
    *("programs", "style", "values", "attached", "switches", "unlisted", "short", "abbreviations", "help", "help_word"),
    *("environment", "verbs", "prefixes", "groups", "nouns", "subcommands", "reopens", "commands", "leading"),
    *("database", "settings_file", "kube_objects", "lists"),
}
# `tools` changes only a guess, which a shim's call never is.
_GROUP_KEYS = {"group", "values", "like", "tools"}
# The parts of `shell/programs.toml` that change nothing for a call that stands alone, with its arguments known.
_HARMLESS_LISTS = {"inert", "command_options", "command_variables", "variables", "everyday", "trusted", "packages"}
# The analysis, or a finding, has code of its own for these. Its code for git is allowed for in `_git_settings`.
_SPECIAL_PROGRAMS = {*BUILTINS, *UTILITIES, "eval", "source", "find", "gfind", *HTTP_CLIENTS} - {"git"}
# How agents switch git's helpers off. Git would run the value, so each is harmless only while no rule covers that.
_IDLE_GIT_SETTINGS = (
    *("core.fsmonitor=", "core.fsmonitor=false", "core.pager=", "core.pager=cat", "core.editor=true"),
    *("credential.helper=", "diff.external="),
)


class Trigger(NamedTuple):
    """One way to meet a rule or a wrapper: a word of the head fits `first`, and some argument fits each of `others`.

    All are patterns for `fits`.
    """

    first: str = "*"
    others: tuple[str, ...] = ()


class Triggers(NamedTuple):
    """All the conditions under which a call of one program needs the guard."""

    triggers: tuple[Trigger, ...]
    # Words that the program skips before its subcommand, so that they do not end the head.
    prefixes: tuple[str, ...] = ()
    # Whether `-name=value` is sure to leave the next argument alone, as `--name=value` is.
    has_one_dash_values: bool = False
    # Whether variables can add arguments, so that a call whose head has no end may have any subcommand.
    reads_environment: bool = False
    # Patterns in lower case for an argument that may hold a command, and the arguments that are exempt from them.
    command_holders: tuple[str, ...] = ()
    exempt: tuple[str, ...] = ()
    # For a program that may be a wrapper: the programs that are followed when an argument names one.
    inner_programs: tuple[str, ...] = ()
    # For a program that has aliases: its own commands, and the options with and without a value that may precede one.
    commands: tuple[str, ...] = ()
    leading_values: tuple[str, ...] = ()
    leading_switches: tuple[str, ...] = ()


def triggers_for(tool: str, policy: CommandPolicy) -> Triggers | None:
    """The conditions for the shim of `tool`. None if every call needs the guard."""
    program = program_name(tool)
    reader, spec = grammar(program), wrappers.spec_for(program)
    if not _is_understood(policy) or _is_special(tool) or _is_special(program) or {*reader.settings} - _GRAMMAR_KEYS:
        return None
    found = [_for_rule(program, spelling) for spelling in _spellings_for(program, policy)]
    if spec is not None:
        found += [Trigger(path[0], path[1:]) if path else None for path in _wrapping_subcommands(spec)]
    if program == "git":
        # No rule names these, but the guard takes a checkpoint before them.
        found += [Trigger(first, others) for first, others in GIT_TRIGGERS.items()]
    if None in found or Trigger() in found:
        return None
    leading, values = reader.names("leading"), reader.names("values")
    triggers = Triggers(
        tuple(dict.fromkeys(filter(None, found))),
        prefixes=tuple(reader.names("prefixes")),
        has_one_dash_values=reader.settings.get("style") == "go" and spec is None,
        reads_environment="environment" in reader.settings,
        commands=tuple(reader.names("commands")),
        leading_values=tuple(name for name in leading if name in values),
        leading_switches=tuple(name for name in leading if name not in values),
    )
    if program == "git":
        return _git_settings(triggers, policy)
    triggers = _as_possible_wrapper(triggers) if may_be_wrapper(program) else triggers
    return _with_catch_all(triggers, program) if has_catch_all(program) else triggers


def _is_understood(policy: CommandPolicy) -> bool:
    rules = (rule for one in policy.policies for rule in one.commands)
    return not policy.refusal and _uses_only(policy, _POLICY_FIELDS) and all(map(_is_understood_rule, rules))


def _is_understood_rule(rule: CommandRule) -> bool:
    return rule.action in _RULE_ACTIONS and _uses_only(rule, _RULE_FIELDS)


def _uses_only(value: CommandPolicy | CommandRule, fields: set[str]) -> bool:
    """Whether every other field is left at its default."""
    defaults = value._field_defaults
    return all(name in defaults and getattr(value, name) == defaults[name] for name in {*value._fields} - fields)


def _is_special(program: str) -> bool:
    """Whether the analysis treats the program as more than its arguments: as a shell or an editor, for instance."""
    lists = (names for key, names in shipped_table("shell/programs").values.items() if key not in _HARMLESS_LISTS)
    is_listed = any(program in (names.split() if isinstance(names, str) else names) for names in lists)
    return is_listed or program in _SPECIAL_PROGRAMS or may_change_files(program) or is_named_for_deleting(program)


def _spellings_for(program: str, policy: CommandPolicy) -> Iterator[tuple[str, ...] | None]:
    """The commands of the rules that could cover a program that changes no files. None for a rule of a new kind."""
    by_finding = (load_pack(pack) for finding, pack in FINDING_PACKS.items() if finding not in FILE_FINDINGS)
    mirrors = [load_pack(DELETION_PACKS["mirror-loss"])] if program in MIRRORS else []
    for one in (*policy.policies, *packs_for(program), *by_finding, *mirrors):
        for rule in one.commands:
            if not _is_understood_rule(rule):
                yield None
            elif rule.finding not in FILE_FINDINGS:
                yield from (spelling for spelling in rule.spellings if names_program(spelling, program))


def _for_rule(program: str, spelling: tuple[str, ...] | None) -> Trigger | None:
    if spelling is None:
        return None
    first, *others = rule_arguments(program, spelling).words or ["*"]
    if "environment" in grammar(program).settings:
        # A variable's words follow the arguments, so they may supply all but the subcommand.
        others = []
    if "kube_objects" in grammar(program).settings:
        # A resource has several names, and a file may name it.
        others = []
    return Trigger("*" if first == "**" else first, tuple(word for word in others if word.strip("*")))


def _wrapping_subcommands(spec: wrappers.Spec, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The words that lead to each subcommand that runs a command. Groups can nest without end, so two words suffice."""
    subcommands = {name: inner for name, inner in spec.items() if isinstance(inner, dict)}
    if not spec.get("group") or {*spec} - {*subcommands} - _GROUP_KEYS or len(path) == 2:
        yield path
        return
    for name, inner in subcommands.items():
        yield from _wrapping_subcommands(wrappers.resolved(inner), (*path, name))


def _git_settings(triggers: Triggers, policy: CommandPolicy) -> Triggers:
    """`git -c NAME=VALUE` can define an alias, or name a program for git to run."""
    holders = ("*alias.*", *(f"*{name}=*" for name in wrappers.GIT_COMMAND_SETTINGS.split("|")))

    def is_idle(setting: str) -> bool:
        program = setting.partition("=")[2]
        return not program or not list(_spellings_for(program, policy))

    return triggers._replace(command_holders=holders, exempt=tuple(filter(is_idle, _IDLE_GIT_SETTINGS)))


def _with_catch_all(triggers: Triggers, program: str) -> Triggers:
    """The catch-all needs an argument that holds one of its verbs, in any letter case."""
    from .destructive_verbs import is_spared, withdrawal

    wanted = withdrawal(program)[-1:] if is_spared(program) else all_verbs()
    return triggers._replace(command_holders=(*triggers.command_holders, *(f"*{verb}*" for verb in wanted)))


def _as_possible_wrapper(triggers: Triggers) -> Triggers:
    programs = shipped_table("shell/programs").values
    options = programs["command_options"].lower().split()
    followed = worth_following()
    packages = (name for name, program in programs["packages"].items() if program in followed)
    return triggers._replace(
        command_holders=(*options, *(f"{name}=*" for name in options)),
        # A package may be written as `npm:NAME`.
        inner_programs=tuple(sorted({*followed, *packages, "npm"})),
    )
