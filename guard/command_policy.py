"""The command rules of one sandbox, as the host's guard, a sandbox's guard and the wire guard all get them."""

from typing import TYPE_CHECKING, NamedTuple

from ..policy.model import Decision, Policy, Subject

if TYPE_CHECKING:
    from ..store.snapshot import Snapshot


class CommandPolicy(NamedTuple):
    """A sandbox's active command rules, without the packs. With a `refusal`, that is the answer to every command."""

    policies: list[Policy]
    governed: bool
    # The organisation's message for whoever is refused.
    support: str
    refusal: Decision | None


def command_policy(snapshot: "Snapshot", subject: Subject) -> CommandPolicy:
    """A rule that gets one of its own examples wrong may be a deny that never matches, so it refuses everything."""
    engine = snapshot.engine
    policies, refusal = engine.command_policies(subject), engine.refusal
    if not refusal and any(rule.match or rule.not_match for policy in policies for rule in policy.commands):
        from .rules.examples import refusal_for_examples

        refusal = refusal_for_examples(policies)
    support = engine.governance.support_message if engine.governance else ""
    return CommandPolicy(policies, engine.governed, support, refusal)
