"""`sbx checkpoint`, `sbx diff` and `sbx undo`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager

import click

from ..policy.errors import SbxError
from ..policy.text import printable
from ..sandbox.workspaces import current_folder
from ..store import written_folders
from ..store.checkpoints import catalogue, changes, restoring, taking
from ..store.checkpoints.catalogue import Checkpoint
from ..store.checkpoints.changes import Change, Comparison
from ..store.checkpoints.plain_git import PlainGit
from .options import example, json_option
from .output import confirm, note, print_json, print_table, say, short_time, timestamp

_MAX_LISTED = 200
_UNDOING = {"added": "remove", "modified": "revert", "deleted": "restore"}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _checkpoints() -> list[Checkpoint]:
    return catalogue.of_folder(current_folder())


def _compared(checkpoint: Checkpoint) -> AbstractContextManager[Comparison]:
    git = PlainGit.find(taking.PATIENT_SECONDS, [checkpoint.folder, *written_folders.load()])
    return changes.compared(git, checkpoint, taking.Occasion(f"sbx undo {checkpoint.id}", checkpoint.workspace))


def _describe(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.id} ({short_time(checkpoint.time)}, before: {printable(checkpoint.command, 80)})"


def _warn_of_unread(comparison: Comparison) -> None:
    if comparison.unread:
        note(f"left as it is: {taking.describe_unread(comparison.unread)}", "warning")


@click.command(epilog=example("sbx checkpoint ls"))
@json_option
def ls(as_json: bool) -> None:
    """List the checkpoints of this folder's workspace, the newest first."""
    found = _checkpoints()[::-1]
    if as_json:
        fields = ("id", "kind", "command", "sandbox", "folder")
        print_json([{"time": timestamp(one.time), **{name: getattr(one, name) for name in fields}} for one in found])
    elif not found:
        say("No checkpoints")
    else:
        has_several = len({one.folder for one in found}) > 1
        rows = ((one.id, short_time(one.time), one.kind, *[one.folder] * has_several, one.command) for one in found)
        print_table(("ID", "TAKEN", "KIND", *["FOLDER"] * has_several, "BEFORE"), rows)


@click.command(epilog=example("sbx checkpoint rm", "sbx checkpoint rm 3fa9c21e"))
@click.argument("names", metavar="[CHECKPOINT]...", nargs=-1)
@click.option("-f", "--force", is_flag=True, help="Do not ask.")
def rm(names: Sequence[str], force: bool) -> None:
    """Remove these checkpoints, or all those of this folder's workspace. The workspace's files stay as they are."""
    known = _checkpoints()
    unwanted = list(dict.fromkeys(catalogue.choose(known, name) for name in names)) or known
    if not unwanted:
        say("No checkpoints")
        return
    count = "1 checkpoint" if len(unwanted) == 1 else f"{len(unwanted)} checkpoints"
    # Only a person at a terminal is asked, and only about removing them all.
    confirm(f"Remove {count}?", force or bool(names) or not sys.stdin.isatty())
    taking.remove(unwanted)
    say(f"Removed {count}")


@click.command(epilog=example("sbx diff --stat", "sbx diff 3fa9c21e"))
@click.argument("name", metavar="[CHECKPOINT]", required=False)
@click.option("--stat", is_flag=True, help="Show only which files changed, and by how much.")
def diff(name: str | None, stat: bool) -> None:
    """Show what has changed since a checkpoint: by default, the latest taken before a run or a discard."""
    checkpoint = catalogue.choose(_checkpoints(), name)
    with _compared(checkpoint) as comparison:
        patch = comparison.patch("--stat=120" if stat else "--patch")
    note(f"{'changes' if comparison.changes else 'no changes'} since checkpoint {_describe(checkpoint)}")
    _warn_of_unread(comparison)
    for line in patch.decode(errors="backslashreplace").split("\n")[:-1]:
        text = "\t".join(printable(part, sys.maxsize) for part in line.split("\t"))
        click.secho(text, fg=_COLOURS.get(line[:1]))
    for change in comparison.changes:
        if change.then == change.now:
            say(f"permissions changed: {change.name}")


class _WithPaths(click.Command):
    """A command whose words after `--` are its `paths`. Click would take the first of them for the checkpoint."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        left = super().parse_args(ctx, args[:end])
        ctx.params["paths"] = args[end + 1 :]
        # A list of paths that came out empty, as from `-- $FILES`, must not undo everything.
        if args[end:] == ["--"] or "" in args[end:]:
            raise click.UsageError("name the paths after `--`, or leave it out to undo every change", ctx)
        return left

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PATH...]"]


@click.command(cls=_WithPaths, epilog=example("sbx undo", "sbx undo 3fa9c21e -f -- src/app.py"))
@click.argument("name", metavar="[CHECKPOINT]", required=False)
@click.option("-f", "--force", is_flag=True, help="Do not ask.")
def undo(name: str | None, force: bool, paths: Sequence[str]) -> None:
    """Put the files back as a checkpoint has them: by default, the latest taken before a run or a discard.

    It shows what it will change, and takes a checkpoint first, so it can be undone in turn. Git's branches, commits and
    index stay as they are, and so do the files that git ignores.
    """
    checkpoint = catalogue.choose(_checkpoints(), name)
    with _compared(checkpoint) as comparison:
        shown = restoring.selected(comparison, paths)
    _warn_of_unread(comparison)
    if not shown:
        say(f"Nothing to undo since checkpoint {_describe(checkpoint)}")
        return
    say(f"Going back to checkpoint {_describe(checkpoint)} in {checkpoint.folder}:")
    _show(shown)
    # The store is not locked while a person thinks, as an agent's discards need it.
    confirm("Undo these changes?", force)
    with _compared(checkpoint) as comparison:
        chosen = restoring.selected(comparison, paths)
        if not force and not {one.name for one in chosen} <= {one.name for one in shown}:
            raise SbxError("more files have changed since that list was made", "run it again")
        before, failures = restoring.restore(comparison, chosen)
    for failed, reason in failures.items():
        note(f"{failed} could not be put back: {reason}", "error")
    count = len(chosen) - len(failures)
    say(f"Undid the changes to {count:,} {'file' if count == 1 else 'files'}. To take that back: sbx undo {before.id}")
    if failures:
        sys.exit(1)


def _show(found: Sequence[Change]) -> None:
    for change in found[:_MAX_LISTED]:
        say(f"  {_UNDOING[change.word]:<8}{change.name}")
    if len(found) > _MAX_LISTED:
        say(f"  and {len(found) - _MAX_LISTED:,} more, which `sbx diff --stat` lists")
