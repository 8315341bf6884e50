"""The record of every path that a run could write. What a sandbox left there outlasts the run, and the sandbox."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable

from . import files, paths


def add(real_paths: Iterable[str]) -> None:
    for path in real_paths:
        record = paths.state_path("written", f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.json")
        if not files.exists(record):
            files.write_atomic(record, json.dumps(path))


def load() -> list[str]:
    return [json.loads(files.read_text(record)) for record in files.listing(paths.state_path("written"), ".json")]
