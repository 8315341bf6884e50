"""What an organisation's bundle means for decisions on this machine."""

from __future__ import annotations

from typing import NamedTuple

from ..policy.model import Decision, Governance, Policy


class OrgState(NamedTuple):
    """`refusal` answers every request while it is set. `valid_until` is when this state must be worked out again."""

    governance: Governance | None = None
    policies: tuple[Policy, ...] = ()
    refusal: Decision | None = None
    valid_until: float = float("inf")


def watched_files() -> list[str]:
    """The files whose change, arrival or removal changes `load`."""
    return []


def load(*, commands_only: bool = False) -> OrgState:
    return OrgState()
