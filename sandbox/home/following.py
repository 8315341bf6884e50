"""Keeping the copies of the user's settings in a kept home in step with the host."""

from __future__ import annotations

import hashlib
import os

from .draft import HomeDraft

# What the last start gave, as lines of a digest and a name. A sandbox that changes it can only confuse its own home.
_RECORD = ".sbx/given-settings"


def follow_host(home: HomeDraft, copies: dict[str, str]) -> None:
    """Take out of `copies`, which are texts by their names in the home folder, those that need not be written again.

    What a sandbox changes, as with `npm config set`, lasts until the user's own file changes. A copy whose original is
    gone is removed, unless the sandbox has changed it.
    """
    if home.kept is None:
        return
    record = os.path.join(home.path, _RECORD)
    earlier = {line.partition(" ")[2]: line.partition(" ")[0] for line in home.read_text(record).splitlines()}
    given = {name: _digest(os.fsencode(text)) for name, text in copies.items()}
    for name, digest in earlier.items():
        path = os.path.normpath(os.path.join(home.path, name))
        if not name.isprintable() or path == home.path or (content := home.read(path)) is None:
            continue
        if given.get(name) == digest:
            del copies[name]
        elif name not in given and _digest(content) == digest:
            home.remove(path)
    home.write(record, "".join(f"{digest} {name}\n" for name, digest in given.items()))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
