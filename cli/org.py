"""`sbx org`, and `sbx policy refresh`."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import click

from ..policy.model import Policy
from ..store.daemon import info as daemon_info
from ..store.org import bundle as org_bundle
from ..store.org import enrolment as org_enrolment
from .docker_flags import global_flags
from .options import example, json_option, seconds
from .output import note, print_fields, print_json, say


@global_flags
@click.command(epilog=example("sbx org keygen acme.key"))
@click.argument("keyfile")
def keygen(keyfile: str) -> None:
    """Write a private signing key, and print the public key that machines join with."""
    from ..store.org import keys as org_keys

    org_keys.generate(keyfile)
    say(org_keys.public_key(keyfile))


@global_flags
@click.command(epilog=example("sbx org publish policies/*.toml --name acme --key acme.key --out site/acme.bundle"))
@click.argument("policy_files", metavar="POLICY.toml...", nargs=-1, required=True)
@click.option("--name", required=True, metavar="ORG", help="The organisation's name.")
@click.option("--key", "key_file", required=True, metavar="KEYFILE", help="The private key that keygen wrote.")
@click.option("--out", required=True, metavar="FILE", help="Where to write the bundle.")
@click.option("--support-message", default="", metavar="TEXT", help="Shown with each refusal: whom to ask, and how.")
@click.option(
    "--max-age", metavar="TIME", callback=seconds, help="Machines refuse everything this long after publishing, as 14d."
)
@click.option(
    "--poll-interval",
    metavar="TIME",
    callback=seconds,
    default=f"{org_bundle.DEFAULT_POLL_SECONDS}s",
    show_default=True,
    help="How often daemons look for a new bundle.",
)
def publish(
    policy_files: Sequence[str],
    name: str,
    key_file: str,
    out: str,
    support_message: str,
    max_age: float | None,
    poll_interval: float,
) -> None:
    """Check policy files, and write them as one signed bundle for any static file host."""
    from ..authoring.trials import examples
    from ..store.org import publish as org_publish

    if any(given is not None and not 1 <= given <= org_bundle.MAX_DAYS * 86400 for given in (max_age, poll_interval)):
        raise click.UsageError(f"--max-age and --poll-interval must be from 1s to {org_bundle.MAX_DAYS}d")
    policies = org_publish.read_policies(policy_files)
    # A command rule that fails its own example would stop every command on every machine.
    for policy, stored in policies:
        examples.check(policy, stored.text)
    bundle = org_publish.publish(
        policies,
        name=name,
        key_file=key_file,
        out=out,
        support_message=support_message,
        max_age=math.ceil(max_age or 0),
        poll_interval=math.ceil(poll_interval),
    )
    say(f"Wrote {out}: {_about(bundle)}")
    say(f"Serve it, then on each machine: sbx org join URL --key {bundle.key}")
    if bundle.max_age:
        note(f"publish again before {_date(bundle.expires_at)}, or machines will refuse everything")
    if bundle.beyond_first_release:
        keys = ", ".join(org_publish.beyond_first_release(bundle.policies))
        note(f"0.1.0 cannot read this bundle, as it has {keys}; upgrade the machines before you serve it")
    _note_gaps([policy for policy, _ in policies])


def _note_gaps(policies: Sequence[Policy]) -> None:
    from ..apis import org_hosts
    from ..store.settings import Settings

    for policy in policies:
        settings = policy.api_hosts or policy.identities or policy.approval_endpoint
        if not (policy.network or policy.filesystem or policy.commands or policy.git or settings):
            note(f"{policy.file} holds no rules", "warning")
    for gap in org_hosts.gaps(policies, Settings()):
        note(f"{gap.sentence}; {gap.remedy}", "warning" if gap.serious else "note")
    if not any(rule.decision == "allow" for policy in policies for rule in policy.network):
        note("no rule allows a host, so enrolled machines will reach none")
    if not any(rule.decision == "allow" for policy in policies for rule in policy.filesystem):
        note("no rule allows a folder, so `sbx run` will mount no workspace on enrolled machines")


def _date(moment: float) -> str:
    return time.strftime("%H:%M:%S %d-%b-%Y", time.localtime(moment))


def _about(bundle: org_bundle.Bundle) -> str:
    count = len(bundle.policies)
    return f"{bundle.organization}, serial {bundle.serial}, {count} {'policy' if count == 1 else 'policies'}"


@global_flags
@click.command(epilog=example("sbx org join https://files.example.com/acme.bundle --key ed25519:3b6a…"))
@click.argument("url")
@click.option("--key", "keys", required=True, multiple=True, metavar="PUBLIC_KEY", help="Repeat it to change keys.")
@click.option("--machine", is_flag=True, help="As root: enrol every user of this machine, so that none can leave.")
def join(url: str, keys: Sequence[str], machine: bool) -> None:
    """Follow an organisation's policy, from a URL or a path. Nothing changes unless a good bundle is fetched."""
    from ..store.org import fetch as org_fetch
    from ..store.org import sync as org_sync

    parsed_keys, url = tuple(map(org_enrolment.parse_key, keys)), org_fetch.normalise_url(url)
    bundle = org_sync.join(org_enrolment.Enrolment(url, parsed_keys, machine=machine))
    say(f"Joined {_about(bundle)}")
    note("local and kit allow rules are now inactive; deny rules still apply")
    if machine and org_fetch.shown(url) != url:
        note(f"every user can read the URL's password or query in {org_enrolment.MACHINE_FILE}", "warning")


@global_flags
@click.command(epilog=example("sbx org leave"))
@click.option("--machine", is_flag=True, help="As root: end the enrolment of the whole machine.")
def leave(machine: bool) -> None:
    """Stop following the organisation's policy. Local allow rules become active again."""
    from ..store.org import sync as org_sync

    left = org_sync.leave(machine=machine)
    if left:
        say("Left the organisation")
    else:
        say("This machine is not enrolled as a whole" if machine else "This machine is not enrolled")
    if org_sync.status():
        note("this user's own enrolment stays; sbx org leave ends it")


@global_flags
@click.command(epilog=example("sbx org status --json"))
@json_option
def status(as_json: bool) -> None:
    """Show whose policy this machine follows, and how the last pull went."""
    from ..store.org import sync as org_sync

    state = org_sync.status()
    if as_json:
        print_json(state.as_json() if state else {"active": False})
    elif state is None:
        print_fields([("Governance", "Local policy only")])
    else:
        print_fields(
            [
                ("Governance", f"Managed by {state.organization}"),
                ("Sync", state.sync),
                ("Bundle", state.url),
                ("Serial", state.serial or ""),
                ("Expires", _date(state.expires_at) if state.expires_at else ""),
                ("Enrolled by", org_enrolment.MACHINE_FILE if state.machine else "this user"),
            ]
        )


@global_flags
@click.command(epilog=example("sbx policy refresh"))
def refresh() -> None:
    """Pull the organisation's policy now. If that fails, the last good policy stays."""
    if not pull():
        say("This machine is not enrolled, so there is nothing to pull")


def pull() -> bool:
    """Pull and report. False if this machine is not enrolled."""
    from ..store.daemon import control_client
    from ..store.org import sync as org_sync

    if org_enrolment.load() and daemon_info.read():
        # Only the daemon knows its upstream proxy and roots.
        with control_client.held_call({"op": "pull"}, timeout=org_sync.PULL_SECONDS):
            pass
        org_sync.wait_until_held()
    else:
        org_sync.pull()
    if state := org_sync.status():
        say(f"Pulled the policy of {state.organization}, serial {state.serial}")
        if state.state == "STALE":
            raise org_sync.stale(state.organization, "everything is refused")
    return state is not None
