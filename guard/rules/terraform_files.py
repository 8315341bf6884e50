"""What the files of a Terraform configuration say about where it acts: its providers and its state's backend.

Nothing is evaluated. A setting that is no plain string, such as `var.profile`, is unknown.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...system import quick_json
from ..shell.call import Call
from ..shell.values import UNKNOWN, UNSEEN, is_known
from .grammar import Arguments

# Comments, here-documents and strings come first, so that a brace inside one is not taken for a block's.
_TOKEN = re.compile(
    r"""\#[^\n]* | //[^\n]* | /\*.*?(?:\*/|\Z)
    | <<-?([\w-]+)\r?\n.*?(?:^[ \t]*\1\r?$|\Z)
    | "(?:\$\{[^{}\n]*\}|[^"\\\n]|\\.)*+"? | [\w-]+ | [^\s,] | \n""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_PLAIN_STRING = re.compile(r'"([^"\\$%]*)"')
_SOURCES = ("*.tf", "*.tofu")
# Terraform's JSON syntax is not read.
_UNREAD_SOURCES = ("*.tf.json", "*.tofu.json")
_MAX_FILES = 500
_PROVIDERS = {
    "aws": ("aws", "awscc"),
    "kubernetes": ("kubernetes", "helm", "kubectl"),
    "github": ("github",),
    "gcloud": ("google", "google-beta"),
    "azure": ("azurerm", "azuread", "azapi"),
}

Settings = dict[str, list[str]]


class Block(NamedTuple):
    """A block, such as `provider "aws"`. `settings` has those of the blocks inside it too, each with every value."""

    head: tuple[str, ...]
    settings: Settings


class Configuration(NamedTuple):
    """A root module, with the modules that `init` has fetched for it."""

    blocks: list[Block]
    # The kind of backend that keeps the state, such as `s3` or `local`, and its settings.
    backend: str
    backend_settings: Settings
    # The text of the lock file, which lists the providers of every module.
    locked: str

    def providers(self, family: str) -> list[Settings]:
        """The settings of each provider block for an API family."""
        return [one.settings for one in self.blocks if one.head in [("provider", name) for name in _PROVIDERS[family]]]

    def uses(self, family: str) -> bool:
        """Whether any module has a provider for the family. A resource's type begins with its provider's name."""
        named = {word.partition("_")[0] for block in self.blocks for word in block.head[1:2]}
        return any(name in named or f'/{name}"' in self.locked for name in _PROVIDERS[family])


def read_configuration(call: Call, arguments: Arguments) -> Configuration | None:
    """The configuration that a call of terraform or tofu would use. None if it cannot be read."""
    folder, *others = call.paths(arguments.last("-chdir") or ".")
    if (
        others
        or not call.disk.real
        or call.program == "terragrunt"
        or not is_known(folder)
        or any(call.scope.environment("TF_DATA_DIR"))
    ):
        return None
    try:
        blocks = [block for module in _module_folders(call, folder) for block in _blocks_in(call, module)]
        backend, settings = _backend(call, folder, blocks)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return Configuration(blocks, backend, settings, call.disk.read([os.path.join(folder, ".terraform.lock.hcl")]))


def _module_folders(call: Call, folder: str) -> set[str]:
    listed = call.disk.read([os.path.join(folder, ".terraform/modules/modules.json")])
    modules = [] if listed == UNSEEN else quick_json.loads(listed)["Modules"]
    return {folder, *(os.path.normpath(os.path.join(folder, module["Dir"])) for module in modules)}


def _blocks_in(call: Call, folder: str) -> Iterator[Block]:
    """Raises ValueError if a file of the module cannot be read."""
    paths = {path for pattern in _SOURCES for path in call.disk.matches(os.path.join(folder, pattern))}
    if len(paths) > _MAX_FILES or any(call.disk.matches(os.path.join(folder, name)) for name in _UNREAD_SOURCES):
        raise ValueError("the module has too many files, or one in JSON")
    for path in sorted(paths):
        if not is_known(text := call.disk.read([path])):
            raise ValueError("a file cannot be read")
        yield from parse_blocks(text)


def parse_blocks(text: str) -> list[Block]:
    """The blocks at the top of a file, and those directly inside `terraform`. Raises ValueError for unpaired braces."""
    blocks: list[Block] = []
    # For each open brace, the block whose settings are being read.
    opened: list[Block] = []
    line: list[str] = []
    lists = 0
    for found in _TOKEN.finditer(text + "\n"):
        token = found[0]
        if token.startswith(("#", "//", "/*")) or (token == "\n" and lists > 0):
            continue
        if token not in ("{", "}", "\n"):
            line.append(token)
            lists += (token == "[") - (token == "]")
            continue
        if opened and len(line) > 1 and line[1] in ("=", ":"):
            opened[-1].settings.setdefault(line[0].strip('"'), []).extend(_values(line[2:]))
        if token == "{":
            is_new = not opened or (len(opened) == 1 and opened[0].head == ("terraform",))
            if is_new:
                blocks.append(Block(tuple(word.strip('"') for word in line), {}))
            opened.append(blocks[-1] if is_new else opened[-1])
        elif token == "}":
            if not opened:
                raise ValueError("a brace closes no block")
            opened.pop()
        line, lists = [], 0
    if opened:
        raise ValueError("a block is not closed")
    return blocks


def _values(expression: list[str]) -> list[str]:
    """The strings of a plain string or of a list of them."""
    is_list = expression[:1] == ["["] and expression[-1:] == ["]"]
    strings = [_PLAIN_STRING.fullmatch(token) for token in (expression[1:-1] if is_list else expression)]
    if not strings or not all(strings) or (len(strings) > 1 and not is_list):
        return [UNKNOWN]
    return [string[1] for string in strings if string]


def _backend(call: Call, folder: str, blocks: list[Block]) -> tuple[str, Settings]:
    """`init` records the backend with the settings that were given on its command line."""
    declared = next((block for block in blocks if block.head[:1] in (("backend",), ("cloud",))), None)
    if declared is None:
        return "local", {}
    settings = dict(declared.settings)
    recorded = call.disk.read([os.path.join(folder, ".terraform/terraform.tfstate")])
    if recorded != UNSEEN:
        given = quick_json.loads(recorded)["backend"]["config"]
        for name, value in {**given, **(given.get("assume_role") or {})}.items():
            if value and isinstance(value, str):
                settings[name] = [*settings.get(name, ()), value]
    return declared.head[-1], settings
