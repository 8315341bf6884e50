"""Print, as JSON, the commands, options and Python names that this interpreter's sbx-policy offers.

It starts from the installed entry points and asks click and argparse, so it needs no private name of any release.
"""

import argparse
import inspect
import json
import sys
from contextlib import suppress
from importlib.metadata import distribution
from unittest import mock

import click

import sbx

ALIASES = ("list", "remove", "delete")


def parser_of(program, parser_class, method):
    """Start a program, and stop it at the moment that it calls its parser."""
    main = distribution("sbx-policy").entry_points[program].load()
    with (
        mock.patch.object(parser_class, method, autospec=True, side_effect=SystemExit) as call,
        mock.patch.object(sys, "argv", [program, "--help"]),
        suppress(SystemExit),
    ):
        main()
    return call.call_args.args[0]


def click_commands(command, words, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    options, arguments = {}, []
    for parameter in command.get_params(context):
        described = {"required": parameter.required, "choices": list(getattr(parameter.type, "choices", ()))}
        if isinstance(parameter, click.Argument):
            arguments.append({**described, "many": parameter.nargs == -1})
            continue
        described |= {"flag": parameter.is_flag, "many": parameter.multiple, "variable": parameter.envvar}
        options |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], described)
    yield words, {"options": options, "arguments": arguments}
    if isinstance(command, click.Group):
        for name in dict.fromkeys([*command.list_commands(context), *ALIASES]):
            if below := command.get_command(context, name):
                yield from click_commands(below, f"{words} {name}", context)


def argparse_commands(parser, words):
    options, arguments = {}, []
    for action in parser._actions:
        described = {"required": action.required, "choices": list(action.choices or ())}
        if isinstance(action, argparse._SubParsersAction):
            for name, below in action.choices.items():
                yield from argparse_commands(below, f"{words} {name}")
        elif action.option_strings:
            described |= {"flag": action.nargs == 0, "many": isinstance(action, argparse._AppendAction)}
            options |= dict.fromkeys(action.option_strings, described)
        else:
            arguments.append({**described, "many": action.nargs in ("*", "+")})
    yield words, {"options": options, "arguments": arguments}


def parameters(function):
    return [
        {"name": one.name, "kind": one.kind.name, "default": None if one.default is one.empty else repr(one.default)}
        for one in inspect.signature(function).parameters.values()
    ]


def describe():
    commands = [
        *click_commands(parser_of("sbx", click.Command, "main"), "sbx"),
        *argparse_commands(parser_of("safebox", argparse.ArgumentParser, "parse_known_args"), "safebox"),
    ]
    return {
        "commands": dict(commands),
        "names": [name for name in [*sbx.__all__, "__version__"] if hasattr(sbx, name)],
        "signatures": {name: parameters(getattr(sbx, name)) for name in sbx.__all__},
        "decision_attributes": [name for name in vars(sbx.Decision) if not name.startswith("_")],
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
