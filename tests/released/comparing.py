"""Comparing today's JSON with the release's. Today's may say more, but nothing less and nothing else."""

import re

# The reports whose values depend on the machine, so that only their keys are compared.
LIVE_QUESTIONS = ("sbx daemon status", "sbx doctor")

# The lists that come from shipped data or from the program, to which a later release may add.
_GROWING = ("hosts", "headers", "variables", "options")
# Times are compared to the second, because moving one to another year may round its last digit differently.
_FRACTION = re.compile(r"(?<=T\d\d:\d\d:\d\d)\.\d+")


def differences(released, today, wording=(), place=""):
    """Each thing that `today` lacks or has changed. The keys in `wording` hold messages, which may be reworded."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key not in today:
                yield f"{place}.{key} is gone"
            elif key in _GROWING and isinstance(value, list):
                yield from (f"{place}.{key} lacks {item!r}" for item in value if item not in today[key])
            elif not (key in wording and isinstance(today[key], str)):
                yield from differences(value, today[key], wording, f"{place}.{key}")
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for number, (old, new) in enumerate(zip(released, today, strict=True)):
            yield from differences(old, new, wording, f"{place}[{number}]")
    elif _FRACTION.sub("", repr(released)) != _FRACTION.sub("", repr(today)):
        yield f"{place} was {released!r} and is {today!r}"


def key_paths(value, place=""):
    """The keys of a JSON value at every depth, as in `.checks.name`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, place)}
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in (f"{place}.{key}", *key_paths(item, f"{place}.{key}"))}
    return set()
