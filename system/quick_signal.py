"""`signal` without its enumerations, which take a fiftieth of a hook call to build. Numbers are plain integers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

__all__ = ["signal"]
