"""The `allowed-endpoints` of StepSecurity's harden-runner: in a workflow, in a part of one, or the endpoints alone.

An endpoint with no port is on port 443. Its `*` is any text, dots included.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...policy.network.hosts import HostError, split_port
from ...policy.network.patterns import normal_form
from ..yaml_reader import Document, Value
from .reading import Reading, each_line, host_of, with_deep_wildcard

_KEY = "allowed-endpoints"


def is_workflow(text: str) -> bool:
    return re.search(rf"""(?im)^[^#\n]*\b{_KEY}["']?[ \t]*:""", text) is not None


def read(text: str, reading: Reading) -> None:
    if not is_workflow(text):
        each_line(text, reading.file, lambda line: _take(line, reading))
        return
    root = Document(reading.file, "workflow").parse(text)
    jobs = root["jobs"].entries() if root.is_mapping else {}
    for name, job in (jobs or {"": root}).items():
        for endpoints in (one for value in _endpoint_lists(job, 0) for one in value.one_or_more()):
            if reading.side == "deny":
                reading.for_other_side += len(endpoints.literal().split())
            elif not name or reading.takes_part(name):
                endpoints.parsed(lambda text: _take(text, reading), _without_expressions(endpoints, reading))


def _endpoint_lists(value: Value, depth: int) -> Iterator[Value]:
    for key, part in value.parts(depth):
        # The names of an action's inputs are read in any letter case.
        yield from [part] if key.lower() == _KEY else _endpoint_lists(part, depth + 1)


def _without_expressions(endpoints: Value, reading: Reading) -> str:
    text, count = re.subn(r"(?<!\S)\S*?(\$\{\{[^}]*\}\}\S*?)+(?!\S)", " ", endpoints.literal())
    if count:
        reading.leave_out("the endpoints that hold a ${{ … }} expression, whose value only GitHub knows")
    return text


def _take(text: str, reading: Reading) -> None:
    for line in text.split("\n"):
        for entry in re.sub(r"(^|\s)#.*", "", line).replace(",", " ").split():
            reading.add(_pattern(entry, reading))


def _pattern(entry: str, reading: Reading) -> str:
    host, port = split_port(host_of(entry, reading))
    port = port or (80 if entry.lower().startswith("http://") else 443)
    if host.count("*") > 1 or host == "*":
        raise HostError(entry, "must have one * at most, beside a part of a name")
    if "*" not in host or host.startswith("*."):
        return with_deep_wildcard(f"{host}:{port}", reading)
    if host.startswith("*"):
        return normal_form(f"**.{host}:{port}")
    reading.leave_out(f"the names in which the * of {host} stands for several labels")
    return normal_form(f"{host}:{port}")
