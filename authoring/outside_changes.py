"""Telling which of the allowed commands and API calls in the log changed something outside this machine.

The log holds what was let through, not what came of it, so this is a judgement from the text alone.
"""

from __future__ import annotations

import json
import re

from ..guard.rules.judge import judge
from ..policy.api_families import read_only_families
from ..policy.api_targets import API_PREFIX, split_call
from ..policy.approved_commands import split_target
from ..policy.model import APPROVED
from ..store.log.totals import Total
from ..store.policies.parse import parse_policy

# Beside the commands that a read-only rule would stop.
_PUBLISHING = (
    "git push",
    "npm|pnpm|yarn|bun|cargo|poetry|uv|hatch|flit publish",
    "npm unpublish",
    "docker|podman|buildah|gem push",
    "twine upload",
    "pulumi up|destroy",
    "cdk|sam|serverless|fly|flyctl|firebase|netlify|wrangler deploy",
)
_READING_OPERATION = re.compile(
    r"(Batch)?(Get|List|Describe|Head|Read|Search|Query|Scan|Select|Lookup|Fetch|Watch|Show|Explain|Options)", re.I
)
_POLICY_NAME = "outside"
# The command ran in a folder that the log does not know, so no file of this one may count.
_NO_FOLDER = "/nonexistent"


class OutsideChanges:
    """The judge of logged commands. `programs` finds the texts that are worth its time."""

    def __init__(self) -> None:
        covered = [f'writes = "{family}"' for family in read_only_families()]
        covered += [f'command = {json.dumps(words.split())}\nunless = ["--dry-run"]' for words in _PUBLISHING]
        text = "".join(f'[[rules]]\nid = "r{n}"\naction = "block"\n{one}\n' for n, one in enumerate(covered))
        self._policy = parse_policy(text, f"{_POLICY_NAME}.toml")
        # A program with a verb counts only with that verb after it, as most calls of git and npm stay on the machine.
        spellings = {words[:2] for rule in self._policy.commands for words in rule.spellings}
        self.programs = re.compile("|".join(".*".join(rf"\b(?:{word})\b" for word in one) for one in spellings))

    def includes(self, total: Total) -> bool:
        if total.what.startswith(API_PREFIX):
            return not _READING_OPERATION.match(split_call(total.what)[0].rpartition(":")[2])
        if total.rule == APPROVED:
            return True
        report = judge(split_target(total.what)[0], [self._policy], packs=False, folder=_NO_FOLDER, environment={})
        return any(step.decision.policy == _POLICY_NAME and not step.decision.allowed for step in report.steps)
