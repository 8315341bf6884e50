"""The list of formats, and reading a text as one of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...policy.errors import SbxError
from ...store.toml_reader import FileError
from . import harden_runner, plain, sandbox_runtime, smokescreen, squid
from .reading import Reading


class Format(NamedTuple):
    """One tool's way of listing hosts."""

    name: str
    # Whether a text has something that only this format has.
    fits: Callable[[str], bool]
    read: Callable[[str, Reading], None]


# With no --format, the first that fits is taken.
FORMATS = [
    Format("sandbox-runtime", sandbox_runtime.is_sandbox_runtime, sandbox_runtime.read),
    Format("harden-runner", harden_runner.is_workflow, harden_runner.read),
    Format("smokescreen", smokescreen.is_smokescreen, smokescreen.read),
    Format("hosts", plain.is_hosts_file, plain.read_hosts),
    Format("squid", squid.is_squid, squid.read),
    Format("plain", lambda _: True, plain.read_plain),
]


def read(text: str, reading: Reading, name: str | None) -> Format:
    """Fill in `reading`, or raise. An empty list is an error, since it would replace one that is not."""
    chosen = next(one for one in FORMATS if (one.name == name if name else one.fits(text)))
    try:
        chosen.read(text, reading)
    except SbxError as error:
        if not name and chosen is not FORMATS[-1]:
            error.remedy = "; ".join(filter(None, (error.remedy, f"if it is not {chosen.name}, give --format")))
        raise
    reading.refuse_unknown_parts()
    if not reading.patterns:
        remedy = (
            f"its {reading.for_other_side} entries are for --{reading.other_side}" if reading.for_other_side else ""
        )
        left_out = "".join(f"; left out {text}" for text in list(reading.left_out)[:3])
        raise FileError(reading.file, 0, f"has no host to {reading.side}, read as {chosen.name}{left_out}", remedy)
    return chosen
