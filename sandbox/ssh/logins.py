"""Deciding whether the ssh agent may log a sandbox in to a server, which is known only by its key."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from ...egress.check import check_network
from ...policy.model import Decision, built_in_refusal
from ...policy.network.hosts import HostError, Target, parse_target
from ...store.log import reader as log_reader
from ...store.snapshot import PolicySource
from .known_hosts import KnownHosts

# The daemon writes the log five times a second, unless the machine is very busy.
_LOG_WAIT_SECONDS, _POLL_SECONDS = 3.0, 0.05

NOT_KNOWN = built_in_refusal(
    "ssh-agent", "the server's key is not in your known_hosts under a name that the sandbox connected to"
)


class LoginJudge:
    """The judge of one run's logins.

    A known_hosts file often holds only the hashes of names. So the names to try are those that the log says the sandbox
    has connected to, and the one that fits is then judged by the network rules as they are now.
    """

    def __init__(self, sandbox: str, known: KnownHosts) -> None:
        self._sandbox, self._known = sandbox, known
        self._connections = log_reader.Filter(sandbox, "network", since=time.time(), allowed=True)
        self._policies, self._lock = PolicySource(), threading.Lock()

    def decide(self, host_key: bytes) -> tuple[Target | None, Decision]:
        """The server that has this key, if that is known, and the decision."""
        if not self._known.knows(host_key):
            return None, NOT_KNOWN
        deadline = time.monotonic() + _LOG_WAIT_SECONDS
        while not (owners := self._known.owners(host_key, self._connected())) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        with self._lock:
            snapshot = self._policies.current()
            if not owners or not snapshot.has_sandbox(self._sandbox):
                return None, NOT_KNOWN
            decided = [(target, check_network(snapshot, self._sandbox, target)) for target in owners]
        return next((one for one in decided if one[1].allowed), decided[0])

    def _connected(self) -> Iterator[Target]:
        for row in log_reader.counters(self._connections):
            # A row with no port is a lookup, and one that is no host at all stands for rows that were folded.
            with suppress(HostError):
                if row.channel not in ("browser-open", "ssh-agent") and ":" in row.host:
                    yield parse_target(row.host)
