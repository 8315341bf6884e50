"""`sbx policy check sql`."""

from __future__ import annotations

import os

import click

from ...credentials.bindings import SecretSource
from ...credentials.postgres.kind import SERVICE, PostgresKind
from ...egress.inspection import api_policy, settings_for
from ...egress.statements import decide_sql, read_sql
from ...guard.redact import summary
from ...policy.api_targets import target_text
from ...policy.commands import NO_RULE
from ...policy.model import DEFAULT_SANDBOX
from ...policy.network.hosts import LOCALHOST, parse_target
from ...store import settings
from ..options import example, json_option, sandbox_option
from .check import conclude
from .trial_options import Trial, trial_options


@click.command(epilog=example('sbx policy check sql "DROP TABLE users"'))
@click.argument("text", metavar="SQL")
@sandbox_option
@trial_options
@json_option
def sql(text: str, sandbox: str | None, trial: Trial, as_json: bool) -> None:
    """Judge SQL as the proxy would on its way to Postgres. Nothing is run or logged."""
    PostgresKind().load_libraries()
    snapshot, name, secrets = trial.snapshot(sandbox), sandbox or DEFAULT_SANDBOX, SecretSource()
    policy = api_policy(snapshot, settings_for(settings.load(), snapshot, secrets, name), snapshot.subject(name))
    stored = next(
        (one for one in secrets.current().secrets_for(name) if one.is_for_service(SERVICE) and one.hosts), None
    )
    server = parse_target(stored.hosts[0] if stored else f"{LOCALHOST}:5432")
    decided = decide_sql(policy, read_sql(os.fsencode(text)), server, stored.detail("database") if stored else "?")
    shown = summary(text)
    about = {"type": "sql", "target": shown, "action": "sql:run", "resource_type": "sql", "resource_value": shown}
    if decided:
        about |= {"operation": decided[0].operation, "operation_target": target_text(decided[0].target)}
    conclude(decided[0].decision if decided else NO_RULE, snapshot, sandbox, as_json, about)
