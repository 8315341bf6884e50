"""`sbx policy check`, for hosts, requests and paths."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import click

from ...egress.check import check_network
from ...policy.errors import SbxError
from ...policy.filesystem import ACTIONS
from ...policy.model import (
    DEFAULT_SANDBOX,
    Cause,
    Decision,
    Verdict,
)
from ...policy.network.hosts import parse_target, split_url
from ...store.sandboxes import split_workspace
from ...store.snapshot import Snapshot, load_snapshot
from ..options import example, json_option, sandbox_option
from ..output import note, print_fields, print_json
from .add import scope_text


def conclude(
    decision: Decision, snapshot: Snapshot, sandbox: str | None, as_json: bool, about: dict[str, str]
) -> NoReturn:
    """Print a decision and exit with it. `about` has `type`, `target`, `action`, `resource_type`, `resource_value`."""
    governance = snapshot.engine.governance
    if sandbox not in (None, DEFAULT_SANDBOX, *snapshot.sandboxes):
        note(f'no sandbox is named "{sandbox}"; this is what a new one of that name would get', "warning")
    if as_json:
        implicit = decision.cause is Cause.NO_RULE
        deny_kind = (
            "authorization_required" if decision.verdict is Verdict.ASK else "implicit" if implicit else "explicit"
        )
        optional = {
            "deny_kind": "" if decision.allowed else deny_kind,
            "origin": decision.source,
            "policy": decision.policy,
            "reason": decision.reason,
            "remedy": decision.remedy,
            "rule": decision.rule_id and f"{decision.source}:{decision.rule_id}",
            "rule_id": decision.rule_id,
        }
        result = {
            **about,
            **{key: value for key, value in optional.items() if value},
            "allowed": decision.allowed,
            "context": scope_text(sandbox),
            "governance": {"active": True, "organization": governance.organization}
            if governance
            else {"active": False},
            "rule_name": decision.rule,
        }
        print_json(dict(sorted(result.items())))
    else:
        found_in = f" ({decision.rule_id} in {decision.policy})" if decision.policy else ""
        print_fields(
            [
                ("Allowed" if decision.allowed else "Denied", about["target"]),
                ("Governance", f"Managed by {governance.organization}" if governance else "Local policy only"),
                ("Context", scope_text(sandbox)),
                ("Rule", decision.rule + found_in),
                ("Reason", decision.reason),
                ("Try", decision.remedy),
                ("Support", governance.support_message if governance and not decision.allowed else ""),
            ]
        )
    sys.exit(0 if decision.allowed else 1)


def _about(kind: str, target: str, action: str, resource_type: str) -> dict[str, str]:
    return {"type": kind, "target": target, "action": action, "resource_type": resource_type, "resource_value": target}


@click.command(epilog=example("sbx policy check network api.example.com:443 --sandbox build"))
@click.argument("target")
@sandbox_option
@json_option
def network(target: str, sandbox: str | None, as_json: bool) -> None:
    """Judge a host, host:port, address or URL. The port is 443 unless given, and no name is looked up."""
    snapshot, parsed = load_snapshot(), parse_target(target)
    decision = check_network(snapshot, sandbox or DEFAULT_SANDBOX, parsed)
    if decision.allowed and snapshot.engine.network(snapshot.subject(sandbox or DEFAULT_SANDBOX)).must_read(parsed):
        decision = decision._replace(reason="HTTP rules decide each request; see sbx policy check http")
    conclude(decision, snapshot, sandbox, as_json, _about("network", str(parsed), "net:connect:tcp", "net:domain"))


@click.command(epilog=example("sbx policy check http https://api.example.com/v1/items --method POST"))
@click.argument("url")
@click.option("--method", default="GET", show_default=True, metavar="M", help="The request's method.")
@sandbox_option
@json_option
def http(url: str, method: str, sandbox: str | None, as_json: bool) -> None:
    """Judge one HTTP request: first its host, then the HTTP rules."""
    parts = split_url(url.strip() if "://" in url else f"https://{url.strip()}")
    if parts is None or parts.scheme not in ("http", "https"):
        raise SbxError("that is not an http or https URL")
    snapshot, target = load_snapshot(), parse_target(f"{parts.scheme}://{parts.authority}")
    method, path = method.strip().upper(), "/" + parts.rest.partition("#")[0].partition("?")[0].removeprefix("/")
    decision = check_network(snapshot, sandbox or DEFAULT_SANDBOX, target, (method, path))
    about = _about("http", f"{method} {target}{path}", f"http:request:{method.lower()}", "http")
    conclude(decision, snapshot, sandbox, as_json, about)


@click.command(epilog=example("sbx policy check filesystem ~/src/app --read"))
@click.argument("path")
@click.option("--read", is_flag=True, help="Judge a read-only mount, not a writable one.")
@click.option("--write", is_flag=True, help="Judge a writable mount (the default).")
@sandbox_option
@json_option
def filesystem(path: str, read: bool, write: bool, sandbox: str | None, as_json: bool) -> None:
    """Judge mounting a path, with its links resolved. A writable mount needs both read and write."""
    snapshot = load_snapshot()
    subject = snapshot.subject(sandbox or DEFAULT_SANDBOX)
    path, writable = split_workspace(path)
    real = os.path.realpath(path)
    for action in ACTIONS[:1] if not writable or (read and not write) else ACTIONS:
        decision = snapshot.engine.filesystem(subject, real, action)
        if not decision.allowed:
            break
    conclude(decision, snapshot, sandbox, as_json, _about("filesystem", real, f"fs:mount:{action}", "fs:path"))
