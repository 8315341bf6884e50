"""One policy and one log for all that a coding agent does to the outside world.

The names in `__all__` are the whole Python API. Both checks read the user's policy as it is now, and log nothing.
"""

from .policy.errors import SbxError
from .policy.model import DEFAULT_SANDBOX, Decision
from .system import release as _release

__version__ = _release.VERSION
__all__ = ["Decision", "SbxError", "check_command", "check_host"]


def check_host(target: str, *, sandbox: str = DEFAULT_SANDBOX) -> Decision:
    """Judge a host, `host:port` or URL, as `sbx policy check network` does. `SbxError` if it is none of these."""
    from .egress.check import check_network
    from .policy.network.hosts import parse_target
    from .store.snapshot import PolicySource

    return check_network(PolicySource().current(), sandbox, parse_target(target))


def check_command(command: str, *, sandbox: str = DEFAULT_SANDBOX) -> Decision:
    """Judge shell text, as `safebox check` does. Nothing is run, and text that cannot be analysed is refused."""
    from .guard.admission import check

    return check(command, sandbox=sandbox).decision
