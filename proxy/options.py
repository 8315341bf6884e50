"""How the daemon was asked to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..policy.errors import SbxError
from ..policy.network.hosts import LOCALHOST, Target, as_address, normalise_host, split_url
from ..store.daemon.last_start import DRAIN_OPTION


class Options(NamedTuple):
    """The options of `sbx daemon start`, parsed."""

    # The addresses for each role: `forward`, `transparent`, `dns`, `metrics` or `health`.
    listeners: dict[str, list[Target]]
    resolver: Target | None = None
    upstream_cas: tuple[str, ...] = ()
    upstream_proxy: str | None = None
    upstream_bypass: tuple[str, ...] = ()
    fast_path: bool = True
    verbose: bool = False
    # For how many seconds open connections may go on once the daemon is asked to stop.
    drain: float = 0.0
    log_stdout: bool = False

    def arguments(self, bound: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
        """The command line for another daemon like this one, on the addresses that it has `bound`.

        The upstream proxy is left out, as its URL may hold a password. So is `--log-stdout`, as that daemon will run in
        the background.
        """
        values = {
            **{listener_option(role): addresses for role, addresses in bound.items()},
            "--resolver": [str(self.resolver)] if self.resolver else [],
            "--upstream-ca": self.upstream_cas,
            "--upstream-bypass": self.upstream_bypass,
            DRAIN_OPTION: [f"{self.drain:.3f}s"] if self.drain else [],
        }
        flags = {"--no-fast-path": not self.fast_path, "--verbose": self.verbose}
        return (
            *(f"{option}={value}" for option, given in values.items() for value in given),
            *(flag for flag, is_set in flags.items() if is_set),
        )


def listener_option(role: str) -> str:
    return "--listen" if role == "forward" else f"--{role}"


def parse_address(text: str, default_port: int | None = None) -> Target:
    """Read `ADDRESS:PORT`. A port alone means loopback, and port 0 any free one."""
    text = url.authority if (url := split_url(text.strip())) else text.strip()
    if default_port and not text.isdigit() and (":" not in text or text.endswith("]")):
        text = f"{text}:{default_port}"
    host, _, port = text.rpartition(":")
    if port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536:
        host = normalise_host(host or LOCALHOST)
        host = "127.0.0.1" if host == LOCALHOST else host
        if as_address(host) is not None:
            return Target(host, int(port))
    raise SbxError(f'"{text}" is not an address and a port', "write it as 127.0.0.1:3128 or [::1]:3128")
