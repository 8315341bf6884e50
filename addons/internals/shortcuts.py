"""A short cut for what a layer asks of its connection handler most often: running hooks, and sending bytes.

mitmproxy passes each command up through every layer, starts a task for each hook, and passes the completion down again.
Most of our hooks never wait, so they can be run on the spot. Each send also costs a TLS record and a system call, so
sends that follow each other are joined. Nothing here is needed for enforcement.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer


class StartsHooks:
    """A connection handler that can run a hook on the spot. The daemon's can, and mitmdump's cannot."""

    def start_hook(self, hook: commands.StartHook) -> bool:
        """Begin a hook, and say whether it has ended. If not, the layer must still give it as a command."""
        raise NotImplementedError


def with_shortcuts(
    handle_event: Callable[[events.Event], layer.CommandGenerator[None]], event: events.Event, handler: object
) -> layer.CommandGenerator[None]:
    """The commands that `handle_event` gives for an event, with sends joined and hooks that ended left out."""
    waiting = deque([event])
    unsent: dict[Connection, list[bytes]] = {}
    while waiting:
        hooks = []
        for command in handle_event(waiting.popleft()):
            if isinstance(command, commands.SendData):
                unsent.setdefault(command.connection, []).append(command.data)
            elif isinstance(command, commands.StartHook):
                hooks.append(command)
            else:
                if isinstance(command, commands.ConnectionCommand) and command.connection in unsent:
                    yield commands.SendData(command.connection, b"".join(unsent.pop(command.connection)))
                yield command
        # Only now, as in mitmproxy: its parsers expect to finish with an event before a hook's outcome reaches them.
        for hook in hooks:
            if isinstance(handler, StartsHooks) and handler.start_hook(hook):
                waiting.append(events.HookCompleted(hook))
            else:
                yield hook
    for connection, pieces in unsent.items():
        yield commands.SendData(connection, b"".join(pieces))
