"""npm, pnpm, Yarn and Bun."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from .cleaning import Cleaner, Keys
from .model import SettingsFile, Variables, assignments, in_config_folder, toml_file, variable, yaml_file

# pnpm and Yarn 1 read npm's files and names too.
_NPM = Keys(
    r"(@[^:]+:)?registry|registries\.[^.]+(\.url)?|replace-registry-host|save-prefix|tag|before|omit|include"
    "|loglevel|install-strategy|audit-level|init-(license|version)|allow-(git|scripts)|store-dir|node-linker"
    "|(public-)?hoist-pattern|resolution-mode|min(imum)?-release-age(-exclude)?|trust-policy(-exclude)?"
    "|(only|never)-built-dependencies",
    urls=r".*(mirror|disturl|binary-(site|host)|download-(host|base-url)|cdnurl).*",
    flags="node-options",
)
_YARN = Keys(
    "npm-(registry-server|audit-registry|minimal-age-gate|preapproved-packages)|registry|unsafe-http-whitelist"
    "|node-linker|nm-(mode|hoisting-limits)|pnp-mode|default-semver-range-prefix|checksum-behavior|compression-level"
)
_BUN = Keys(
    r"install\.(registry(\.url)?|scopes\.[^.]+(\.url)?|linker|auto|minimum-release-age(-excludes)?|security\.scanner)"
    "|registry",
    never=r"define\..*",
)

VARIABLES = (
    Variables("NPM_CONFIG_", _NPM),
    Variables("PNPM_CONFIG_", _NPM),
    Variables("YARN_", _YARN),
    Variables("BUN_CONFIG_", _BUN),
    Variables("COREPACK_", Keys("npm-registry")),
)
# Where pnpm keeps its own settings in a home folder: up to version 10, and from version 11.
PNPM_RC, PNPM_YAML = ".config/pnpm/rc", ".config/pnpm/config.yaml"


def settings_files() -> Iterator[SettingsFile]:
    yield SettingsFile(
        "npm",
        ".npmrc",
        _npmrc,
        (variable("NPM_CONFIG_USERCONFIG", "npm_config_userconfig") or "~/.npmrc",),
        system=("/etc/npmrc",),
        in_prefix=("etc/npmrc",),
        above=(".npmrc",),
    )
    for name, clean in ((PNPM_RC, _npmrc), (".config/pnpm/auth.ini", _npmrc), (PNPM_YAML, yaml_file(_NPM))):
        yield SettingsFile("pnpm", name, clean, (in_config_folder(name.removeprefix(".config/")),))
    yield SettingsFile("yarn", ".yarnrc", _yarnrc, in_prefix=("etc/yarnrc",), above=(".yarnrc",))
    yield SettingsFile("yarn", ".yarnrc.yml", yaml_file(_YARN), above=(".yarnrc.yml",))
    yield SettingsFile("bun", ".bunfig.toml", toml_file(_BUN), (in_config_folder(".bunfig.toml"), "~/.bunfig.toml"))


def _npmrc(text: str, cleaner: Cleaner) -> str:
    settings: dict[str, list[str] | str] = {}
    for name, value in assignments(text):
        # A name that ends in [] is given once for each item of a list.
        earlier = settings.get(name, [])
        settings[name] = [*earlier, _unquoted(value)] if name.endswith("[]") else _unquoted(value)
    kept = cleaner.table(settings, _NPM)
    lists = {name: value if isinstance(value, list) else [value] for name, value in kept.items()}
    return "".join(f"{name}={value}\n" for name, values in lists.items() for value in values)


def _yarnrc(text: str, cleaner: Cleaner) -> str:
    lines = re.findall(r'(?m)^[ \t]*("[^"\n]+"|[^\s#"]\S*?):?[ \t]+(\S.*)$', text)
    kept = cleaner.table({_unquoted(name): _unquoted(value) for name, value in lines}, _NPM)
    bare = re.compile(r"true|false|\d+")
    return "".join(
        f"{json.dumps(name)} {value if bare.fullmatch(value) else json.dumps(value)}\n" for name, value in kept.items()
    )


def _unquoted(value: str) -> str:
    """A value with no quotes round it and no comment after it."""
    quoted = re.match(r"""(["'])(.*?)\1""", value)
    return quoted[2] if quoted else re.split(r"(?:^|\s)[;#]", value)[0].strip()
