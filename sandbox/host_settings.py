"""What of the user's variables and settings comes along: identity and mirrors, picked by name, and never a login."""

from __future__ import annotations

import configparser
import os
import re
import subprocess
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress

from ..policy.errors import SbxError
from ..store import files
from .toolchains import ROOT_VARIABLES

_VARIABLES = re.compile(
    "|".join(
        (
            *ROOT_VARIABLES,
            "TERM|COLORTERM|TERM_PROGRAM|NO_COLOR|FORCE_COLOR|LANG|LANGUAGE|LC_(ALL|CTYPE|COLLATE|MESSAGES|NUMERIC|TIME)",
            "TZ|SHELL|(GIT_)?(EDITOR|PAGER)|VISUAL|LESS|VIRTUAL_ENV|CONDA_PREFIX|PYENV_VERSION|RUSTUP_TOOLCHAIN",
            "GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)",
            "(PIP|UV)_((EXTRA_)?INDEX_URL|FIND_LINKS)|PIP_(NO_INDEX|TRUSTED_HOST)|UV_(DEFAULT_)?INDEX",
            "NPM_CONFIG_REGISTRY|npm_config_registry|COREPACK_NPM_REGISTRY|YARN_(REGISTRY|NPM_REGISTRY_SERVER)",
            "GO(NO)?(PROXY|SUMDB)|GOPRIVATE",
        )
    )
)
_GIT_KEYS = re.compile(
    r"user\.(name|email)|init\.defaultbranch|core\.(autocrlf|editor)|pull\.(rebase|ff)|push\.(default|autosetupremote)"
    r"|merge\.conflictstyle|rebase\.auto(squash|stash)|filter\.lfs\.(clean|smudge|process|required)"
)
_PIP_KEYS = re.compile("(extra.)?index.url|trusted.host|find.links|no.index")


def variables() -> dict[str, str]:
    return {name: _without_logins(value) for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}


def home_files(git: str | None) -> dict[str, str]:
    """The files that a sandbox's home folder begins with. A setting that cannot be read is left behind."""
    git_settings = _git_settings(git)
    ignored = dict(git_settings).get("core.excludesfile", _in_config_folder("git/ignore"))
    makers: dict[str, Callable[[], Iterator[str]]] = {
        ".gitconfig": lambda: _git(git_settings),
        ".config/git/ignore": lambda: _texts(ignored),
        ".config/pip/pip.conf": _pip,
        ".npmrc": _npm,
        ".cargo/config.toml": _cargo,
    }
    made = {}
    for name, lines in makers.items():
        with suppress(SbxError, OSError, ValueError, configparser.Error):
            made[name] = _without_logins("".join(f"{line}\n" for line in lines()))
    return {name: text for name, text in made.items() if text}


def _without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _texts(*names: str) -> Iterator[str]:
    return map(files.read_text, filter(os.path.isfile, map(os.path.expanduser, names)))


def _in_config_folder(name: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", name)


def _git_settings(git: str | None) -> list[tuple[str, str]]:
    """Git is asked in the current folder, so that an identity chosen by `includeIf` is the one that comes along."""
    if git is None:
        return []
    command = [git, "config", "--global", "--includes", "--null", "--list"]
    try:
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [entry.partition("\n")[::2] for entry in os.fsdecode(listing).split("\0")]


def _git(settings: list[tuple[str, str]]) -> Iterator[str]:
    for key, value in settings:
        if _GIT_KEYS.fullmatch(key):
            section, name = key.rsplit(".", 1)
            quoted = re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", r"\n")
            yield f'[{section}]\n\t{name} = "{quoted}"'


def _pip() -> Iterator[str]:
    settings = configparser.RawConfigParser(strict=False)
    for text in _texts("~/.pip/pip.conf", _in_config_folder("pip/pip.conf"), os.environ.get("PIP_CONFIG_FILE", "")):
        settings.read_string(text)
    for section in filter(settings.has_section, ("global", "install")):
        wanted = (item for item in settings.items(section) if _PIP_KEYS.fullmatch(item[0]))
        if lines := [f"{key} = {' '.join(value.split())}" for key, value in wanted]:
            yield from (f"[{section}]", *lines)


def _npm() -> Iterator[str]:
    for text in _texts(os.environ.get("NPM_CONFIG_USERCONFIG", "~/.npmrc")):
        yield from re.findall(r"(?m)^[ \t]*((?:@[\w.-]+:)?registry[ \t]*=[ \t]*\S+)", text)


def _cargo() -> Iterator[str]:
    for text in _texts(os.path.join(os.environ.get("CARGO_HOME", "~/.cargo"), "config.toml")):
        import tomlkit

        settings, wanted = tomllib.loads(text), ("replace-with", "registry", "index")
        mirrors = {
            table: {
                name: {key: value for key, value in entry.items() if key in wanted}
                for name, entry in settings[table].items()
                if isinstance(entry, dict)
            }
            for table in ("source", "registries")
            if isinstance(settings.get(table), dict)
        }
        yield from tomlkit.dumps(mirrors).splitlines()
