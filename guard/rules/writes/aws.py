"""Which calls of the AWS command line write."""

from __future__ import annotations

from ....apis.aws import reads
from ....apis.aws.commands import CLI_SERVICES
from ....policy.commands import fits
from ...shell.call import Call
from ...shell.values import is_exact, is_known
from ..grammar import OFF, Arguments

_API_SERVICES = {command: service for service, command in CLI_SERVICES.items()}
# The commands that are no operation, and that only read or stay on this machine.
_OWN_READS = {
    "s3": "ls|presign",
    "configure": "list|list-profiles|set|sso|sso-session|import|add-model|wizard",
    "eks": "update-kubeconfig",
    "logs": "tail",
    "sso": "login|logout",
    "history": "*",
    "login": "*",
    "logout": "*",
    "*": "wait|help",
}


def writes(call: Call, arguments: Arguments) -> bool | None:
    service, command = [*arguments.words, "", ""][:2]
    if not is_exact(service + command) or arguments.unknown_options:
        return None
    if not command or any(fits(_OWN_READS.get(name, ""), command) for name in (service, "*")):
        return False
    if service == "configure":
        return command != "get" or any(fits("*secret*|*token*", word) or not is_known(word) for word in arguments.words)
    if service == "s3":
        return _is_off(arguments, "--dryrun") and _s3_writes(command, arguments.words[2:])
    if service == "ec2" and not _is_off(arguments, "--dry-run"):
        return False
    decrypts = not _is_off(arguments, "--with-decryption") or "--cli-input-json" in arguments.options
    if reads.is_read(_API_SERVICES.get(service, service), command.split("-"), decrypts=decrypts):
        return False
    # Nearly every operation has a noun, which tells `aws ec2 run-instances` from two words of a sentence.
    return True if "-" in command else None


def _is_off(arguments: Arguments, option: str) -> bool:
    return arguments.last(option) in (None, *OFF)


def _s3_writes(command: str, operands: list[str]) -> bool | None:
    """Copying downwards changes only this machine. A word that begins unknown may be a bucket's URL."""
    if command not in ("cp", "sync"):
        return True
    if len(operands) < 2 or not all(is_known(word[: len("s3://")]) or word[0] in "./" for word in operands[1:]):
        return None
    return any(word.startswith("s3://") for word in operands[1:])
