"""What path rules add to the start of a sandbox in a large workspace."""

import json
import os
import subprocess

from rig import BIN
from rounds import medians, milliseconds
from rows import Row

PACKAGES, FOLDERS_IN_EACH, FILES_IN_EACH = 500, 50, 20
SHAPES = ("**/*.ext{}", "**/key{}*", "**/*token{}*", "**/conf{}/*", "**/*/cache{}/**/*.db", "**/[a-c]?{}.pem")
RULES = {
    "`**/.git/hooks/*`": ["**/.git/hooks/*"],
    "600 rules of six shapes": [shape.format(number) for shape in SHAPES for number in range(100)],
}


def _make_tree(top):
    """The files of a folder are hard links to one, which is quicker to make and as slow to list."""
    for package in range(PACKAGES):
        for number in range(FOLDERS_IN_EACH):
            os.makedirs(folder := f"{top}/packages/package-{package}/part-{number}")
            os.mknod(first := f"{folder}/index.js")
            for name in range(1, FILES_IN_EACH):
                os.link(first, f"{folder}/module-{name}.js")
    os.makedirs(f"{top}/packages/package-0/.git/hooks")
    os.mknod(f"{top}/packages/package-0/.git/hooks/pre-commit")


def large_workspace(rig):
    daemon, top = rig.sbx(), rig.folder / "workspace"
    _make_tree(top)
    home = rig.folder / f"sbx-{daemon.port}"

    def run(*command):
        variables = os.environ | {"SBX_HOME": str(home)}
        subprocess.run(command, env=variables, cwd=top, input=b"", stdout=subprocess.DEVNULL, check=True)

    run(BIN / "sbx", "policy", "allow", "filesystem", "**")
    works = {
        "sbx": milliseconds(lambda: run(BIN / "sbx", "run", "--", "true")),
        "`find`": milliseconds(lambda: run("find", "-name", "pre-commit")),
    }
    files = PACKAGES * FOLDERS_IN_EACH * FILES_IN_EACH
    for name, patterns in RULES.items():
        rule = f'[[filesystem]]\nid = "paths"\ndecision = "deny"\nresources = {json.dumps(patterns)}\n'
        (home / "policies" / "paths.toml").write_text(f"version = 1\n{rule}")
        yield Row(f"`sbx run -- true` in {files:,} files, denying {name}", "ms", medians(works, 3), 5)
