"""Which commands print code that sets a shell up, as in `eval "$(tool init bash)"`. Such code may be run unseen."""

from __future__ import annotations

from ...policy.commands import fits
from ...store.policies.packs import shipped_table
from .call import Call
from .values import is_known, program_name


def is_listed(call: Call) -> bool:
    """Whether the program is listed for it by name, as `ssh-agent` is."""
    patterns = shipped_table("shell/programs").values["trusted"].get(call.program)
    return patterns is not None and (not patterns or any(fits(patterns, word) for word in call.argv[1:3]))


def has_the_shape(call: Call) -> bool:
    """Whether the arguments ask for completions, a hook or an environment, whatever the program."""
    shapes = shipped_table("shell/setup_code").values
    words = [word.lower().partition("=")[0].lstrip("-") for word in call.argv[1:]]
    if call.program in shapes["readers"].split() or any("://" in word for word in call.argv):
        return False
    # Programs made with Click are asked through a variable, such as `_FLASK_COMPLETE=bash_source`.
    variable = f"_{call.program.upper().replace('-', '_')}_COMPLETE"
    if is_known(variable) and all("source" in text for text in call.scope.environment(variable)):
        return True
    shells = shipped_table("shell/programs").values["shells"].split()
    # Those made with clap are asked through `COMPLETE=bash`.
    if not words and all(text in shells for text in call.scope.environment("COMPLETE")):
        return True
    names_shell = any(program_name(word.rpartition("=")[2]).lstrip("-") in shells for word in call.argv[1:])
    subcommand = next((word for word in call.argv[1:] if not word.startswith("-")), "")
    return (
        any(fits(shapes["anywhere"], word) for word in words[:3] if " " not in word)
        or any(fits(shapes["first"], word) for word in (*words[:1], subcommand))
        or (names_shell and any(fits(f"{shapes['first']}|{shapes['with_shell']}", word) for word in words[:4]))
    )
