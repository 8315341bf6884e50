"""`sbx policy approval`."""

from __future__ import annotations

import click

from ...policy.approvals import answer_counts
from ...policy.approved_commands import split_line, split_target
from ...policy.model import Grant, GrantKind, Lifetime
from ...store.approvals import grants as approvals
from ...store.approvals import queue as approval_queue
from ...store.approvals.grants import StoredGrant
from ...store.approvals.queue import Answer, Pending
from ...store.snapshot import PolicySource, load_snapshot
from ..options import example, json_option, sandbox_argument, seconds
from ..output import note, print_fields, print_json, print_table, say, short_time, timestamp

_OPTIONS: dict[str, Answer] = {"allow": "always", "once": "once", "dismiss": "dismiss"}

_id_argument = click.argument("identifier", metavar="ID")


def _title(grant: Grant) -> str:
    return f"API calls under {grant.rule_id}" if grant.kind is GrantKind.API_WINDOW else grant.resource


def _title_json(line: str) -> dict[str, object]:
    """Programs compare `title` with a command, so that one's target stands only beside it."""
    target = split_line(line)[1]
    return {"title": split_target(line)[0], **({"target": target} if target else {})}


def _pending_json(pending: Pending) -> dict[str, object]:
    return {
        "id": pending.id,
        "sandbox_name": pending.sandbox,
        "type": pending.type,
        **_title_json(pending.resource),
        "detail": pending.why,
        "rule_id": pending.rule_id,
        "proxy_type": pending.channel,
        "count": pending.times,
        "created_at": timestamp(pending.first_seen),
        "last_seen": timestamp(pending.last_seen),
        "options": list(_OPTIONS),
    }


def _grant_json(stored: StoredGrant) -> dict[str, object]:
    grant = stored.grant
    return {
        "id": approvals.stored_id(grant),
        "sandbox_name": grant.sandbox,
        "type": approvals.log_type(grant),
        **_title_json(_title(grant)),
        "rule_id": grant.rule_id,
        "once": grant.lifetime is Lifetime.ONCE,
        "expires_at": None if stored.expires is None else timestamp(stored.expires),
    }


def _lasts(stored: StoredGrant) -> str:
    if stored.expires is None:
        return "always"
    until = f"until {short_time(stored.expires)}"
    return f"once, {until}" if stored.grant.lifetime is Lifetime.ONCE else until


@click.command(epilog=example("sbx policy approval ls", "sbx policy approval ls build --granted"))
@sandbox_argument
@click.option("--granted", is_flag=True, help="List the approvals that are in force instead.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the ids.")
@json_option
def ls(sandbox: str | None, granted: bool, quiet: bool, as_json: bool) -> None:
    """List the refused requests and commands that an approval would let through."""
    if granted:
        grants = [stored for stored in approvals.granted() if sandbox in (None, stored.grant.sandbox)]
        entries = list(map(_grant_json, grants))
        snapshot = PolicySource(commands_only=True).current()
        for entry, (grant, _) in zip(entries, grants, strict=True):
            if not answer_counts(
                snapshot.engine.policies_for(snapshot.subject(grant.sandbox)), grant.rule_id, grant.id
            ):
                entry["inactive"] = approval_queue.why_inactive(snapshot, grant.sandbox, grant.rule_id)
                note(f"{entry['id']}: {entry['inactive']}", "warning")
        headers, rest = ["LASTS"], [[_title(stored.grant), _lasts(stored)] for stored in grants]
    else:
        snapshot = load_snapshot()
        waiting, held = approval_queue.waiting(snapshot, sandbox), {one.id for one in approval_queue.held(snapshot)}
        entries = [{**_pending_json(one), **({"held": True} if one.id in held else {})} for one in waiting]
        if (governance := snapshot.engine.governance) and any(
            one.approval_endpoint for one in snapshot.engine.policies
        ):
            note(f"the endpoint of {governance.organization} answers its `ask` rules; local answers are inactive")
        headers = ["DETAIL", "LAST SEEN", "COUNT"]
        rest = [
            [one.resource, one.why, "waiting now" if one.id in held else short_time(one.last_seen), str(one.times)]
            for one in waiting
        ]
    if quiet:
        for entry in entries:
            say(str(entry["id"]))
    elif as_json:
        print_json({"approvals": entries})
    elif entries:
        rows = [[one["id"], one["sandbox_name"], *more] for one, more in zip(entries, rest, strict=True)]
        print_table(["APPROVAL", "SANDBOX", "TITLE", *headers], rows, below=("DETAIL", "LAST SEEN", "LASTS"))
    else:
        say("No approvals are in force" if granted else "No requests are waiting for approval")


@click.command(epilog=example("sbx policy approval inspect network:5f2c"))
@_id_argument
@json_option
def inspect(identifier: str, as_json: bool) -> None:
    """Show one waiting request. The first four digits of its id are enough."""
    snapshot = load_snapshot()
    pending = approval_queue.find(snapshot, identifier)
    if as_json:
        print_json(_pending_json(pending))
        return
    print_fields(
        [
            ("Approval", pending.id),
            ("Sandbox", pending.sandbox),
            ("Title", pending.resource),
            ("Detail", pending.why),
            ("Context", pending.detail),
            ("Proxy", pending.channel),
            ("First seen", short_time(pending.first_seen)),
            ("Last seen", short_time(pending.last_seen)),
            ("Count", pending.times),
            ("Cannot be approved", approval_queue.why_not_approvable(snapshot, pending)),
        ]
    )


@click.command(
    epilog=example(
        "sbx policy approval respond network:5f2c --for 1h", "sbx policy approval respond command:91ab --once"
    )
)
@_id_argument
@click.option("--once", is_flag=True, help="Allow the next attempt only.")
@click.option("--for", "duration", metavar="TIME", callback=seconds, help="Allow for a time, such as 15m; up to 24h.")
@click.option("--always", is_flag=True, help="Allow from now on.")
@click.option("--dismiss", is_flag=True, help="Allow nothing, and take the request off the list.")
@click.option("--option", type=click.Choice(list(_OPTIONS), False), help="Docker's spelling: allow is --always.")
def respond(
    identifier: str, once: bool, duration: float | None, always: bool, dismiss: bool, option: str | None
) -> None:
    """Answer a waiting request, for its sandbox only. Unless it is being held, the agent must then try again."""
    flags: dict[Answer, bool] = {"once": once, "for": duration is not None, "always": always, "dismiss": dismiss}
    answers = {answer for answer, given in flags.items() if given}
    # `--option allow --for 1h` reads as one answer.
    if option and not (option == "allow" and answers and not dismiss):
        answers.add(_OPTIONS[option])
    if len(answers) != 1:
        raise click.UsageError("give one answer: --once, --for TIME, --always or --dismiss")
    answer, snapshot = answers.pop(), load_snapshot()
    pending = approval_queue.find(snapshot, identifier)
    outcome = approval_queue.respond(snapshot, pending, answer, duration or 0)
    say(f"Recorded answer {'Dismiss' if answer == 'dismiss' else 'Allow'}")
    say(f"  {pending.resource} in sandbox {pending.sandbox}: {outcome}")


@click.command(epilog=example("sbx policy approval rm approval-3be0a91c44d2"))
@_id_argument
def rm(identifier: str) -> None:
    """Withdraw an approval that `ls --granted` shows."""
    for grant in approvals.revoke(identifier):
        say(f"Removed {approvals.stored_id(grant)}")
