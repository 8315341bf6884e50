"""All the settings that are known, across ecosystems. A new ecosystem is one module and an entry in each list here."""

from __future__ import annotations

import os
import re

from . import java, javascript, other_languages, python, version_managers
from .cleaning import Cleaner, Keys
from .logins import without_logins
from .model import SettingsFile

_ECOSYSTEMS = (python, javascript, java, other_languages, version_managers)
_FAMILIES = (*python.VARIABLES, *javascript.VARIABLES, *other_languages.VARIABLES, *version_managers.VARIABLES)

# Variables that share no prefix with others of their tool.
_SINGLE_NAMES = re.compile(
    "GO((NO)?(PROXY|SUMDB)|PRIVATE|INSECURE|VCS|TOOLCHAIN|EXPERIMENT|111MODULE)|CGO_ENABLED"
    "|(PYENV|RBENV|NODENV|GOENV|JENV)_VERSION|RUSTUP_(TOOLCHAIN|DIST_SERVER|UPDATE_ROOT)|RUSTFLAGS"
    "|(NVM_NODEJS_ORG|FNM_NODE_DIST|NODE_BUILD|PYTHON_BUILD|RUBY_BUILD|ELECTRON|HEX)_MIRROR(_URL)?"
    "|PUB_HOSTED_URL|FLUTTER_STORAGE_BASE_URL|JSR_URL|MVNW_REPOURL|PLAYWRIGHT_DOWNLOAD_HOST|PDM_PYPI_URL"
)
_OPTION_LISTS = re.compile("GOFLAGS|NODE_OPTIONS|(MAVEN|GRADLE|JAVA)_OPTS")

# Files that hold nothing but logins, below the home folder.
LOGIN_FILES = (
    *(".gem/credentials", ".local/share/gem/credentials", ".m2/settings-security.xml", ".local/share/uv/credentials"),
    *(".composer/auth.json", ".config/composer/auth.json", ".config/pypoetry/auth.toml", ".mamba/auth"),
)


def settings_files() -> list[SettingsFile]:
    """Where the files lie depends on the environment, so this is not a constant."""
    return [file for ecosystem in _ECOSYSTEMS for file in ecosystem.settings_files()]


def variables(cleaner: Cleaner) -> dict[str, str]:
    """The settings that this process's environment gives to the tools."""
    return {name: kept for name, value in os.environ.items() if (kept := _variable(name, value, cleaner)) is not None}


def _variable(name: str, value: str, cleaner: Cleaner) -> str | None:
    kept: str | None = None
    if _SINGLE_NAMES.fullmatch(name):
        kept = cleaner.text(value)
    elif _OPTION_LISTS.fullmatch(name):
        kept = cleaner.setting("options", value, Keys("", flags="options"))
    # Bundler has URLs in the names of its variables.
    elif without_logins(name) == name:
        for prefix, keys in _FAMILIES:
            if name.upper().startswith(prefix):
                kept = cleaner.setting(name[len(prefix) :], value, keys)
    return kept
