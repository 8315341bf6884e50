"""Which package managers can be asked, and which of them this machine has. It is quick, as every `sbx run` asks."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from ...policy.errors import SbxError
from ...store.toml_reader import suggestion

# Names the managers to ask, with commas between them. Unset, all are asked; empty, none.
CHOICE_VARIABLE = "SBX_PACKAGE_MANAGERS"

# Each manager's programs. Maven and Gradle are often run by a project's own wrapper, so their settings count too.
SIGNS = {
    "pip": ("pip", "pip3"),
    "apt": ("apt-get",),
    **{name: (name,) for name in ("uv", "npm", "pnpm", "yarn", "conda", "mamba", "micromamba", "cargo", "go")},
    **{name: (name,) for name in ("bun", "poetry", "pdm", "gem", "composer")},
    "maven": ("mvn", "~/.m2/settings.xml"),
    "gradle": ("gradle", "~/.gradle/init.d", "~/.gradle/init.gradle", "~/.gradle/init.gradle.kts"),
    "nuget": ("dotnet", "nuget"),
}


def choice() -> list[str] | None:
    """The managers to which the user has limited the asking, if there is a limit."""
    if CHOICE_VARIABLE not in os.environ:
        return None
    names = os.environ[CHOICE_VARIABLE].lower().replace(",", " ").split()
    for name in names:
        if name not in SIGNS:
            raise SbxError(f'{CHOICE_VARIABLE} names "{name}", which cannot be asked', suggestion(name, SIGNS))
    return list(dict.fromkeys(names))


def chosen() -> list[str]:
    return list(SIGNS) if (names := choice()) is None else names


def is_installed(manager: str, path: Sequence[str]) -> bool:
    return any(
        os.path.exists(os.path.expanduser(sign)) if "/" in sign else shutil.which(sign, path=os.pathsep.join(path))
        for sign in SIGNS[manager]
    )
