"""How the AWS command line spells operations: `aws ec2 stop-instances` is `aws:ec2:StopInstances`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...policy.api_targets import NOT_KNOWN, Facts, values_of
from ...policy.commands import NO, CommandLine, covers_words, fits
from ...policy.model import CommandRule
from ..command_lines import ANY_OPTION, UNSHOWN
from ..family import CommandSpelling
from ..request import ApiCall
from .commands import CLI_SERVICES, COMPOSITE

# The guarded operations that the AWS command line has renamed, as their commands would spell them.
_RENAMED = {
    "aws:emr:TerminateJobFlows": "aws:emr:TerminateClusters",
    "aws:socialmessaging:DeleteWhatsAppMessageMedia": "aws:socialmessaging:DeleteWhatsappMediaMessage",
}
_BETWEEN_NAMES = re.compile(r"""[\s,=\[\]{}"'/]+""")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s$)[a-z])")


class AwsSpelling(CommandSpelling):
    """The spelling of `aws SERVICE COMMAND`."""

    def aliases(self, operation: str) -> Sequence[str]:
        return (operation, _RENAMED[operation]) if operation in _RENAMED else (operation,)

    def spells(self, words: Sequence[str], operation: str) -> bool:
        _, service, name = operation.split(":", 2)
        without_hyphens = [*words[:2], *(word.replace("-", "") for word in words[2:])]
        return covers_words(without_hyphens, ("aws", CLI_SERVICES.get(service, service), name.lower()))

    def names_in(self, words: Sequence[str]) -> Iterable[str]:
        if not fits(words[0], "aws"):
            return ()
        command = words[2] if len(words) > 2 else "*"
        return command.replace("-", "").split("|")

    def spares(self, rule: CommandRule, operation: str) -> bool:
        if not (rule.unless and fits(rule.command[0], "aws")):
            return False
        return any(fits(word, "-".join(name_words(operation))) for word in rule.unless)

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        # A rule with neither options nor operands goes by the operation's name, in `spells`.
        if not rule.options and rule.words[1:2] != ("s3",):
            return NO
        words = [word.replace("-", "") if place == 2 else word for place, word in enumerate(rule.words)]
        pattern = CommandLine(words, {_option_key(name): values for name, values in rule.options.items()})
        return self.covers_as_written(pattern, call)

    def shows(self, rule: CommandLine) -> bool:
        if not fits(rule.words[0], "aws"):
            return False
        service, command = [*rule.words[1:], "*", "*"][:2]
        if service == "s3":
            return command in ("rm", "rb") and rule.options.keys() <= {"--recursive", "--profile", "--region"}
        return len(rule.words) <= 3 and not fits(COMPOSITE.get(service, ""), command)

    def fixed_facts(self, command: CommandLine, call: ApiCall) -> Sequence[str]:
        """Not the region, as the calls to a global service such as IAM have one of their own."""
        return ("aws_account",)

    def may_make(self, command: CommandLine, call: ApiCall) -> bool:
        if command.words[0] != "aws":
            return True
        operations = [alias for names in call.operations for name in names for alias in self.aliases(name)]
        service, subcommand = [*command.words[1:], "", ""][:2]
        # A profile that names a role has the command assume it first.
        if operations and all(name.startswith("aws:sts:AssumeRole") for name in operations):
            return True
        if fits(COMPOSITE.get(service, ""), subcommand):
            services = {name.split(":")[1] for name in operations}
            return services <= {service, "s3"} and (service != "s3" or _names_buckets(command, call))
        return any(self.spells(command.words[:3], name) for name in operations) and _names_resources(command, call)


def name_words(operation: str) -> list[str]:
    """The words of an operation's own name, in lower case."""
    return _WORD_START.sub(" ", operation.rpartition(":")[2]).lower().split()


def command_lines(
    operations: Sequence[str], target: Facts, parameters: Mapping[str, Sequence[str]], in_s3: tuple[str, str] | None
) -> Iterator[CommandLine]:
    """`parameters` are by their names in lower case, and `in_s3` is the bucket and the key of a call to S3."""
    options = {_option_key(name): values for name, values in parameters.items()}
    for option, fact in (("profile", "aws_profile"), ("region", "aws_region")):
        options[option] = [UNSHOWN if one == NOT_KNOWN else one for one in values_of(target, fact)] or [UNSHOWN]
    for operation in (alias for name in operations for alias in AwsSpelling().aliases(name)):
        _, service, name = operation.split(":", 2)
        if service == "s3":
            bucket, key = in_s3 or (UNSHOWN, UNSHOWN)
            options = {**options, "bucket": [bucket], "key": [key or UNSHOWN]}
            options.pop(ANY_OPTION, None)
            yield from _s3_lines(name, in_s3, options)
        yield CommandLine(("aws", CLI_SERVICES.get(service, service), name.lower()), options)


def _s3_lines(name: str, in_s3: tuple[str, str] | None, options: Mapping[str, Sequence[str]]) -> list[CommandLine]:
    bucket, key = in_s3 or ("", "")
    whole_bucket = [f"s3://{bucket}", f"s3://{bucket}/"]
    command, urls = {
        "DeleteBucket": ("rb", whole_bucket),
        "DeleteObject": ("rm", [f"s3://{bucket}/{key}"]),
        "DeleteObjects": ("rm", [*whole_bucket, f"s3://{bucket}/{UNSHOWN}"]),
    }.get(name, ("", []))
    if name == "DeleteObjects":
        options = {**options, "recursive": ["true"]}
    return [CommandLine(("aws", "s3", command, url if in_s3 else UNSHOWN), options) for url in urls]


def _option_key(name: str) -> str:
    """One form for an option and its parameter, which for a list may be singular: `--instance-ids`, `InstanceId.1`."""
    return name.replace("-", "").removesuffix("s")


def _names_resources(command: CommandLine, call: ApiCall) -> bool:
    """Whether the command's own arguments hold each resource of the call. Those from a file cannot be compared."""
    given = " ".join(value for values in command.options.values() for value in values)
    if "file://" in given or "fileb://" in given:
        return True
    names = set(_BETWEEN_NAMES.split(given))
    resources = set(values_of(call.target, "resource")) - {NOT_KNOWN}
    return all(set(_BETWEEN_NAMES.split(resource)) - {""} <= names for resource in resources)


def _names_buckets(command: CommandLine, call: ApiCall) -> bool:
    named = {word.removeprefix("s3://").partition("/")[0] for word in command.words if word.startswith("s3://")}
    buckets = {resource.partition("/")[0] for resource in values_of(call.target, "resource")[:1]}
    # A host that is not AWS's own leaves open where the bucket is, and an access point has a host of another name.
    return buckets <= {*named, NOT_KNOWN} or any(name.startswith("arn:") for name in named)
