"""pip, uv, Poetry, PDM and conda."""

from __future__ import annotations

import configparser
from collections.abc import Iterator

from .cleaning import Cleaner, Keys
from .model import SettingsFile, Variables, in_config_folder, toml_file, variable, why_invalid, yaml_file

_PIP = Keys(
    "(extra-)?index-url|find-links|trusted-host|(no|only)-binary|upgrade-strategy|progress-bar|root-user-action"
    "|use-feature|uploaded-prior-to|format"
)
_UV = Keys(
    r"(extra-)?index-url|(default-)?index|index\.(name|url|format)|find-links|index-strategy|resolution|prerelease"
    r"|exclude-newer(-package\..*)?|fork-strategy|python(-preference|-downloads)?|(python|pypy)-install-mirror"
    "|(allow-)?insecure-host|no-(binary|build)(-package)?|only-binary|required-version|add-bounds|torch-backend"
)
_POETRY = Keys(r"repositories\..*\.url|installer\.(no|only)-binary|virtualenvs\.prompt")
_PDM = Keys(r"pypi\.(.*\.)?(url|type|(in|ex)clude-packages)|strategy\.(save|update)|venv\.backend")
_CONDA = Keys(
    r"(default-|allowlist-|denylist-|whitelist-)?channels|channel-(alias|priority)|(custom|mirrored)-\w*channels\..*"
    "|solver|(pinned|create-default|disallowed)-packages|repodata-fns|default-env",
    never=r"proxy-servers\..*",
)

VARIABLES = (Variables("PIP_", _PIP), Variables("UV_", _UV), Variables("CONDA_", _CONDA._replace(never="shlvl")))


def settings_files() -> Iterator[SettingsFile]:
    yield SettingsFile(
        "pip",
        ".config/pip/pip.conf",
        _pip,
        ("~/.pip/pip.conf", in_config_folder("pip/pip.conf"), variable("PIP_CONFIG_FILE")),
        merged=True,
        system=("/etc/pip.conf", "/etc/xdg/pip/pip.conf"),
        in_prefix=("pip.conf",),
    )
    yield SettingsFile(
        "uv",
        ".config/uv/uv.toml",
        toml_file(_UV),
        (variable("UV_CONFIG_FILE") or in_config_folder("uv/uv.toml"),),
        system=("/etc/uv/uv.toml", "/etc/xdg/uv/uv.toml"),
        above=("uv.toml",),
    )
    poetry = variable("POETRY_CONFIG_DIR") or in_config_folder("pypoetry")
    yield SettingsFile("poetry", ".config/pypoetry/config.toml", toml_file(_POETRY), (f"{poetry}/config.toml",))
    pdm = variable("PDM_CONFIG_FILE") or in_config_folder("pdm/config.toml")
    yield SettingsFile("pdm", ".config/pdm/config.toml", toml_file(_PDM), (pdm,))
    conda = yaml_file(_CONDA)
    yield SettingsFile(
        "conda",
        ".condarc",
        conda,
        (variable("CONDARC"), "~/.condarc"),
        system=("/etc/conda/.condarc", "/etc/conda/condarc"),
        in_prefix=(".condarc", "condarc", ".mambarc"),
    )
    for name in (".condarc", "condarc"):
        yield SettingsFile("conda", f".conda/{name}", conda)
        yield SettingsFile("conda", f".config/conda/{name}", conda, (in_config_folder(f"conda/{name}"),))
    yield SettingsFile("conda", ".mambarc", conda, (variable("MAMBARC"), "~/.mambarc"))


def _pip(text: str, cleaner: Cleaner) -> str:
    parser, lines = configparser.RawConfigParser(strict=False), []
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(why_invalid(error)) from None
    for section in parser.sections():
        given = {name.lstrip("-").replace("_", "-"): " ".join(value.split()) for name, value in parser.items(section)}
        if kept := cleaner.table(given, _PIP):
            lines += [f"[{section}]", *(f"{name} = {value}" for name, value in kept.items())]
    return "".join(f"{line}\n" for line in lines)
