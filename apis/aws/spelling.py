"""How the AWS command line spells operations: `aws ec2 stop-instances` is `aws:ec2:StopInstances`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...policy.commands import covers_words, fits
from ...policy.model import CommandRule
from ..family import CommandSpelling

# Where the AWS command line and botocore call one service by different names.
_CLI_SERVICES = {"s3": "s3api", "config": "configservice", "codedeploy": "deploy"}
# The guarded operations that the AWS command line has renamed, as their commands would spell them.
_RENAMED = {
    "aws:emr:TerminateJobFlows": "aws:emr:TerminateClusters",
    "aws:socialmessaging:DeleteWhatsAppMessageMedia": "aws:socialmessaging:DeleteWhatsappMediaMessage",
}
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s$)[a-z])")


class AwsSpelling(CommandSpelling):
    """The spelling of `aws SERVICE COMMAND`."""

    def aliases(self, operation: str) -> Sequence[str]:
        return (operation, _RENAMED[operation]) if operation in _RENAMED else (operation,)

    def spells(self, words: Sequence[str], operation: str) -> bool:
        _, service, name = operation.split(":", 2)
        without_hyphens = [*words[:2], *(word.replace("-", "") for word in words[2:])]
        return covers_words(without_hyphens, ("aws", _CLI_SERVICES.get(service, service), name.lower()))

    def names_in(self, words: Sequence[str]) -> Iterable[str]:
        if not fits(words[0], "aws"):
            return ()
        command = words[2] if len(words) > 2 else "*"
        return command.replace("-", "").split("|")

    def spares(self, rule: CommandRule, operation: str) -> bool:
        if not (rule.unless and fits(rule.command[0], "aws")):
            return False
        command = _WORD_START.sub("-", operation.rpartition(":")[2]).lower()
        return any(fits(word, command) for word in rule.unless)
