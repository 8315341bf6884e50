"""The files by which mise, asdf, nvm, pyenv and their like choose a version."""

from __future__ import annotations

import glob
import os
import re
import tomllib
from collections.abc import Iterator

from .cleaning import Cleaner, Keys
from .logins import looks_random, without_logins
from .model import (
    SettingsFile,
    Variables,
    assignments_file,
    in_config_folder,
    json_file,
    toml_file,
    toml_text,
    variable,
)

_MISE = Keys(
    r"tools\..*\.(version|path|prefix|ref|os|exe|bin|bin-path|url|matching)"
    r"|(tool-)?alias\..*|plugins\..*|trusted-config-paths|idiomatic-version-file-enable-tools|(dis|en)able-tools"
    "|disable-backends|env|.*-version",
    urls=".*mirror.*",
)
_MISE_TABLES = ("settings", "alias", "tool_alias", "plugins")
_VERSION_FILES = (
    *(".nvmrc", ".node-version", ".python-version", ".ruby-version", ".java-version", ".go-version", ".sdkmanrc"),
    *(".terraform-version", ".opentofu-version", ".bun-version", "rust-toolchain"),
)
MISE_CONFIG = ".config/mise/config.toml"

VARIABLES = (Variables("MISE_", _MISE), Variables("ASDF_", Keys(".*-version|(default-)?tool-versions-filename")))


def settings_files() -> Iterator[SettingsFile]:
    folder = os.path.expanduser(variable("MISE_CONFIG_DIR") or in_config_folder("mise"))
    main = variable("MISE_GLOBAL_CONFIG_FILE", "MISE_CONFIG_FILE") or f"{folder}/config.toml"
    in_projects = ("mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".config/mise.toml")
    yield SettingsFile("mise", MISE_CONFIG, _mise, (main,), system=("/etc/mise/config.toml",), above=in_projects)
    patterns = ("config.*.toml", "mise*.toml", "conf.d/*.toml")
    for name in sorted(name for pattern in patterns for name in glob.glob(pattern, root_dir=folder)):
        yield SettingsFile("mise", f".config/mise/{name}", _mise, (f"{folder}/{name}",))
    asdf = assignments_file(Keys("concurrency"))
    yield SettingsFile("asdf", ".asdfrc", asdf, (variable("ASDF_CONFIG_FILE") or "~/.asdfrc",))
    renamed = variable("ASDF_TOOL_VERSIONS_FILENAME", "ASDF_DEFAULT_TOOL_VERSIONS_FILENAME")
    for name in (os.path.basename(renamed) or ".tool-versions", *_VERSION_FILES):
        yield SettingsFile("versions", name, _versions, above=(name,))
    pinned = in_config_folder("uv/.python-version")
    yield SettingsFile("versions", ".config/uv/.python-version", _versions, (pinned,))
    rust = toml_file(Keys(r"toolchain\..*"))
    yield SettingsFile("versions", "rust-toolchain.toml", rust, above=("rust-toolchain.toml",))
    yield SettingsFile("versions", "global.json", json_file(Keys(r"sdk\..*")), above=("global.json",))


def _mise(text: str, cleaner: Cleaner) -> str:
    """Tools and settings. `[env]` is where people keep their secrets, and tasks and hooks are scripts."""
    settings = tomllib.loads(text)
    cleaner.met_login |= "env" in settings
    kept = cleaner.table({name: table for name, table in settings.items() if name in _MISE_TABLES}, _MISE)
    if isinstance(tools := settings.get("tools"), dict):
        # A tool may have any name, such as `1password`. Its value is a version, a table of options or a list of those.
        kept["tools"] = {
            without_logins(name): cleaner.setting("version", choice, _MISE, "tools.tool") or "latest"
            for name, choice in tools.items()
        }
    return toml_text(kept)


def _versions(text: str, cleaner: Cleaner) -> str:
    """These files have no syntax to speak of, so one that is a link to a key must be told by its words."""
    lines = list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())))
    words = (word for line in lines for word in line.split() if not word.startswith(("ref:", "path:")))
    if any(looks_random(part) for word in words for part in re.split("[.=]", word)):
        raise ValueError
    return "".join(f"{cleaner.text(line)}\n" for line in lines)
