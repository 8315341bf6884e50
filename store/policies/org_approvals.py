"""Reading `[approvals]`, in which an organisation names the endpoint that answers its `ask` rules."""

from __future__ import annotations

from urllib.parse import urlsplit

from ...policy.durations import parse_wait
from ...policy.errors import SbxError
from ...policy.model import ApprovalEndpoint, Policy
from ..toml_reader import Table


def with_endpoint(policy: Policy, top: Table) -> Policy:
    if policy.source != "org":
        remedy = "on one machine, use: sbx settings set approvals.wait 60s"
        raise top.error("approvals", '"approvals" counts only in a policy that an organisation publishes', remedy)
    if policy.scope != "all":
        remedy = 'move it to a policy with applies_to = "all"'
        raise top.error("approvals", '"approvals" holds for every sandbox, and this policy does not', remedy)
    table = top.table("approvals")
    table.only("endpoint", "wait")
    url, wait = table.text("endpoint"), table.text("wait", "60s")
    # The URL may hold a password, so no message quotes it.
    if not _is_https(url):
        raise table.error("endpoint", '"endpoint" is not an https URL', 'write endpoint = "https://HOST/PATH"')
    try:
        seconds = parse_wait(wait)
    except SbxError as error:
        raise table.error("wait", str(error), error.remedy) from None
    if seconds < 1:
        raise table.error("wait", '"wait" leaves the endpoint no time to answer', "give it 1s or more")
    return policy._replace(approval_endpoint=ApprovalEndpoint(url, seconds))


def _is_https(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and " " not in url
        return is_plain and parts.scheme == "https" and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
