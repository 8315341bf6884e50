"""Running commands under `sbx run`."""

import subprocess
from functools import cache

import pytest

from sbx.sandbox import requirements

from .programs import BIN, Process

MOUNT_ALL = '[[filesystem]]\nid = "any-folder"\ndecision = "allow"\nresources = ["**"]\n'

_missing = cache(requirements.missing)


def need_sandboxes():
    if problems := _missing():
        pytest.skip("; ".join(map(str, problems)))


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def recording_stub(path):
    """A stand-in for a tool, which only notes its arguments in the file `ran` of the current folder."""
    return write_program(path, f'echo {path.name} "$@" >> ran')


def recording_browser(folder):
    """The variables for a daemon whose browser only notes each URL, and the file in which it does."""
    opened = folder / "opened"
    opened.touch()
    return {"BROWSER": str(write_program(folder / "browser", f'echo "$@" >> "{opened}"'))}, opened


class Box:
    """A sandbox's name and its workspace. `box("script")` runs a shell script in it."""

    def __init__(self, sbx, name, workspace):
        self.sbx, self.name, self.workspace = sbx, name, workspace
        workspace.mkdir()

    def __call__(self, script, *options, **settings):
        return self.run(*options, "--", "bash", "-c", script, **settings)

    def run(self, *arguments, **settings):
        return self.sbx("run", "--name", self.name, *arguments, **{"cwd": self.workspace, **settings})

    def start(self, script, *options, named=True):
        """Leave a script running, once it has printed a line."""
        name = ["--name", self.name] if named else []
        command = [BIN / "sbx", "run", *name, *options, "--", "bash", "-c", script]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = Process(command, env=self.sbx.env, cwd=self.workspace, text=True, bufsize=1, **pipes)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def policy(self, **rules):
        """Rules for this sandbox alone."""
        text = f'applies_to = "sandbox:{self.name}"\n{rules.pop("text", "")}'
        self.sbx.write_policy(self.name, text=text, **rules)

    def logged(self, section, **wanted):
        return self.sbx.logged(section, sandbox_id=self.name, **wanted)
