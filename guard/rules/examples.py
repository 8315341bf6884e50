"""Checking the `match` and `not_match` examples of rules."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from ...policy.errors import SbxError
from ...policy.model import CommandRule, Decision, Policy, error_refusal
from ...store import files, paths
from ...store.toml_cache import NO_CACHE
from ...system.os_errors import ignoring
from ..redact import summary
from .judge import judge


def matches_command(policy: Policy, rule: CommandRule, example: str) -> bool:
    """An example is judged by its rule alone, and apart from this machine's settings."""
    alone, environment = [policy._replace(commands=(rule,))], {"HOME": os.path.expanduser("~")}
    report = judge(example, alone, packs=False, folder="/nonexistent", environment=environment)
    return any(step.decision.rule_id == rule.id for step in report.steps)


def check_examples(policy: Policy) -> None:
    """Raise for the first example that a command rule gets wrong."""
    for rule in policy.commands:
        for example, expected in (*((one, True) for one in rule.match), *((one, False) for one in rule.not_match)):
            if matches_command(policy, rule, example) != expected:
                wrong = "does not match its example" if expected else "matches its not_match example"
                message = f'{policy.file or policy.name}: the rule {rule.id} {wrong} "{summary(example)}"'
                raise SbxError(message, "correct the rule or the example")


def refusal_for_examples(policies: Iterable[Policy]) -> Decision | None:
    """Check the policies that have changed since they last passed."""
    import zlib

    for policy in policies:
        mark = paths.state_path("checked", f"{zlib.crc32(f'{policy.file} {policy.name}'.encode(errors='replace')):08x}")
        with suppress(SbxError):
            if files.read_text(mark) == ascii(policy.commands):
                continue
        try:
            check_examples(policy)
        except SbxError as error:
            return error_refusal("policy-error", str(error), remedy=error.remedy)
        # The mark only saves time. Without it, the examples are checked again for the next command.
        with ignoring(*NO_CACHE):
            files.write_atomic(mark, ascii(policy.commands))
    return None
