"""Reading the user's kubeconfig files as kubectl merges them. No error quotes a file's content."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...policy.errors import SbxError
from ...policy.text import printable
from ...store import files, paths
from ...store.toml_reader import FileError, suggestion
from ...system.file_paths import is_within

MAX_BYTES = 4 << 20
_SERVER = re.compile(r"""\bserver["']?\s*:\s*["']?([^\s"',}]+)""")


class Entry(NamedTuple):
    """The settings of one cluster, user or context, with the file that they are in."""

    settings: dict[str, Any]
    file: str

    def text(self, key: str) -> str:
        value = self.settings.get(key)
        if isinstance(value, dict | list):
            raise FileError(self.file, 0, f'"{key}" must be a single value')
        return "" if value is None else str(value).strip()

    def texts(self, key: str) -> list[str]:
        values = self.settings.get(key) or []
        if not isinstance(values, list) or any(isinstance(value, dict | list) for value in values):
            raise FileError(self.file, 0, f'"{key}" must be a list of single values')
        return [str(value) for value in values]

    def entry(self, key: str) -> Entry:
        return Entry(_mapping(self.settings.get(key), key, self.file), self.file)

    def path(self, key: str) -> str:
        """A file's name is relative to the kubeconfig that it stands in."""
        return os.path.normpath(os.path.join(os.path.dirname(self.file), name)) if (name := self.text(key)) else ""

    def data(self, key: str) -> str:
        """The text of `KEY-data`, which is in base64."""
        try:
            return base64.b64decode("".join(self.text(f"{key}-data").split()), validate=True).decode("utf-8-sig")
        except ValueError:
            remedy = "use the kubeconfig itself, or the output of `kubectl config view --raw`"
            raise FileError(self.file, 0, f'"{key}-data" is not PEM in base64', remedy) from None


class Context(NamedTuple):
    """A context, with the cluster and the user that it names."""

    name: str
    namespace: str
    cluster: Entry
    user: Entry


class Kubeconfig:
    """One or more kubeconfig files. The first to define a name, or the current context, wins."""

    def __init__(self, file_names: Sequence[str]) -> None:
        self.current = ""
        self._entries: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
        for file in map(os.path.abspath, file_names):
            top = Entry(_load(file), file)
            self.current = self.current or top.text("current-context")
            for kind, named in self._entries.items():
                listed = top.settings.get(f"{kind}s") or []
                if not isinstance(listed, list):
                    raise FileError(file, 0, f'"{kind}s" must be a list')
                for item in (Entry(_mapping(item, f"{kind}s", file), file) for item in listed):
                    named.setdefault(item.text("name"), item.entry(kind))

    @property
    def names(self) -> list[str]:
        return list(self._entries["context"])

    def context(self, name: str) -> Context:
        if (entry := self._entries["context"].get(name)) is None:
            remedy = suggestion(name, self.names) if self.names else "name the right file with --kubeconfig"
            raise SbxError(f'the kubeconfig has no context "{printable(name, 200)}"', remedy)
        cluster, user = (self._entries[kind].get(entry.text(kind)) for kind in ("cluster", "user"))
        if cluster is None:
            raise FileError(entry.file, 0, f'the context "{name}" names a cluster that is not defined')
        return Context(name, entry.text("namespace"), cluster, user or Entry({}, entry.file))


def usual_files() -> list[str]:
    """The files that kubectl would read, and that exist. The one that `sbx env` wrote is not the user's own."""
    named = [name for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    own = [name for name in named if not is_within(os.path.abspath(name), paths.state_path("env"))]
    return [name for name in own or [os.path.expanduser("~/.kube/config")] if os.path.isfile(name)]


def servers_in(file: str) -> list[str]:
    """The URL of each cluster, found without parsing the file, which would slow the start of every `sbx run`."""
    return _SERVER.findall(_text(file))


def _text(file: str) -> str:
    if files.size(file) > MAX_BYTES:
        raise FileError(file, 0, f"larger than the limit of {MAX_BYTES >> 20} MiB")
    return files.read_text(file)


def _load(file: str) -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    reader = YAML(typ="safe", pure=True)
    try:
        return _mapping(reader.load(_text(file)), "the kubeconfig", file)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        remedy = "see what kubectl says of it: kubectl config view"
        raise FileError(file, mark.line + 1 if mark else 0, "not valid YAML", remedy) from None


def _mapping(value: object, name: str, file: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise FileError(file, 0, f"{name} must hold keys with their values")
    return value or {}
