"""`sbx policy import`."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence

import click

from ...authoring import advice
from ...authoring.imports import formats, install
from ...authoring.imports.reading import Reading
from ...store import files
from ..options import example, sandbox_option
from ..output import note, say
from .add import scope_text, warn_after_adding

_MOST_SHOWN = 10


@click.command(
    "import",
    epilog=example(
        "sbx policy import blocked-hosts.txt --deny",
        "sbx policy import .github/workflows/ci.yml --allow --only build --sandbox ci",
    ),
)
@click.argument("file", metavar="FILE|-")
@click.option("--allow", is_flag=True, help="Allow the hosts.")
@click.option("--deny", is_flag=True, help="Deny the hosts.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(sorted(one.name for one in formats.FORMATS), case_sensitive=False),
    help="The list's format. By default its content decides.",
)
@click.option("--name", metavar="NAME", help="The list's name, by default the file's. An import replaces its namesake.")
@click.option("--only", multiple=True, metavar="NAME", help="Take only this ACL, service or job of the file.")
@sandbox_option
def import_list(
    file: str, allow: bool, deny: bool, kind: str | None, name: str | None, only: Sequence[str], sandbox: str | None
) -> None:
    """Import another tool's list of hosts, whole or not at all."""
    if allow == deny:
        raise click.UsageError("give either --allow or --deny")
    reading = Reading("stdin" if file == "-" else file, "allow" if allow else "deny", only)
    text = files.read_text("stdin", descriptor=sys.stdin.fileno()) if file == "-" else files.read_text(file)
    used = formats.read(text, reading, kind)
    saved = install.save(reading, "stdin" if file == "-" else os.path.abspath(file), name, sandbox)
    parts = f", from {advice.some(reading.parts)}" if reading.parts else ""
    say(f"Read {reading.file} as {used.name}: {_hosts(reading.entries)}{parts}")
    if repeats := reading.entries - len(reading.patterns):
        say(f"Left out: {repeats:,} that repeat others")
    if reading.for_other_side:
        other = reading.other_side
        say(f"Left out: {_hosts(reading.for_other_side)} to {other}; import with --{other} too")
    for left_out in _first(reading.left_out):
        say(f"Left out: {left_out}")
    for side in saved.replaced:
        say(f"Replaced the earlier list {saved.policy} ({side})")
    hosts = advice.some(saved.rule.resources)
    say(f"Saved as rule {saved.rule.id} (scope: {scope_text(sandbox)}): {reading.side} {hosts}")
    for remark in _first(reading.notes):
        note(remark)
    if allow and len(reading.parts) > 1 and not only:
        note("the file keeps these lists apart, and here they are one; --only and --sandbox part them", "warning")
    snapshot = warn_after_adding(reading.side, sandbox)
    for warning in advice.overruled_allows(
        snapshot, saved.rule._replace(resources=saved.rule.resources[:1000]), sandbox
    ):
        note(warning, "warning")


def _hosts(count: int) -> str:
    return "1 entry" if count == 1 else f"{count:,} entries"


def _first(remarks: Collection[str]) -> list[str]:
    more = len(remarks) - _MOST_SHOWN
    return [*list(remarks)[:_MOST_SHOWN], *([f"and {more:,} more"] if more > 0 else [])]
