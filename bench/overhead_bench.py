"""What the guard adds to ordinary work: git through a sandbox's shim, and a hook beside a Python that does nothing."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

from guard_bench import COMMAND
from rig import BIN
from rounds import medians
from rows import Row

from sbx.guard.integrations.locations import launch_words

GIT_ROUNDS, HOOK_ROUNDS = 301, 61
GIT_CALLS = ("git status", "git rev-parse HEAD", "git --no-optional-locks -c core.quotepath=false status --porcelain")
FILES = 100
PACK_COPIES = 5
# The keys of a pack that name its programs.
_NAMING = ("programs", "command", "also")


class Stopwatch:
    """A running `stopwatch.py`. `before` is what starts it in a sandbox."""

    def __init__(self, stack, project, variables, *before):
        command = [*before, sys.executable, "-I", "-S", shutil.copy(Path(__file__).with_name("stopwatch.py"), project)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._process = stack.enter_context(subprocess.Popen(command, env=variables, cwd=project, **pipes))

    def run(self, command, input_file=os.devnull):
        """The milliseconds that a command took, and what it printed."""
        print(json.dumps([command, str(input_file)]), file=self._process.stdin)
        taken, status, printed = json.loads(self._process.stdout.readline())
        assert status == 0
        return taken, printed

    def timed(self, command, input_file=os.devnull):
        return lambda: self.run(command, input_file)[0]


def overhead(rig):
    with ExitStack() as stack:
        yield from _rows(rig, stack)


def _rows(rig, stack):
    project = _repository(rig.folder / "project")
    state = rig.folder / f"sbx-{rig.sbx().port}"
    (home := rig.folder / "home").mkdir()
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "SBX_HOME": str(state), "SBX_PACKAGE_MANAGERS": ""}
    for words in ("init balanced", "allow filesystem **", "deny command 'npm publish'"):
        subprocess.run([BIN / "sbx", "policy", *shlex.split(words)], env=variables, check=True, capture_output=True)
    hooks = {"": launch_words(), f", with {PACK_COPIES} times the packs": _with_more_packs(project / "ignored")}
    outside = Stopwatch(stack, project, variables)
    inside = Stopwatch(stack, project, variables, BIN / "sbx", "run", "--")
    for call in GIT_CALLS:
        works = {"inside": inside.timed(call.split()), "outside": outside.timed(call.split())}
        yield Row(f"`{call}` in `sbx run`", "ms", medians(works, GIT_ROUNDS), 2.5)
    for place, stopwatch in {"on the host": outside, "in `sbx run`": inside}.items():
        works = {name: _timed_hook(stopwatch, words, project) for name, words in hooks.items()}
        found = medians({**works, "bare": stopwatch.timed([sys.executable, "-I", "-S", "-c", "pass"])}, HOOK_ROUNDS)
        for name in hooks:
            yield Row(f"One hook call {place}{name}", "ms", {"safebox": found[name], "bare Python": found["bare"]}, 4)


def _repository(folder):
    folder.mkdir()
    for number in range(FILES):
        (folder / f"{number}.txt").write_text(f"{number}\n")
    (folder / ".gitignore").write_text("/ignored\n")
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.test -c commit.gpgsign=false commit -m a"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True, capture_output=True)
    return folder


def _timed_hook(stopwatch, launch, project):
    """A work in which the hook allows a command, once it is seen to block a destructive one."""
    hook, requests = [*launch, "hook", "claude"], {}
    for name, command in {"blocked": "git reset --hard", "allowed": COMMAND}.items():
        requests[name] = project / "ignored" / f"{name}.json"
        request = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": command}}
        requests[name].write_text(json.dumps(request))
    assert "git_reset_hard" in stopwatch.run(hook, requests["blocked"])[1]
    assert stopwatch.run(hook, requests["allowed"])[1] == ""
    return stopwatch.timed(hook, requests["allowed"])


def _with_more_packs(folder):
    """The words that start a copy of the guard in which each pack is repeated for programs of other names."""
    python, *options, start, libraries = launch_words()
    package = Path(start).parents[1]
    for part in ("config", "guard", "policy", "store", "system"):
        shutil.copytree(package / part, folder / part)
    packs = folder / "config" / "commands"
    index = (packs / "index.toml").read_text()
    for pack, programs in tomllib.loads(index)["packs"].items():
        names = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, programs.split()))})(?![\w.-])")
        for number in range(1, PACK_COPIES):
            renamed = rf"\1-copy{number}"
            text = (packs / f"{pack}.toml").read_text()
            lines = [names.sub(renamed, line) if line.startswith(_NAMING) else line for line in text.splitlines()]
            (packs / f"{pack}-copy{number}.toml").write_text("\n".join(lines))
            index += f"{pack}-copy{number} = {json.dumps(names.sub(renamed, programs))}\n"
    (packs / "index.toml").write_text(index)
    return [python, *options, str(folder / "guard" / "start.py"), libraries]
