"""The record that the guard has let a command start, for the proxy, which then meets that command's API calls."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .. import files, paths
from ..state_files import StateFormat, field
from ..toml_reader import FileError

_FORMAT = StateFormat("record of a command", 1, "delete the file")
# How long a command's calls can pass.
MAX_SECONDS = 24 * 3600
# A sandbox can ask for a record as often as it likes, so only its latest are kept.
MAX_RECORDS = 200


class Run(NamedTuple):
    """A command that was allowed or approved under a rule. It covers the processes that began by `started_by`.

    `text` is the command as a shim logs it. `approval` is the id of the grant that answered the rule, if it asks, and
    `target` is where the person was told that the command would act.
    """

    text: str
    rule_id: str
    started_by: float
    approval: str = ""
    target: str = ""


def add(sandbox: str, run: Run) -> None:
    import hashlib

    name = hashlib.sha256(f"{run.rule_id}\n{run.text}\n{run.target}".encode(errors="surrogatepass")).hexdigest()[:32]
    _FORMAT.save(os.path.join(_folder(sandbox), f"{name}.json"), run._asdict())
    by_age = sorted(_stored(sandbox), key=lambda pair: -pair[1].started_by)
    for place, (path, stored) in enumerate(by_age):
        if place >= MAX_RECORDS or _has_expired(stored):
            _delete(path)


def current(sandbox: str) -> list[Run]:
    return [run for _, run in _stored(sandbox) if not _has_expired(run)]


def remove(sandbox: str | None = None, approval: str | None = None) -> None:
    """Forget the runs of one sandbox or of all; with `approval`, only those that it let start."""
    for name in [sandbox] if sandbox else map(os.path.basename, files.listing(paths.state_path("admitted"), "")):
        for path, run in list(_stored(name)):
            if approval in (None, run.approval):
                _delete(path)


def _folder(sandbox: str) -> str:
    # On the host the name comes from a variable, and may hold anything.
    return paths.state_path("admitted", sandbox.replace("/", "_").lstrip(".") or "_")


def _has_expired(run: Run) -> bool:
    return run.started_by + MAX_SECONDS < time.time()


def _stored(sandbox: str) -> Iterator[tuple[str, Run]]:
    for path in files.listing(_folder(sandbox), ".json"):
        # A record that does not load lets nothing pass.
        with suppress(FileError, FileNotFoundError):
            yield path, _FORMAT.load(path, _from_file)


def _from_file(content: dict[str, Any]) -> Run:
    text, rule_id, approval, target = (field(content, key, str) for key in ("text", "rule_id", "approval", "target"))
    return Run(text, rule_id, field(content, "started_by", float), approval, target)


def _delete(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
