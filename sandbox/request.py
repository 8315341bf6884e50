"""What the user asked one `sbx run` to start."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..guard.integrations.agents import agent_names, agent_started_by
from ..policy.errors import SbxError

if TYPE_CHECKING:
    from .agents.start import AgentStart


class RunRequest(NamedTuple):
    """A command with the variables that it is given. `agent` is set for an agent run.

    `protect` is None where the user did not say and no agent runs.
    """

    command: Sequence[str]
    variables: dict[str, str]
    agent: AgentStart | None
    keeps_home: bool
    protect: bool | None
    ssh_agent: bool
    # Whether the run starts with a checkpoint, where the user said so.
    checkpoint: bool | None = None

    @classmethod
    def of(
        cls,
        command: Sequence[str],
        variables: Mapping[str, str],
        *,
        unattended: bool,
        home: str | None,
        protect: bool | None = None,
        ssh_agent: bool = False,
        checkpoint: bool | None = None,
    ) -> RunRequest:
        """`home` is "kept", "fresh", or None for what suits the command."""
        if (agent := agent_started_by(command)) is None:
            if unattended:
                raise SbxError(
                    "--unattended is for an agent, and this command is not one that sbx knows",
                    f"leave it out, or run one of {', '.join(agent_names())}",
                )
            return cls(command, dict(variables), None, home == "kept", protect, ssh_agent, checkpoint)
        from .agents.start import AgentStart

        start = AgentStart(agent, unattended=unattended)
        given = {**start.record.variables, **variables}
        return cls(start.command(command), given, start, home != "fresh", protect is not False, ssh_agent, checkpoint)
