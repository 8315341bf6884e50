"""The account and region in the name of a resource. The guard imports this module, so it must stay cheap to import."""

from __future__ import annotations

from typing import NamedTuple

from .key_ids import is_account

# Parameters that hold the caller's own data, in lower case and with no hyphens. An ARN in one is not acted on.
DATA_PARAMETERS = {
    *("item", "key", "keys", "s", "ss", "expressionattributevalues", "exclusivestartkey", "message", "messagebody"),
    *("messageattributes", "stringvalue", "value", "values", "description", "secretstring", "tag", "tags"),
    *("tagspecification", "tagspecifications", "filter", "filters", "environment", "variables", "logevents"),
    *("payload", "input", "detail", "query"),
}
# Parameters that name the account whose resource is meant, in the same form.
ACCOUNT_PARAMETERS = {
    *("accountid", "accountids", "accounts", "awsaccountid", "registryid", "catalogid", "domainowner"),
    *("queueownerawsaccountid", "expectedbucketowner"),
}


class Owner(NamedTuple):
    """Where a resource lives. A field is empty if the name leaves it out, as a bucket's ARN does."""

    account: str = ""
    region: str = ""


def owner_of(name: str) -> Owner | None:
    """The owner that an ARN, a Lambda function's partial ARN or a queue's URL shows. None for any other text."""
    if name[:7].lower() == "arn:aws" and len(parts := name.split(":", 5)) == 6:
        return Owner(parts[4] if is_account(parts[4]) else "", parts[3] if parts[3] != "*" else "")
    head, separator, _ = name.partition(":function:")
    if separator and is_account(head[-12:]):
        return Owner(head[-12:], head[:-12].removesuffix(":"))
    if name.startswith(("https://", "http://", "/")):
        path = name.partition("//")[2].partition("/")[2] if name[0] == "h" else name
        steps = [step for step in path.split("/") if step]
        if len(steps) == 2 and is_account(steps[0]):
            return Owner(steps[0])
    return None
