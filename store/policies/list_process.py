"""The process that packs a large policy for another, which waits for it or goes on serving meanwhile.

A thread would share the interpreter's lock and the garbage collector with every request, and its memory would stay with
the daemon. This process also outlives a hook that runs out of time, so that the next one finds the work done.

Its argument is a `Job` as JSON. It answers with one line of JSON, and then the table.
"""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedReader
from typing import NamedTuple, cast

from ...policy.model import Source
from .. import paths
from ..toml_reader import FileError, PassingFileError
from . import list_packing, list_tables
from .list_cache import FORMAT, Checked, ListCache
from .list_packing import Packed

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "list_start.py")
# Many lists may arrive together, and each process takes a core and much memory.
_at_once = threading.Semaphore(4)
_begun: list[subprocess.Popen[bytes]] = []


class Job(NamedTuple):
    """A policy to pack: the file at `file`, or for an organisation the text on stdin, which came from such a file.

    `table_file` is where an organisation's table is kept, and its name is the digest that the bundle gives for it.
    """

    file: str
    source: Source
    table_file: str = ""


def run(job: Job, text: Iterable[bytes] = (), *, with_table: bool = True) -> Packed:
    """Have a policy packed, and wait for it."""
    try:
        with _at_once, _start(job, subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            with process.stdin:
                process.stdin.writelines(text)
            packed = _read_answer(cast(BufferedReader, process.stdout), job, with_table)
    except OSError as error:
        raise PassingFileError(job.file, 0, f"could not be read in a process of its own: {error.strerror}") from None
    if packed is None:
        cause = f"could not be read: the process that reads large policies ended with status {process.returncode}"
        raise PassingFileError(job.file, 0, cause, "see that this machine has a gigabyte of memory to spare")
    return packed


def begin(job: Job) -> None:
    """Have a file's cache brought up to date, without waiting for it; unless an earlier such job is still running."""
    if not any(earlier.poll() is None for earlier in _begun):
        _begun[:] = [process := _start(job, subprocess.DEVNULL)]
        assert process.stdin
        process.stdin.close()


def _start(job: Job, output: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", _SCRIPT, json.dumps(job), *filter(os.path.isabs, sys.path)],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={**os.environ, "SBX_HOME": paths.state_dir()},
        start_new_session=True,
    )


def _read_answer(stream: BufferedReader, job: Job, with_table: bool) -> Packed | None:
    if not (line := stream.readline()).endswith(b"\n"):
        return None
    written_by, size, *fields = json.loads(line)
    if written_by != FORMAT:
        raise FileError(job.file, 0, "could not be read: sbx-policy was upgraded meanwhile", "restart the daemon")
    checked = Checked(*fields)
    if checked.mistake or not with_table:
        return Packed(checked)
    table = list_tables.in_use(checked.table)
    if table is None:
        table = list_tables.read(stream, size, checked.table)
    return None if table is None else Packed(checked, table)


def _pack_signed(job: Job) -> Packed:
    packed = list_packing.pack_text(sys.stdin.buffer.read().decode(), job.file, job.source)
    # Another release may pack the same rules differently. Nothing would vouch for such a table later.
    if packed.table is not None and packed.checked.table == os.path.basename(job.table_file):
        list_tables.save(job.table_file, packed.table)
    return packed


def _pack_file(job: Job) -> Packed:
    cache = ListCache(job.file, job.source)
    with list_packing.locked(cache.folder):
        return list_packing.pack_file(cache, job.source)


def main(job_as_json: str) -> None:
    # Parsing makes millions of objects and no cycles.
    gc.disable()
    job = Job(*json.loads(job_as_json))
    checked, table = _pack_signed(job) if job.source == "org" else _pack_file(job)
    data = b"" if table is None else table.data
    # The caller may have left, or may have the table already.
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(json.dumps([FORMAT, len(data), *checked]).encode() + b"\n")
        output.write(data)
