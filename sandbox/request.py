"""What the user asked one `sbx run` to start."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..guard.integrations.agents import agent_names, agent_started_by
from ..policy.errors import SbxError

if TYPE_CHECKING:
    from .agents.start import AgentStart


class RunRequest(NamedTuple):
    """A command with the variables that it is given. `agent` is set for an agent run."""

    command: Sequence[str]
    variables: dict[str, str]
    agent: AgentStart | None
    keeps_home: bool

    @classmethod
    def of(
        cls, command: Sequence[str], variables: Mapping[str, str], *, unattended: bool, home: str | None
    ) -> RunRequest:
        """`home` is "kept", "fresh", or None for what suits the command."""
        if (agent := agent_started_by(command)) is None:
            if unattended:
                raise SbxError(
                    "--unattended is for an agent, and this command is not one that sbx knows",
                    f"leave it out, or run one of {', '.join(agent_names())}",
                )
            return cls(command, dict(variables), None, home == "kept")
        from .agents.start import AgentStart

        start = AgentStart(agent, unattended=unattended)
        return cls(start.command(command), {**start.record.variables, **variables}, start, home != "fresh")
