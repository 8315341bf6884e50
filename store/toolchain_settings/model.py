"""How an ecosystem describes its settings, and the readers of the common file formats."""

from __future__ import annotations

import io
import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import files
from .cleaning import Cleaner, Keys

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# Gives the text of a file less its logins, or nothing if no setting is left. Raises ValueError if it does not parse.
Clean = Callable[[str, Cleaner], str]


class SettingsFile(NamedTuple):
    """One settings file of a tool.

    `name` is where a sandbox gets it, below its home folder. `sources` are where the user may have it: the first that
    exists counts, or all of them if they are `merged`. Without `sources` it has the same name on the host.

    The tool also reads files of this format in three other places: `system` are absolute paths, `in_prefix` lie in the
    folder that the tool is installed in, and `above` in any folder above a project.
    """

    manager: str
    name: str
    clean: Clean
    sources: tuple[str, ...] = ()
    merged: bool = False
    system: tuple[str, ...] = ()
    in_prefix: tuple[str, ...] = ()
    above: tuple[str, ...] = ()

    def user_files(self) -> list[str]:
        """The user's files that count. Raises if one cannot be looked at."""
        sources = self.sources or (f"~/{self.name}",)
        found = list(filter(is_plain_file, map(os.path.expanduser, filter(None, sources))))
        return found if self.merged else found[:1]

    def cleaned(self, paths: list[str], cleaner: Cleaner) -> str:
        return self.clean("\n".join(map(files.read_text, paths)), cleaner) if paths else ""


class Variables(NamedTuple):
    """The variables of a tool that begin with `prefix`, in any case. The rest of a name is judged by `keys`."""

    prefix: str
    keys: Keys


def is_plain_file(path: str) -> bool:
    """People name /dev/null to switch a file off."""
    # A folder of one tool may be a file of another, as `~/.gem` is.
    if os.path.isfile(os.path.dirname(path)):
        return False
    status = files.status(path)
    return status is not None and stat.S_ISREG(status.st_mode)


def why_invalid(error: Exception) -> str:
    """A parser's message may quote a line that holds a password, so only the line's number is taken from it."""
    line = re.search(r"\bline:? +(\d{1,6})\b", str(error))
    return f"the file is not valid at line {line[1]}" if line else "the file is not valid"


def variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def in_config_folder(name: str) -> str:
    return os.path.join(variable("XDG_CONFIG_HOME") or "~/.config", name)


def toml_file(keys: Keys) -> Clean:
    return lambda text, cleaner: toml_text(cleaner.table(tomllib.loads(text), keys))


def toml_text(settings: Mapping[str, Any]) -> str:
    import tomlkit

    return tomlkit.dumps(settings)


def json_file(keys: Keys) -> Clean:
    def clean(text: str, cleaner: Cleaner) -> str:
        kept = cleaner.table(_as_table(json.loads(text)), keys)
        return json.dumps(kept, indent=2) + "\n" if kept else ""

    return clean


def yaml_file(keys: Keys) -> Clean:
    def clean(text: str, cleaner: Cleaner) -> str:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        yaml, written = YAML(typ="safe", pure=True), io.StringIO()
        # Bundler reads YAML line by line, so no value may be folded or written inline.
        yaml.default_flow_style, yaml.width, yaml.allow_duplicate_keys = False, 1 << 20, True
        # The order of conda's channels and of mirrors is their priority.
        yaml.representer.sort_base_mapping_type_on_output = False
        try:
            kept = cleaner.table(_as_table(yaml.load(text) or {}), keys)
        except YAMLError as error:
            raise ValueError(why_invalid(error)) from None
        if kept:
            yaml.dump(kept, written)
        return written.getvalue()

    return clean


def assignments(text: str) -> list[tuple[str, str]]:
    """The lines of the form `name = value`. Comments are left out."""
    return re.findall(r"(?m)^[ \t]*([^\s#;=][^=\n]*?)[ \t]*=[ \t]*(.*?)[ \t]*$", text)


def assignments_file(keys: Keys) -> Clean:
    return lambda text, cleaner: assignments_text(cleaner.table(dict(assignments(text)), keys))


def assignments_text(settings: Mapping[str, object]) -> str:
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def xml_root(text: str) -> Element:
    """A document with no comments, and with no namespace on its tags."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError(why_invalid(error)) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root.attrib.clear()
    return root


def xml_text(root: Element) -> str:
    from xml.etree import ElementTree

    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _as_table(document: object) -> Mapping[Any, Any]:
    if not isinstance(document, Mapping):
        raise ValueError
    return document
