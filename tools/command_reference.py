"""Print docs/commands.md, from the help of the commands themselves."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

import click

from sbx.cli.main import sbx

INTRODUCTION = """\
# Command reference

`make docs` generates this page from the commands' own help. `safebox` is described in [the guard's page](guard.md).

Results go to stdout. Errors go to stderr as `error: …`, with a `try: …` line where there is a remedy, and exit 1; usage
errors exit 2. `list` stands for `ls`, and `remove` and `delete` for `rm`.
"""


def commands(context: click.Context) -> Iterator[click.Context]:
    """A context for every command below a group."""
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if command and not command.hidden:
            yield from commands(click.Context(command, context, name, **command.context_settings))


def escaped(text: str) -> str:
    """Help text as Markdown, in which a wildcard outside a code span would be emphasis."""
    parts = text.split("`")
    parts[::2] = [part.replace("*", r"\*").replace("<", "&lt;") for part in parts[::2]]
    return "`".join(parts)


def table(headers: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in (headers, ("---", "---"), *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def section(context: click.Context) -> Iterator[str]:
    command = context.command
    yield f"## {context.command_path}"
    yield f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```"
    yield escaped(inspect.cleandoc(command.help or "").replace("\b\n", ""))
    options = (option.get_help_record(context) for option in command.params if isinstance(option, click.Option))
    if rows := [(f"`{flags}`", escaped(meaning)) for flags, meaning in filter(None, options)]:
        yield table(("Option", "Meaning"), rows)
    examples = (command.epilog or "").partition("Example:\n")[2]
    yield "```sh\n" + "\n".join(line.strip() for line in examples.splitlines()) + "\n```"


def reference() -> str:
    found = list(commands(click.Context(sbx, info_name="sbx")))
    index = [
        (f"[{one.command_path}](#{one.command_path.replace(' ', '-')})", escaped(one.command.get_short_help_str(200)))
        for one in found
    ]
    blocks = [INTRODUCTION.rstrip(), table(("Command", "What it does"), index)]
    return "\n\n".join([*blocks, *(block for one in found for block in section(one))])


if __name__ == "__main__":
    print(reference())
