"""Which scripts a call of npm, pnpm, yarn, bun or the like would run. `config/shell/package_managers.toml` has each."""

from __future__ import annotations

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from ....store.policies.packs import shipped_table
from ..argv import Argv, after_dashes
from .packages import Package, nearest_package, select, workspace_root
from .runner import Runner, next_options, resolve


def follow(runner: Runner) -> None:
    _Invocation(runner).follow()


class _Invocation:
    """One call of a package manager, whose words are read from left to right."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._manager: dict[str, Any] = shipped_table("shell/package_managers").values[runner.call.program]
        self._words = list(runner.call.argv[1:])
        self._options: dict[str, list[str]] = {}
        if runner.variable("npm_config_ignore_scripts") == "true":
            self._options["--ignore-scripts"] = ["true"]
        self._is_everywhere = bool(self._manager.get("everywhere"))
        self._selectors: list[str] = []
        self._includes_root = False

    def _listed(self, key: str) -> list[str]:
        return str(self._manager.get(key, "")).split()

    def _given(self, key: str) -> list[str]:
        """The values of the options that are listed under `key`. A switch that is on gives "true"."""
        return [value for name in self._listed(key) for value in self._options.get(name, ()) if value != "false"]

    def _take_options(self) -> None:
        counts = {name: 1 for key in ("values", "folder", "filter", "exclude") for name in self._listed(key)}
        counts |= dict.fromkeys(self._listed("all"), 0)
        while self._words and self._words[0].startswith("-") and self._words[0] not in ("-", "--"):
            for name, values in next_options(self._words, counts):
                self._options.setdefault(name, []).extend(values or ["true"])

    def _next_word(self) -> str:
        self._take_options()
        self._words = list(after_dashes(tuple(self._words)))
        return self._words.pop(0) if self._words else ""

    def _arguments(self) -> Argv:
        """The words that a script is given."""
        if not self._manager.get("keeps_options"):
            return tuple(self._words) if self._manager.get("passes_dashes") else after_dashes(tuple(self._words))
        operands = []
        self._take_options()
        while self._words and self._words[0] != "--":
            operands.append(self._words.pop(0))
            self._take_options()
        return (*operands, *self._words[1:])

    def follow(self) -> None:
        command = self._next_word()
        if self._manager.get("workspace_commands") and command == "workspace":
            self._selectors, command = [self._next_word()], self._next_word()
        elif self._manager.get("workspace_commands") and command == "workspaces":
            self._is_everywhere, command = True, self._next_word()
            self._includes_root = command == "foreach"
            command = self._next_word() if self._includes_root else command
        elif command in self._listed("all_commands"):
            self._is_everywhere, command = True, self._next_word()
        command = self._manager.get("aliases", {}).get(command, command)
        lifecycle = self._manager.get("lifecycle", {}).get(command)
        if lifecycle is not None:
            operands = list(iter(self._next_word, ""))
            # With a package to add, the project's own scripts are not run.
            if not (command == "install" and operands) and not self._given("no_scripts"):
                self._run(lifecycle.split(), (), with_hooks=False)
            return
        if command == "run":
            name = self._next_word()
        elif self._names_a_script(command):
            name = command
        else:
            return
        names = [name]
        if self._manager.get("several") is True or self._given("several"):
            self._take_options()
            while self._words and self._words[0] != "--":
                names.append(self._words.pop(0))
                self._take_options()
        arguments = self._arguments()
        self._run(names, arguments, with_hooks=not self._given("no_scripts"))

    def _names_a_script(self, command: str) -> bool:
        if command in self._listed("scripts") or (self._manager.get("filters_scripts") and self._given("filter")):
            return True
        return "commands" in self._manager and command not in self._listed("commands")

    def _run(self, names: list[str], arguments: Argv, *, with_hooks: bool) -> None:
        if {"-h", "--help", "--version", "-v", *self._listed("dry_run")} & {*self._options}:
            return
        # npm hands its options to a script, as in `npm run deploy --stage=prod`.
        long_options = (name for name in self._options if name.startswith("--"))
        variables = {f"npm_config_{name[2:].replace('-', '_')}": self._options[name][-1] for name in long_options}
        for package in self._packages():
            for name in names:
                for owner in self._owners(package, name):
                    for script in self._scripts(owner, name):
                        owner.run(script, arguments, variables, with_hooks=with_hooks)

    def _owners(self, package: Package, name: str) -> list[Package]:
        """The packages in which to look for a script. Yarn finds one with a colon in its name from any workspace."""
        if not self._manager.get("shares_scripts") or ":" not in name or name in package.scripts:
            return [package]
        root = workspace_root(self._runner, package.folder)
        owners = [one for one in (root, *root.workspaces()) if name in one.scripts]
        return owners if len(owners) == 1 else []

    def _scripts(self, package: Package, name: str) -> list[str]:
        """The scripts of a package that a name or a pattern stands for."""
        if name in package.scripts:
            return [name]
        if self._manager.get("regex") and re.fullmatch("/.+/", name):
            return _matching(name[1:-1], list(package.scripts))
        if self._given("several"):
            return [script for script in package.scripts if fnmatchcase(script, name)]
        if self._manager.get("qualifies") and "#" in name:
            return [name.partition("#")[2]] if name.partition("#")[0] == package.name else []
        return ["stop", "start"] if name == "restart" else []

    def _packages(self) -> list[Package]:
        runner = self._runner
        folder = resolve(runner.folder, "".join(self._given("folder")[-1:]))
        selectors = [*self._selectors, *self._given("filter")]
        if not (selectors or self._is_everywhere or self._given("all") or self._given("root")):
            return [nearest_package(runner, folder)]
        root = workspace_root(runner, folder)
        members = root.workspaces() if selectors or self._is_everywhere or self._given("all") else []
        is_named = any(not one.startswith("!") for one in selectors) and self._manager.get("selects_root")
        if self._manager.get("starts_here") and not selectors:
            here = nearest_package(runner, folder).folder
            members = [one for one in members if one.folder == here] or members
        members += [root] if is_named or self._includes_root else []
        selectors += [f"!{one}" for one in self._given("exclude")]
        return [*([root] if self._given("root") else []), *select(members, selectors, folder)]


def _matching(pattern: str, names: list[str]) -> list[str]:
    """The names in which a regular expression is found. One that could take long is not tried."""
    if len(pattern) <= 80 and len(re.findall("[*+?{]", pattern)) <= 3 and not re.search(r"\)[*+{]", pattern):
        with suppress(re.error):
            return [name for name in names if re.search(pattern, name[:60])]
    return []
