"""JavaScript packages on the disk: their `package.json`, their workspaces, and how one of their scripts is run."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from ..argv import Argv, quote
from .runner import Runner, resolve, upwards


class Package:
    """A folder with a `package.json`. One that is not valid has no scripts, as no package manager would run any."""

    def __init__(self, runner: Runner, folder: str) -> None:
        self._runner, self.folder = runner, folder
        self._path = os.path.join(folder, "package.json")
        self._fields = _last_object(runner.read(self._path) or "")
        self.name = str(self._fields.get("name", ""))
        self.scripts = _strings(self._fields.get("scripts"))

    def run(self, name: str, arguments: Argv, variables: Mapping[str, str], *, with_hooks: bool) -> None:
        """Follow a script, between its `pre` and `post` scripts if `with_hooks`. Only it gets the arguments."""
        if name not in self.scripts:
            return
        settings = {f"npm_package_config_{key}": text for key, text in _strings(self._fields.get("config")).items()}
        for one in (f"pre{name}", name, f"post{name}") if with_hooks else (name,):
            if one in self.scripts:
                text = " ".join([self.scripts[one], *map(quote, arguments if one == name else ())])
                own = {"npm_lifecycle_event": one, "npm_package_name": self.name, "npm_execpath": "npm"}
                environment = {**variables, **settings, **own, "INIT_CWD": self._runner.folder}
                self._runner.run(text, f'the script "{one}" in {self._path}', self.folder, environment)

    def workspace_patterns(self) -> list[str]:
        listed = self._fields.get("workspaces")
        listed = listed.get("packages") if isinstance(listed, dict) else listed
        patterns = [one for one in listed if isinstance(one, str)] if isinstance(listed, list) else []
        settings = self._runner.read(os.path.join(self.folder, "pnpm-workspace.yaml")) or ""
        for block in re.findall(r"(?m)^packages:(.*(?:\n(?:[ \t#-].*)?)*)", settings):
            items = re.findall(r"""[^\s'",\[\]]+""", re.sub(r"#.*", "", block))
            patterns += [item for item in items if item != "-"]
        return patterns

    def workspaces(self) -> list[Package]:
        folders: dict[str, None] = {}
        for pattern in self.workspace_patterns():
            # `**` is followed three folders deep.
            for stars in ("*", "*/*", "*/*/*") if "**" in pattern else ("",):
                wanted = resolve(self.folder, f"{pattern.removeprefix('!').replace('**', stars)}/package.json")
                for folder in map(os.path.dirname, filter(self._runner.exists, self._runner.call.disk.matches(wanted))):
                    if pattern.startswith("!"):
                        folders.pop(folder, None)
                    elif "node_modules" not in folder.removeprefix(self.folder):
                        folders[folder] = None
        return [Package(self._runner, folder) for folder in folders]


def nearest_package(runner: Runner, folder: str) -> Package:
    found = (one for one in upwards(folder) if runner.exists(os.path.join(one, "package.json")))
    return Package(runner, next(found, folder))


def workspace_root(runner: Runner, folder: str) -> Package:
    packages = (Package(runner, one) for one in upwards(folder))
    return next((one for one in packages if one.workspace_patterns()), None) or nearest_package(runner, folder)


def select(packages: list[Package], selectors: list[str], folder: str) -> list[Package]:
    """The packages that some filters choose, by name or by a path from `folder`. A leading `!` leaves one out.

    Those that a filter adds by their dependencies or by git's history are not worked out.
    """

    def fits(package: Package, selector: str) -> bool:
        selector = re.sub(r"^\.\.\.\^?|\^?\.\.\.$", "", selector).strip("{}")
        path = resolve(folder, selector)
        is_named = any(fnmatchcase(name, selector) for name in (package.name, package.name.rpartition("/")[2]))
        return is_named or fnmatchcase(package.folder, path) or package.folder.startswith(f"{path}/")

    wanted = [one for one in selectors if not one.startswith("!")]
    unwanted = [one[1:] for one in selectors if one.startswith("!")]
    chosen = [package for package in packages if not wanted or any(fits(package, one) for one in wanted)]
    return [package for package in chosen if not any(fits(package, one) for one in unwanted)]


def _strings(table: object) -> dict[str, str]:
    return {key: text for key, text in table.items() if isinstance(text, str)} if isinstance(table, dict) else {}


def _last_object(text: str) -> dict[str, Any]:
    """The last JSON object in a text. A file that the command may have rewritten holds its old content first."""
    found: object = None
    # Bun accepts comments and trailing commas. Strings are matched too, so that they are kept whole.
    for extra in (r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)", r",(?=\s*[}\]])"):
        text = re.sub(rf'("(?:[^"\\]|\\.)*+"?)|{extra}', r"\1", text)
    with suppress(ValueError):
        while text := text.lstrip():
            found, end = json.JSONDecoder().raw_decode(text)
            text = text[end:]
    return found if isinstance(found, dict) else {}
