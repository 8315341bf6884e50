"""Requests to Google Cloud and Azure, decided by the pure engine. Nothing is sent."""

import json
from functools import cache

from sbx.apis.decide import ApiPolicy
from sbx.apis.request import ApiRequest
from sbx.apis.rules import ApiGuard
from sbx.guard.rules.matching import rule_line
from sbx.policy.network.hosts import Target
from sbx.store.policies.packs import all_packs
from sbx.store.settings import Settings

MULTIPART = "multipart/mixed; boundary=cut"


def request(line, body=b"", **headers):
    """`line` is `METHOD HOST/PATH`."""
    method, _, url = line.partition(" ")
    host, _, path = url.partition("/")
    named = tuple((name.lower().replace("_", "-"), value) for name, value in headers.items())
    return ApiRequest(Target(host, 443), method, f"/{path}", named, body.encode() if isinstance(body, str) else body)


def multipart(*parts):
    return "".join(f"--cut\r\nContent-Type: application/http\r\n\r\n{part}\r\n\r\n" for part in parts) + "--cut--\r\n"


def json_batch(*entries):
    return json.dumps({"requests": entries})


@cache
def _policy(policies):
    return ApiPolicy(ApiGuard([*all_packs(), *policies], rule_line), Settings())


def refusing_rule(one, *policies):
    """The id of the rule that refuses a request, if any does. As in the proxy, only a wanted body is read."""
    policy = _policy(policies)
    limit = policy.body_limit(one)
    one = one._replace(body=one.body[:limit], complete=not limit or len(one.body) <= limit)
    return next((found.decision.rule for found in policy.decide(one) if not found.decision.allowed), None)
