"""`sbx create`, `ls` and `rm`, and `sbx policy audit`."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import Any

import click

from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX
from ..sandbox import registration, stopping
from ..sandbox.registration import CreateOptions
from ..store import ca, files, live_runs, sandboxes
from ..store.live_runs import Run
from ..store.org import state as org_state
from ..store.sandboxes import Sandbox
from .docker_flags import global_flags
from .options import F, complete_sandbox, example, json_option
from .output import note, print_json, print_table, report, say, short_time, timestamp


def _denied_hosts(_context: click.Context, _parameter: click.Parameter, texts: Sequence[str]) -> Sequence[str]:
    if not texts:
        return ()
    from ..authoring import advice, typed_lists

    typed_lists.refuse_host_files(texts, "--deny-network")
    hosts = typed_lists.hosts(texts, blocklist=True)
    if not hosts.patterns:
        raise click.BadParameter("it names no host")
    for text in filter(None, [*hosts.notes, advice.one_label_wildcards(hosts.patterns)]):
        note(text)
    return hosts.patterns


_CREATE_OPTIONS = (
    click.option("--workspace", "workspaces", multiple=True, metavar="PATH[:ro]", help="A folder for `sbx run`."),
    click.option("--source", "sources", multiple=True, metavar="CIDR", help="Clients at these addresses are it."),
    click.option("--profile", metavar="NAME", help="Also apply the policies of this profile."),
    click.option("--audit", is_flag=True, help="Let through, and log, what only the default deny would block."),
    click.option(
        "--deny-network",
        "denied_hosts",
        multiple=True,
        metavar="HOST",
        callback=_denied_hosts,
        help="Deny these hosts to this sandbox.",
    ),
    click.option("--kit", "kits", multiple=True, metavar="PATH", help="Take network rules from a Docker kit."),
    click.option("--kit-arg", "kit_arguments", multiple=True, metavar="NAME=VALUE", help="Set a kit's argument."),
    click.option(
        "--kit-secret", "kit_secrets", multiple=True, metavar="SERVICE=HOST", help="Let a kit send a secret there."
    ),
)


def create_options(command: F) -> F:
    """The options of `create`, which `run` has too. All but `workspaces` are the fields of `CreateOptions`."""
    for option in reversed(_CREATE_OPTIONS):
        command = option(command)
    return command


def register(name: str, workspaces: Sequence[str], options: CreateOptions) -> Sandbox:
    """Create a sandbox, with the warnings and questions that its options call for."""
    sandbox = registration.describe(name, workspaces, options)
    if options.audit:
        _warn_of_audit()
    if not options.mentions_kits:
        return registration.create(sandbox, options.denied_hosts)
    from .kit_options import create_with_kits

    return create_with_kits(sandbox, options)


def _warn_of_audit() -> None:
    if governance := org_state.load().governance:
        note(f"{governance.organization} manages this machine, so audit mode has no effect", "warning")
    else:
        note("in audit mode the sandbox reaches every public host that no rule denies", "warning")


@global_flags
@click.command(epilog=example("sbx create build --source 172.18.0.0/24"))
@click.argument("name")
@create_options
@click.option(
    "--trusts-ca", is_flag=True, help="It has the proxy's CA: decrypt its redirected TLS where that is needed."
)
def create(name: str, workspaces: Sequence[str], **options: Any) -> None:
    """Register a sandbox, so that it has rules and log rows of its own."""
    register(name, workspaces, CreateOptions(**options))
    say(f'Created sandbox {name}. Point a shell at it with: eval "$(sbx env {name})"')
    if options["trusts_ca"]:
        say(f"Add this certificate to the guest's trusted roots: {ca.certificate_path()}")


@global_flags
@click.command(epilog=example("sbx ls"))
@json_option
def ls(as_json: bool) -> None:
    """List the sandboxes, and say which have a live `sbx run`."""
    found, live = sandboxes.load_all(), live_runs.load_all()
    if not sandboxes.exists(DEFAULT_SANDBOX) and any(run.sandbox == DEFAULT_SANDBOX for run in live):
        found.append(sandboxes.get(DEFAULT_SANDBOX)._replace(created_at=live[0].started_at))
    listed = [(sandbox, [run for run in live if run.sandbox == sandbox.name]) for sandbox in found]
    if as_json:
        print_json({"sandboxes": [_entry(*one) for one in listed]})
    elif found:
        headers = ["SANDBOX", "STATUS", "MODE", "PROFILE", "KITS", "SOURCES", "WORKSPACES", "CREATED"]
        print_table(headers, (_cells(*one) for one in listed))
    else:
        say("There are no sandboxes. Make one with: sbx create NAME")


def _entry(sandbox: Sandbox, runs: Sequence[Run]) -> dict[str, object]:
    return {
        **{key: value for key, value in sandbox._asdict().items() if key != "token"},
        "created_at": timestamp(sandbox.created_at),
        "status": "running" if runs else "stopped",
        "runs": [
            {"pid": run.launcher.pid, "program": run.program, "started_at": timestamp(run.started_at)} for run in runs
        ],
    }


def _cells(sandbox: Sandbox, runs: Sequence[Run]) -> list[str]:
    lists = [",".join(values) or "-" for values in (sandbox.kits, sandbox.sources, sandbox.workspaces)]
    status = {0: "stopped", 1: "running"}.get(len(runs), f"running ({len(runs)})")
    mode = "audit" if sandbox.audit else "enforce"
    return [sandbox.name, status, mode, sandbox.profile or "-", *lists, short_time(sandbox.created_at)]


@global_flags
@click.command(epilog=example("sbx rm build"))
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_sandbox)
@click.option(
    "-f", "--force", is_flag=True, help="Stop one that is running, and say nothing of one that does not exist."
)
def rm(names: Sequence[str], force: bool) -> None:
    """Remove sandboxes with their rules, kits, approvals and secrets. Their log rows stay."""
    if DEFAULT_SANDBOX in names:
        raise SbxError(f'the sandbox "{DEFAULT_SANDBOX}" cannot be removed')
    for name in () if force else names:
        if not sandboxes.exists(name):
            raise sandboxes.unknown(name)
        if live_runs.of_sandbox(name):
            raise SbxError(f'the sandbox "{name}" is running', f"sbx stop {name}, or sbx rm -f {name}")
    # A list, so that `all` does not stop at the first failure.
    removed = [_remove(name) for name in names]
    if not all(removed):
        sys.exit(1)


def _remove(name: str) -> bool:
    """Remove one sandbox, and say whether nothing of it is left. A failure is reported, so that the others still go."""
    existed, failure = sandboxes.exists(name), None
    try:
        stopping.stop(live_runs.of_sandbox(name))
        registration.forget(name)
    except SbxError as error:
        failure = error
    except OSError as error:
        failure = SbxError(str(error))
    if existed and not sandboxes.exists(name):
        say(f"Removed sandbox {name}")
    if failure:
        report(SbxError(f"sandbox {name}: {failure}", failure.remedy))
    return failure is None


@global_flags
@click.command(epilog=example("sbx policy audit build on", "sbx policy audit build off"))
@click.argument("name", metavar="SANDBOX", shell_complete=complete_sandbox)
@click.argument("switch", type=click.Choice(["on", "off"], False))
def audit(name: str, switch: str) -> None:
    """Switch audit mode, in which what only the default deny would block is let through and logged.

    Deny rules, the limits on private and loopback addresses, and an organisation's policy still hold.
    """
    with files.locked(sandboxes.folder()):
        sandbox = sandboxes.get(name)
        sandboxes.save(sandbox._replace(audit=switch == "on", created_at=sandbox.created_at or time.time()))
    say(f"Audit mode is {switch} for sandbox {name}. To turn its log into rules: sbx policy suggest {name}")
    if switch == "on":
        _warn_of_audit()
