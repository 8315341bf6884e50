"""`sbx policy test`."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence

import click

from ...authoring.trials import candidates, examples
from ...authoring.trials.rejudging import Rejudger
from ...authoring.trials.replay import Replay, replay
from ...policy.engine import Engine
from ...policy.identity_map import Identities
from ...policy.model import Decision, Policy, Subject
from ...sandbox.mount_decision import decide_mount
from ...store.snapshot import PolicySource
from ..options import example, json_option, seconds
from ..output import note, print_json, print_table, say
from .trial_options import as_org_option, snapshot_with


@click.command(epilog=example("sbx policy test policies/*.toml", "sbx policy test base.toml --replay 7d"))
@click.argument("named", metavar="FILE...", nargs=-1, required=True)
@click.option("--replay", "age", metavar="AGE", callback=seconds, help="List the logged decisions that would change.")
@as_org_option
@json_option
def test(named: Sequence[str], age: float | None, as_org: bool, as_json: bool) -> None:
    """Load policy files and run their rules' examples. It needs no key and no daemon, and changes nothing.

    The exit status is 1 if a file does not load or an example fails. With --replay, the files stand in for all local
    policies.
    """
    loaded, errors = candidates.load_all(named, as_org=as_org)
    policies = [one.policy for one in loaded]
    named_files = len(policies) + len(errors)
    errors += Identities(policies).mistakes.values()
    outcomes = [outcome for one in loaded for outcome in examples.outcomes(*one)]
    failed = [outcome for outcome in outcomes if not outcome.passed]
    replayed = _replay(policies, age) if age is not None and not errors and not failed else None
    if as_json:
        document = {
            "ok": not errors and not failed,
            "files": [policy.file for policy in policies],
            "errors": [{"message": str(error), "remedy": error.remedy} for error in errors],
            "examples": [outcome._asdict() for outcome in outcomes],
        }
        print_json(document | ({"replay": _replay_json(replayed)} if replayed else {}))
    else:
        for error in errors:
            say(f"FAIL {error}" + (f"; try: {error.remedy}" if error.remedy else ""))
        for outcome in failed:
            say(f"FAIL {outcome.failure}")
        share, passed = f"{len(policies)} of {named_files}", len(outcomes) - len(failed)
        say(f"Files: {share} load. Examples: {passed} of {len(outcomes)} pass.")
        if replayed:
            _print_replay(replayed)
    sys.exit(1 if errors or failed else 0)


def _replay(policies: Sequence[Policy], age: float) -> Replay:
    def judge_mount(engine: Engine, subject: Subject, path: str, writable: bool) -> Decision:
        return decide_mount(engine, subject, path, writable=writable).decision

    replayed = replay(Rejudger(snapshot_with(policies), PolicySource().current(), judge_mount), time.time() - age)
    if not replayed.total:
        note("this machine's log has no decision of that age, so nothing was tried", "warning")
    return replayed


def _replay_json(replayed: Replay) -> dict[str, object]:
    return {
        "decisions": replayed.total,
        "changed": replayed.changes.total(),
        "changes": [{**change._asdict(), "count": times} for change, times in replayed.changes.most_common()],
        "not_judged": replayed.not_judged.total(),
        "not_judged_causes": dict(replayed.not_judged.most_common()),
    }


def _print_replay(replayed: Replay) -> None:
    changed, unknown = replayed.changes.total(), replayed.not_judged.total()
    say(f"Logged decisions: {replayed.total:,}. Would change: {changed:,}. Could not be judged again: {unknown:,}.")
    if changed:
        rows = [
            [one.sandbox, one.type, one.resource, one.was, one.verdict, one.rule, times]
            for one, times in replayed.changes.most_common()
        ]
        say("")
        print_table(["SANDBOX", "TYPE", "HOST", "WAS", "WOULD BE", "RULE", "COUNT"], rows)
    if unknown:
        say("")
        print_table(["NOT JUDGED, AS", "COUNT"], replayed.not_judged.most_common())
