"""The commands of `safebox` that people type."""

from __future__ import annotations

import argparse
import io
import json
import os
import shlex
import sys
from typing import NoReturn

from ..policy.errors import SbxError
from ..policy.text import printable
from . import admission
from .diagnostics import turn_on_verbose
from .integrations import shims
from .integrations.agents import agents_with_hooks, load_agent
from .integrations.locations import SHIM_FOLDER, is_shim
from .redact import join, redact, summary
from .rules.judge import Report
from .shell.values import shown


class _Parser(argparse.ArgumentParser):
    """An argument parser whose errors are short, and quote no secret from the command line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(redact(message))}\n  try: {self.prog} --help\n")


def _parser() -> _Parser:
    hooked = [agent.name for agent in agents_with_hooks()]
    parser = _Parser(prog="safebox", description="Stop destructive commands before a coding agent runs them.")
    commands = parser.add_subparsers(dest="action", required=True, metavar="COMMAND")
    check = commands.add_parser("check", help="say what would be decided; run and log nothing")
    run = commands.add_parser("run", help="judge a command, log the decision, and run it if it is allowed")
    for one in (check, run):
        one.add_argument("command", metavar='"CMD"', help="shell text, as one argument")
        one.add_argument("--policy", metavar="FILE", help="use these rules in place of the shipped packs")
    check.add_argument("--json", action="store_true", help="print JSON")
    check.add_argument("--explain", action="store_true", help="list each command found, its wrappers and its rule")
    setup = commands.add_parser("setup", help="write shims, or add the hook to an agent's settings")
    setup.add_argument("--proxy-dir", metavar="DIR", help=f"where shims go (default {SHIM_FOLDER})")
    setup.add_argument(
        "--tool",
        action="append",
        default=[],
        metavar="NAME",
        help="shim this too; `all` for every guarded tool on PATH",
    )
    setup.add_argument(
        "--agent",
        action="append",
        default=[],
        choices=hooked,
        type=str.lower,
        help="add the hook for this agent",
    )
    setup.add_argument("--remove", action="store_true", help="take the shims or the hook away again")
    hook = commands.add_parser("hook", help="answer an agent's pre-tool hook, on standard input and output")
    hook.add_argument("agent", choices=hooked, type=str.lower)
    for one in (parser, check, run, setup, hook):
        # With a default, the subcommand's parser would undo a --verbose that came before it.
        one.add_argument(
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="say on stderr which rules were read and how each command was decided",
        )
    return parser


def run_command_line(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options, extra = parser.parse_known_args(arguments)
    if extra and options.action in ("check", "run") and not extra[0].startswith("-"):
        parser.exit(2, f'error: the command must be one argument\n  try: safebox {options.action} "terraform plan"\n')
    if extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    if "verbose" in options:
        turn_on_verbose()
    try:
        if options.action == "setup":
            return _setup(options)
        if options.action == "hook":
            from .integrations.hooks import run_hook

            return run_hook(load_agent(options.agent))
        own = None if options.policy is None else admission.load_policy_file(options.policy)
        if own and not own.commands:
            print(printable(f"warning: {options.policy} has no [[rules]], so it blocks nothing"), file=sys.stderr)
        if options.action == "run":
            from .integrations.execute import run_text

            return run_text(options.command, own)
        return _show(admission.check(options.command, own=own), options)
    except (SbxError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        if remedy := getattr(error, "remedy", ""):
            print(f"  try: {printable(remedy)}", file=sys.stderr)
        return 1


def _show(report: Report, options: argparse.Namespace) -> int:
    decision = report.decision
    steps = report.steps if options.explain or options.json else []
    found = dict.fromkeys(
        (summary(join(step.argv)), tuple(summary(shown(one)) for one in step.via), step.decision)
        for step in steps
        if step.argv
    )
    if options.json:
        commands = [
            {"command": text, "via": via, "verdict": one.verdict, "rule_id": one.rule_id} for text, via, one in found
        ]
        about = {"allowed": decision.allowed, "detail": redact(report.deciding.note), "support": report.support}
        print(json.dumps({**decision._asdict(), **about, "commands": commands}, indent=2))
    else:
        print(admission.headline(decision), flush=True)
        for line in admission.explanation(report):
            print(line, file=sys.stdout if options.explain else sys.stderr)
        for text, via, one in found:
            verdict = "block" if one.verdict == "deny" else one.verdict
            through = f"  (through {' > '.join(via)})" if via else ""
            rule = printable(f"  [{one.rule_id}]") if one.rule_id else ""
            print(f"{verdict:<6}{text}{through}{rule}")
    return 0 if decision.allowed else 1


def _setup(options: argparse.Namespace) -> int:
    for name in options.agent:
        _set_up_hook(name, remove=options.remove)
    if options.agent and not options.tool and not options.proxy_dir:
        return 0
    return _set_up_shims(options)


def _set_up_hook(name: str, *, remove: bool) -> None:
    from .integrations.agent_settings import set_hook, settings_path
    from .integrations.hook_status import problems_on_host

    agent = load_agent(name)
    if set_hook(agent, present=not remove):
        done = "Removed the hook from" if remove else "Added the hook to"
    else:
        done = "Nothing to change in"
    print(printable(f"{done} {settings_path(agent)}"))
    for problem in () if remove else problems_on_host(agent):
        print(f"warning: {printable(str(problem))}\n  try: {printable(problem.remedy)}", file=sys.stderr)


def _set_up_shims(options: argparse.Namespace) -> int:
    folder = os.path.abspath(os.path.expanduser(options.proxy_dir or SHIM_FOLDER))
    tools = [tool.strip() for names in options.tool for tool in names.split(",")]
    if options.remove:
        removed = shims.remove_shims(folder, [] if "all" in tools else tools)
        print("\n".join(printable(f"Removed {path}") for path in removed) or printable(f"No shims in {folder}"))
        return 0
    if os.pathsep in folder or not folder.isprintable():
        raise SbxError(f"{folder} cannot be put on PATH", "choose a folder with a plainer name")
    if "all" in tools:
        tools = [tool for tool in tools if tool != "all"] + list(filter(shims.on_path, shims.guarded_programs()))
    for path in shims.write_shims(folder, dict.fromkeys([*shims.DEFAULT_TOOLS, *tools])):
        print(f"Wrote {path}")
    for tool in tools:
        if all(map(is_shim, shims.on_path(tool))):
            print(f"warning: {tool} is not on PATH, so its shim has nothing to start yet", file=sys.stderr)
    print(f'Put the shims first on the agent\'s PATH:\nexport PATH={shlex.quote(folder)}:"$PATH"')
    return 0
