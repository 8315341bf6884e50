"""Copying the user's instructions, skills and commands into a sandbox's home."""

from __future__ import annotations

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from ..home.draft import HomeDraft
from .host_files import HostFiles
from .record import SandboxRecord
from .references import imports_in
from .scrub import scrub_text


def copy_files(
    record: SandboxRecord,
    home: HomeDraft,
    host: HostFiles,
    variables: Mapping[str, str],
    earlier: Mapping[str, Any],
    left_out: list[str],
    scripts: Iterable[str] = (),
) -> dict[str, str]:
    """Give the digest of each copy, by its path in the sandbox. `earlier` is what the last start gave.

    A copy is made again only when the user's file has changed, so what the agent added to one lasts until then.
    `scripts` are those that the user's settings name.
    """
    digests: dict[str, str] = {}
    wanted = deque((record.path(name, os.environ), record.path(name, variables)) for name in record.copies)
    for script in dict.fromkeys(scripts):
        if home.holds(script):
            wanted.append((script, script))
        elif not home.host_file_at(script):
            host.warnings.append(f"your settings run {script}, which the sandbox lacks; try: --workspace {script}:ro")
    while wanted:
        source, target = wanted.popleft()
        for path, file in host.walk(source) if home.holds(target) and target not in digests else ():
            inside, content = target + path.removeprefix(source), scrub_text(file.content)
            digests[inside] = hashlib.sha256(content).hexdigest()
            if digests[inside] != earlier.get(inside) or home.read(inside) is None:
                home.write(inside, content, is_program=file.is_program)
                left_out += [f"a part of {path}"] if content != file.content else []
            for imported in () if host.is_writable(path) else imports_in(path, content):
                beside = os.path.relpath(imported, os.path.dirname(path))
                wanted.append((imported, os.path.normpath(os.path.join(os.path.dirname(inside), beside))))
    host.check_limit()
    for gone in earlier.keys() - digests.keys():
        home.remove(gone)
    return digests
