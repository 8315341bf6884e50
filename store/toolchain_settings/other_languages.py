"""Cargo, Go, RubyGems and Bundler, NuGet, Composer and Terraform."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .cleaning import Cleaner, Keys
from .model import (
    SettingsFile,
    Variables,
    assignments_file,
    in_config_folder,
    json_file,
    toml_file,
    variable,
    xml_root,
    xml_text,
    yaml_file,
)

_CARGO = Keys(
    r"source\..*\.(replace-with|registry|local-registry|directory|git|branch|tag|rev)|registry[.-]default"
    r"|registries[.-].*[.-](index|protocol)|alias\..*|build[.-]target|(build|target)[.-](.*[.-])?(rustflags|linker)"
    r"|profile\..*|term[.-]color|resolver\..*",
    never=r"env\..*",
)
_GO = Keys("go(no)?(proxy|sumdb)|go(private|insecure|vcs|toolchain|experiment|111module)|cgo-enabled", flags="goflags")
_GEM = Keys("sources", flags="gem|install|update", never=".*://.*")
# Bundler keeps a login under the name of its host, with two underscores for each dot. A host may be `mirror.example`.
_BUNDLER = Keys(
    "(bundle-)?(path|with|without)",
    urls="(bundle-)?mirror--.*",
    flags="(bundle-)?build--.*",
    never="(?!(bundle-)?(mirror|build)--).*--.*",
)
_COMPOSER = Keys(r"repositories\.(.*\.)?(type|url|only|exclude)|preferred-install", never=r"config\..*\..*")
_NUGET_SECTIONS = (
    *("packageSources", "disabledPackageSources", "activePackageSource", "packageSourceMapping", "auditSources"),
    *("packageRestore", "trustedSigners", "config"),
)
_NUGET_OPTIONS = ("signaturevalidationmode", "dependencyversion")

VARIABLES = (Variables("CARGO_", _CARGO), Variables("BUNDLE_", _BUNDLER))


def settings_files() -> Iterator[SettingsFile]:
    cargo = variable("CARGO_HOME") or "~/.cargo"
    yield SettingsFile(
        "cargo",
        ".cargo/config.toml",
        toml_file(_CARGO),
        (f"{cargo}/config", f"{cargo}/config.toml"),
        above=(".cargo/config.toml",),
    )
    go_file = variable("GOENV") or in_config_folder("go/env")
    yield SettingsFile("go", ".config/go/env", assignments_file(_GO), (go_file,), in_prefix=("go.env",))
    yield SettingsFile(
        "gem",
        ".gemrc",
        yaml_file(_GEM),
        (variable("GEMRC"), "~/.gemrc", in_config_folder("gem/gemrc")),
        system=("/etc/gemrc",),
        in_prefix=("etc/gemrc",),
    )
    bundler = variable("BUNDLE_USER_CONFIG") or f"{variable('BUNDLE_USER_HOME') or '~/.bundle'}/config"
    yield SettingsFile("gem", ".bundle/config", _bundler, (bundler,))
    yield SettingsFile(
        "nuget", ".nuget/NuGet/NuGet.Config", _nuget, above=("nuget.config", "NuGet.config", "NuGet.Config")
    )
    composer = variable("COMPOSER_HOME") or in_config_folder("composer")
    sources = (f"{composer}/config.json", "~/.composer/config.json")
    yield SettingsFile("composer", ".composer/config.json", json_file(_COMPOSER), sources)
    terraform = variable("TF_CLI_CONFIG_FILE") or "~/.terraformrc"
    yield SettingsFile("terraform", ".terraformrc", _terraform, (terraform,))
    yield SettingsFile("terraform", ".tofurc", _terraform)


def _bundler(text: str, cleaner: Cleaner) -> str:
    """The file looks like YAML, but Bundler reads it by lines, and takes a quoted name for another name."""
    lines = re.findall(r"""(?m)^(BUNDLE_\S+):[ \t]+(["']?)(.*)\2[ \t]*$""", text)
    kept = cleaner.table({name: value for name, _, value in lines}, _BUNDLER)
    cleaner.met_login |= len(kept) < len(lines)
    return "".join(f'{name}: "{value}"\n' for name, value in kept.items())


def _nuget(text: str, cleaner: Cleaner) -> str:
    root = xml_root(text)
    root[:] = [section for section in root if section.tag in _NUGET_SECTIONS]
    for options in root.iterfind("config"):
        options[:] = [option for option in options if option.get("key", "").lower() in _NUGET_OPTIONS]
    for entry in root.iter("add"):
        entry.attrib = {name: cleaner.text(value) for name, value in entry.attrib.items()}
    return xml_text(root)


def _terraform(text: str, cleaner: Cleaner) -> str:
    """Only the block that names the mirrors of providers. Tokens are in other blocks."""
    string = r'"(?:\\.|[^"\\\n])*"'
    code = re.sub(rf"({string})|#[^\n]*|//[^\n]*|/\*(?s:.*?)\*/", lambda part: part[1] or "", text)
    cleaner.met_login |= "credentials" in code
    block = re.search(r"provider_installation\s*\{(?:[^{}]|\{[^{}]*\})*\}", code)
    return re.sub(string, lambda quoted: f'"{cleaner.text(quoted[0][1:-1])}"', block[0]) + "\n" if block else ""
