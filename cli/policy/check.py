"""`sbx policy check`, for hosts, requests and paths."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ...apis.request import ApiRequest
from ...egress.check import check_network, check_request
from ...policy.api_targets import target_text
from ...policy.errors import SbxError
from ...policy.model import (
    DEFAULT_SANDBOX,
    Cause,
    Decision,
    Verdict,
)
from ...policy.network.hosts import parse_target, split_url
from ...policy.network.view import request_text
from ...sandbox.mount_decision import decide_mount
from ...store.sandboxes import split_workspace
from ...store.snapshot import Snapshot
from ..options import example, json_option, sandbox_option
from ..output import note, print_fields, print_json
from .add import scope_text
from .trial_options import Trial, trial_options


def conclude(
    decision: Decision, snapshot: Snapshot, sandbox: str | None, as_json: bool, about: dict[str, str]
) -> NoReturn:
    """Print a decision and exit with it. `about` has `type`, `target`, `action`, `resource_type`, `resource_value`."""
    governance = snapshot.engine.governance
    if sandbox is not None and not snapshot.has_sandbox(sandbox):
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
                ("API call", about.get("operation", "")),
                ("Target", about.get("operation_target", "")),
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
@trial_options
@json_option
def network(target: str, sandbox: str | None, trial: Trial, as_json: bool) -> None:
    """Judge a host, host:port, address or URL. The port is 443 unless given, and no name is looked up."""
    snapshot, parsed = trial.snapshot(sandbox), parse_target(target)
    decision = check_network(snapshot, sandbox or DEFAULT_SANDBOX, parsed)
    if decision.allowed and snapshot.engine.network(snapshot.subject(sandbox or DEFAULT_SANDBOX)).must_read(parsed):
        decision = decision._replace(reason="HTTP rules decide each request; see sbx policy check http")
    conclude(decision, snapshot, sandbox, as_json, _about("network", str(parsed), "net:connect:tcp", "net:domain"))


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon or len(name.split()) != 1:
        # The text is not quoted, as it may be a token.
        raise SbxError("a header must be a name, a colon and a value", 'write --header "X-Amz-Target: Service.Name"')
    return name.strip().lower(), value.strip()


@click.command(
    epilog=example(
        "sbx policy check http https://api.example.com/v1/items --method POST",
        "sbx policy check http https://ec2.us-east-1.amazonaws.com --method POST --data Action=TerminateInstances",
    )
)
@click.argument("url")
@click.option("--method", default="GET", show_default=True, metavar="M", help="The request's method.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header of the request.")
@click.option("--data", default="", metavar="TEXT", help="The request's body.")
@sandbox_option
@trial_options
@json_option
def http(
    url: str, method: str, headers: Sequence[str], data: str, sandbox: str | None, trial: Trial, as_json: bool
) -> None:
    """Judge one HTTP request as if it came from sbx run: its host, the HTTP rules, then the API call that it is."""
    parts = split_url(url.strip() if "://" in url else f"https://{url.strip()}")
    if parts is None or parts.scheme not in ("http", "https"):
        raise SbxError("that is not an http or https URL")
    snapshot, target = trial.snapshot(sandbox), parse_target(f"{parts.scheme}://{parts.authority}")
    method, path = method.strip().upper(), "/" + parts.rest.partition("#")[0].removeprefix("/")
    fields, body = list(map(_header, headers)), os.fsencode(data)
    if body:
        fields.append(("content-length", str(len(body))))
    request = ApiRequest(target, method, path, tuple(fields), body)
    checked = check_request(snapshot, sandbox or DEFAULT_SANDBOX, request, encrypted=parts.scheme == "https")
    about = _about("http", request_text(target, method, path), f"http:request:{method.lower()}", "http")
    if checked.operation:
        about["operation"] = checked.operation
    if checked.target:
        about["operation_target"] = target_text(checked.target)
    conclude(checked.decision, snapshot, sandbox, as_json, about)


@click.command(epilog=example("sbx policy check filesystem ~/src/app --read"))
@click.argument("path")
@click.option("--read", is_flag=True, help="Judge a read-only mount, not a writable one.")
@click.option("--write", is_flag=True, help="Judge a writable mount (the default).")
@sandbox_option
@trial_options
@json_option
def filesystem(path: str, read: bool, write: bool, sandbox: str | None, trial: Trial, as_json: bool) -> None:
    """Judge mounting a path, with its links resolved. A writable mount needs both read and write."""
    snapshot = trial.snapshot(sandbox)
    subject = snapshot.subject(sandbox or DEFAULT_SANDBOX)
    path, writable = split_workspace(path)
    real = os.path.realpath(path)
    decision, action = decide_mount(snapshot.engine, subject, real, writable=writable and (write or not read))
    conclude(decision, snapshot, sandbox, as_json, _about("filesystem", real, f"fs:mount:{action}", "fs:path"))
