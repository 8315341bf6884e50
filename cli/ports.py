"""`sbx ports`, and the `--publish` option that `sbx run` shares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from ..policy.errors import SbxError
from ..sandbox import ports as publishing
from ..sandbox.ports import Opened, Spec
from ..store.live_runs import Run
from .docker_flags import global_flags
from .live_runs import choose, matching, run_option
from .options import complete_sandbox, example, json_option
from .output import note, print_json, print_table, say


def _specs(_context: click.Context, _parameter: click.Parameter, texts: Sequence[str]) -> list[Spec]:
    return list(map(Spec.parse, texts))


publish_option = click.option(
    "-p",
    "--publish",
    multiple=True,
    metavar="[[ADDRESS:]HOST_PORT:]PORT",
    callback=_specs,
    help="Let the host reach this port inside: on loopback and by the same number, unless others are given.",
)


@contextmanager
def opening(specs: Sequence[Spec]) -> Iterator[list[Opened]]:
    """Take these ports on the host, and say where each is."""
    with publishing.opening(specs) as opened:
        for mapping in (one.mapping for one in opened):
            note(f"{publishing.host_side(mapping)} leads to port {mapping.sandbox_port} of the sandbox")
            if warning := publishing.exposure(mapping):
                note(warning, "warning")
        yield opened


@global_flags
@click.command(epilog=example("sbx ports shop --publish 8080:3000", "sbx ports shop --unpublish 8080:3000"))
@click.argument("name", shell_complete=complete_sandbox)
@publish_option
@click.option(
    "--unpublish", multiple=True, metavar="SPEC", callback=_specs, help="Close a port, and cut its connections."
)
@run_option
@json_option
def ports(name: str, publish: Sequence[Spec], unpublish: Sequence[Spec], pid: int | None, as_json: bool) -> None:
    """List, publish or unpublish the ports of a running sandbox. They last until the run ends."""
    _unpublish(name, matching(name, pid), unpublish)
    if publish:
        run = choose(name, pid)
        present = publishing.published(run.folder)
        with opening([spec for spec in publish if not publishing.is_published(spec, present)]) as opened:
            publishing.publish(run.folder, opened)
    runs = matching(name, pid)
    listed = [(mapping, run.launcher.pid) for run in runs for mapping in publishing.published(run.folder)]
    if as_json:
        print_json({"ports": [{**mapping._asdict(), "protocol": "tcp", "run": run} for mapping, run in listed]})
    elif listed:
        headers = ["HOST IP", "HOST PORT", "SANDBOX PORT", "PROTOCOL", "RUN"]
        print_table(headers, ([*mapping, "tcp", run] for mapping, run in listed))
    elif runs:
        say(f"No port is published. Publish one with: sbx ports {name} --publish PORT")
    else:
        say(f"Sandbox {name} is not running, so no port is published.")


def _unpublish(name: str, runs: Sequence[Run], specs: Sequence[Spec]) -> None:
    present = {run: publishing.published(run.folder) for run in runs}
    for spec in specs:
        if not any(spec.covers(mapping) for mappings in present.values() for mapping in mappings):
            raise SbxError(f'port {spec.port} of the sandbox "{name}" is not published there', f"sbx ports {name}")
    for run, mappings in present.items():
        if covered := [mapping for mapping in mappings if any(spec.covers(mapping) for spec in specs)]:
            publishing.unpublish(run.folder, covered)
