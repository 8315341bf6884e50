"""Scratch projects for the tests of checkpoints."""

import os
import stat
import subprocess
from pathlib import Path

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")


def git(folder, *arguments):
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", *IDENTITY, *arguments], cwd=folder, env=variables, capture_output=True, check=True)
    return os.fsdecode(done.stdout)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(text))


def repository(folder, files, *options):
    write(folder, files)
    git(folder, "init", "-q", "-b", "main", *options)
    git(folder, "add", ".")
    git(folder, "commit", "-q", "-m", "first")
    return folder


def contents(top, with_git=False):
    """Each link's target, and each file's permissions and bytes."""
    found = {}
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if with_git or name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *names) if name != ".git"):
            if path.is_symlink():
                found[str(path.relative_to(top))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(top))] = stat.S_IMODE(path.stat().st_mode), path.read_bytes()
    return found
