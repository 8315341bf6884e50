"""Which scripts a call of npm, pnpm, yarn, bun or the like would run. `config/shell/package_managers.toml` has each."""

from __future__ import annotations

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

    def _listed(self, key: str) -> list[str]:
        return str(self._manager.get(key, "")).split()

    def _given(self, key: str) -> list[str]:
        """The values of the options that are listed under `key`. A switch that is on gives "true"."""
        return [value for name in self._listed(key) for value in self._options.get(name, ()) if value != "false"]

    def _take_options(self) -> None:
        counts = {name: 1 for key in ("values", "folder", "filter") for name in self._listed(key)}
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
            command = self._next_word() if command == "foreach" else command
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
        elif command in self._listed("scripts") or (
            "commands" in self._manager and command not in self._listed("commands")
        ):
            name = command
        else:
            return
        arguments = self._arguments()
        self._run([name], arguments, with_hooks=not self._given("no_scripts"))

    def _run(self, names: list[str], arguments: Argv, *, with_hooks: bool) -> None:
        if {"-h", "--help", "--version", "-v"} & {*self._options}:
            return
        # npm hands its options to a script, as in `npm run deploy --stage=prod`.
        long_options = (name for name in self._options if name.startswith("--"))
        variables = {f"npm_config_{name[2:].replace('-', '_')}": self._options[name][-1] for name in long_options}
        for package in self._packages():
            for name in names:
                is_missing_restart = name == "restart" and name not in package.scripts
                for script in ("stop", "start") if is_missing_restart else (name,):
                    package.run(script, arguments, variables, with_hooks=with_hooks)

    def _packages(self) -> list[Package]:
        runner = self._runner
        folder = resolve(runner.folder, "".join(self._given("folder")[-1:]))
        selectors = [*self._selectors, *self._given("filter")]
        if not (selectors or self._is_everywhere or self._given("all") or self._given("root")):
            return [nearest_package(runner, folder)]
        root = workspace_root(runner, folder)
        members = root.workspaces() if selectors or self._is_everywhere or self._given("all") else []
        return [*([root] if self._given("root") else []), *select(members, selectors, folder)]
