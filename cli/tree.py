"""The tree of commands. A command's module is imported only when that command is wanted."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from .attributing import attributing
from .docker_flags import global_flags
from .options import example

# A command's words, and the `module:name` in this package that defines it.
COMMANDS = {
    "completion": "completion:completion",
    "create": "sandbox:create",
    "dashboard": "dashboard:dashboard",
    "diff": "checkpoint:diff",
    "doctor": "doctor:doctor",
    "env": "env:env",
    "exec": "exec:exec_",
    "ls": "sandbox:ls",
    "ports": "ports:ports",
    "rm": "sandbox:rm",
    "run": "run:run",
    "stop": "stop:stop",
    "undo": "checkpoint:undo",
    "checkpoint ls": "checkpoint:ls",
    "checkpoint rm": "checkpoint:rm",
    "daemon install": "daemon_install:install",
    "daemon script": "daemon:script",
    "daemon start": "daemon:start",
    "daemon status": "daemon:status",
    "daemon stop": "daemon:stop",
    "org join": "org:join",
    "org keygen": "org:keygen",
    "org leave": "org:leave",
    "org publish": "org:publish",
    "org status": "org:status",
    "policy allow command": "policy.command_rules:allow",
    "policy allow filesystem": "policy.add:allow_filesystem",
    "policy allow network": "policy.add:allow_network",
    "policy approval inspect": "policy.approval:inspect",
    "policy approval ls": "policy.approval:ls",
    "policy approval respond": "policy.approval:respond",
    "policy approval rm": "policy.approval:rm",
    "policy ask command": "policy.command_rules:ask",
    "policy ask writes": "policy.command_rules:ask_writes",
    "policy audit": "sandbox:audit",
    "policy check command": "policy.command_rules:check",
    "policy check filesystem": "policy.check:filesystem",
    "policy check http": "policy.check:http",
    "policy check network": "policy.check:network",
    "policy check sql": "policy.check_sql:sql",
    "policy confine git": "policy.confine:git",
    "policy deny command": "policy.command_rules:deny",
    "policy deny filesystem": "policy.add:deny_filesystem",
    "policy deny network": "policy.add:deny_network",
    "policy deny writes": "policy.command_rules:deny_writes",
    "policy export": "policy.suggest_export:export",
    "policy import": "policy.import_list:import_list",
    "policy init": "policy.init:init",
    "policy inspect": "policy.ls:inspect",
    "policy log": "policy.log:log",
    "policy ls": "policy.ls:ls",
    "policy profile ls": "policy.suggest_export:profile_ls",
    "policy refresh": "org:refresh",
    "policy reset": "policy.init:reset",
    "policy rm command": "policy.command_rules:remove",
    "policy rm filesystem": "policy.rm:filesystem",
    "policy rm git": "policy.confine:remove",
    "policy rm network": "policy.rm:network",
    "policy rm writes": "policy.command_rules:remove_writes",
    "policy suggest": "policy.suggest_export:suggest",
    "policy test": "policy.try_files:test",
    "secret ls": "secret:ls",
    "secret rm": "secret:rm",
    "secret set": "secret:set_",
    "secret set-custom": "secret:set_custom",
    "settings ls": "settings:ls",
    "settings set": "settings:set_",
    "settings unset": "settings:unset",
    "transparent apply": "transparent:apply",
    "transparent remove": "transparent:remove",
    "transparent rules": "transparent:rules",
}

# A group's words, its help and its example.
GROUPS = {
    "checkpoint": ("See and remove the checkpoints of this folder's workspace.", "sbx checkpoint ls"),
    "daemon": ("Start, stop and look at the proxy.", "sbx daemon start -d --policy balanced"),
    "org": ("Publish one signed policy, and have machines follow it.", "sbx org status"),
    "policy": ("Edit the rules, try them, and read the log.", "sbx policy log"),
    "policy allow": ("Add an allow rule.", "sbx policy allow network api.example.com"),
    "policy approval": ("See and answer the requests that wait for a person.", "sbx policy approval ls"),
    "policy ask": ("Add a rule that needs a person's approval.", 'sbx policy ask command "terraform apply"'),
    "policy check": ("Say what would be decided. Exits 0 if allowed, else 1.", "sbx policy check network example.com"),
    "policy confine": ("Refuse all writes but the named ones.", "sbx policy confine git github.com/acme/app"),
    "policy deny": ("Add a deny rule, which beats every allow.", "sbx policy deny network ads.example.net"),
    "policy profile": ("See the named policies that a sandbox can pick.", "sbx policy profile ls"),
    "policy rm": ("Remove a local rule.", "sbx policy rm network --resource api.example.com"),
    "secret": ("Keep keys outside the sandbox; the proxy adds them to requests.", "sbx secret set anthropic"),
    "settings": ("Show and change the switches that are not rules.", "sbx settings ls"),
    "transparent": ("Redirect a sandbox's traffic with iptables.", "sbx transparent rules --uid 1500 --to 3129"),
}

_ALIASES = {"list": "ls", "remove": "rm", "delete": "rm"}


class Branch(click.Group):
    """A group of commands, which finds its members in `COMMANDS` and `GROUPS` by the `words` that lead to it."""

    def __init__(self, *arguments: Any, words: str = "", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._prefix = f"{words} " if words else ""
        global_flags(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        below = (words.removeprefix(self._prefix) for words in COMMANDS if words.startswith(self._prefix))
        return sorted({words.split()[0] for words in below})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name if self._prefix + cmd_name in COMMANDS else _ALIASES.get(cmd_name, cmd_name)
        words = self._prefix + name
        if words in GROUPS:
            summary, sample = GROUPS[words]
            return Branch(name, words=words, help=summary, epilog=example(sample))
        if words not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[words].partition(":")
        command: click.Command = getattr(import_module(f".{module}", __package__), attribute)
        return global_flags(attributing(command, words))
