"""Running the `match` and `not_match` examples of a policy file's rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...guard.redact import summary
from ...guard.rules.examples import matches_command
from ...policy.errors import SbxError
from ...policy.model import Policy
from ...policy.network import examples as network_examples
from ...store.policies.parse import network_rules
from ...store.toml_reader import read_toml

# This spares a long list of hosts from being parsed again.
_EXAMPLE_KEY = r"match[\"']?\s*="


class Outcome(NamedTuple):
    """One example, which its rule should match or should not."""

    file: str
    rule_id: str
    example: str
    should_match: bool
    passed: bool

    @property
    def failure(self) -> str:
        wrong = "does not match its example" if self.should_match else "matches its not_match example"
        return f'{self.file}: the rule {self.rule_id} {wrong} "{self.example}"'


def outcomes(policy: Policy, text: str) -> list[Outcome]:
    on_commands = (
        Outcome(policy.file, rule.id, summary(example), wanted, matches_command(policy, rule, example) == wanted)
        for rule in policy.commands
        for wanted, texts in ((True, rule.match), (False, rule.not_match))
        for example in texts
    )
    return [*network_outcomes(policy, text), *on_commands]


def network_outcomes(policy: Policy, text: str) -> Iterator[Outcome]:
    """A loaded rule does not keep its examples, as there may be a million rules. So its text is parsed again."""
    for table in read_toml(text, policy.file).tables("network") if re.search(_EXAMPLE_KEY, text) else ():
        if "match" in table or "not_match" in table:
            (rule,) = network_rules([table], policy.name)
            for key in ("match", "not_match"):
                for example in table.each(key, network_examples.parse_example, ()):
                    passed = network_examples.matches(rule, example) == (key == "match")
                    # A query may hold a token.
                    shown = f"{example.method} {example.target}{example.path.partition('?')[0]}"
                    yield Outcome(
                        policy.file,
                        rule.name or table.text("id", f"for {rule.resources[0]}"),
                        shown,
                        key == "match",
                        passed,
                    )


def check(policy: Policy, text: str) -> None:
    """Raise for the first example that fails."""
    if failed := next((one for one in outcomes(policy, text) if not one.passed), None):
        raise SbxError(failed.failure, "correct the rule or the example")
