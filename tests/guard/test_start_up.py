"""The guard's shortcuts at start-up never give it old code or old packs, or lose a row. They work on a copy of it."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from sbx.guard.integrations.locations import launch_words

pytestmark = pytest.mark.slow

PARTS = ("config", "guard", "policy", "store", "system")


@pytest.fixture
def package(tmp_path):
    source, uncompiled = Path(launch_words()[3]).parents[1], shutil.ignore_patterns("__pycache__")
    for part in PARTS:
        shutil.copytree(source / part, tmp_path / "copy" / part, ignore=uncompiled)
    return tmp_path / "copy"


def check(sbx, package, command):
    start = [sys.executable, "-I", "-S", package / "guard" / "start.py", launch_words()[4]]
    return sbx.run(*start, "check", command, check=False).stdout


def edit(path, old, new):
    """The size stays, as it would for Python's own check of bytecode, so only the time shows the change."""
    later = path.stat().st_mtime + 10
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (later, later))


def test_a_changed_module_takes_the_place_of_its_bytecode(sbx, package):
    assert check(sbx, package, "ls") == check(sbx, package, "ls") == "ALLOW: No current deny rule matched.\n"
    edit(package / "guard" / "admission.py", "No current", "No present")
    assert check(sbx, package, "ls") == check(sbx, package, "ls") == "ALLOW: No present deny rule matched.\n"


def test_a_changed_pack_holds_for_an_unknown_program(sbx, package):
    assert [check(sbx, package, f"$TOOL {verb} a")[:5] for verb in ("drain", "empty")] == ["BLOCK", "ALLOW"]
    edit(package / "config" / "commands" / "kubectl.toml", "drain", "empty")
    assert [check(sbx, package, f"$TOOL {verb} a")[:5] for verb in ("drain", "empty")] == ["ALLOW", "BLOCK"]


# Describes each named tuple of the modules that are named.
DESCRIBE = """
import copy, sys
if sys.argv.pop(1) == "quickly":
    import sbx
    # The package's own start-up imported some modules in the usual way.
    for name in [name for name in sys.modules if name.startswith("sbx.")]:
        del sys.modules[name]
        vars(sbx).pop(name.removeprefix("sbx."), None)
    from sbx.guard.quick_imports import BytecodeImporter
    sys.meta_path.insert(0, BytecodeImporter())
    from sbx.policy.model import NamedTuple
    assert NamedTuple.__module__ == "sbx.guard.light_typing" or sys.version_info >= (3, 14)
for name in sys.argv[1:]:
    __import__(name)
    for kind in vars(sys.modules[name]).values():
        if isinstance(kind, type) and issubclass(kind, tuple):
            first, last = kind._fields[0], kind._fields[-1]
            needed = {field: field for field in kind._fields if field not in kind._field_defaults}
            full = kind(*range(len(kind._fields)))
            print([kind(**needed), full._replace(**{last: "é"}), full._asdict(), getattr(full, last), copy.copy(full)])
            for wrong in (lambda: kind(*full, 1), lambda: kind(1, **{first: 1}), lambda: full._replace(no=1), kind):
                try:
                    print(wrong())
                except (TypeError, ValueError):
                    print("refused")
            members = sorted(key for key in dir(kind) if not key.startswith("__"))
            print(kind.__module__, kind.__qualname__, kind._fields, kind._field_defaults, kind.__match_args__, members)
"""


def test_named_tuples_are_the_same_without_typing(sbx):
    source = Path(launch_words()[3]).parents[1]
    texts = {path: path.read_text() for part in PARTS for path in (source / part).rglob("*.py")}
    assert [path for path, text in texts.items() if re.search(r"get_(args|origin|type_hints)\b", text)] == []
    with_tuples = (path.relative_to(source) for path, text in texts.items() if "(NamedTuple)" in text)
    names = [".".join(("sbx", *path.with_suffix("").parts)) for path in with_tuples]
    # The first run leaves the bytecode that the second needs.
    usual, quick = (sbx.run(sys.executable, "-c", DESCRIBE, way, *names).stdout for way in ("as usual", "quickly"))
    assert "sbx.policy.model Decision" in usual
    assert quick == usual


def test_a_hook_imports_none_of_the_slow_modules(sbx):
    sbx.write_policy(allow=["example.com"])
    request = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git status | tail"}})
    python, *words = launch_words()
    for _ in ("fills the caches", "uses them"):
        report = sbx.run(python, "-X", "importtime", *words, "hook", "claude", input=request).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "sbx.store.log.writer" in imported
    slow = {"json", "signal", "socket", "sqlite3", "tomllib", *(["typing"] if sys.version_info < (3, 14) else [])}
    assert imported & slow == set()


def test_hooks_that_leave_the_log_open_lose_no_row_and_keep_its_write_ahead_file_small(sbx):
    commands = [f"echo {number}" for number in range(25)]
    for command in commands:
        request = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}})
        sbx.run(*launch_words(), "hook", "claude", input=request)
        assert sum(path.stat().st_size for path in sbx.home.glob("log.db-wal")) <= 256 << 10
    assert [event["host"] for event in sbx.events()] == commands
