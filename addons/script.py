"""The addons as a script for a mitmdump of your own: `mitmdump -s "$(sbx daemon script)"`.

When a script fails to load or is removed, mitmdump may go on serving without it, as an open proxy. So in both cases
this one ends the process. mitmdump loads the file by its path, outside the package, so imports cannot be relative.
"""

from __future__ import annotations

import os
import sys
from typing import NoReturn


def _exit_with(message: str) -> NoReturn:
    """Print the error and end the process. `sys.exit` would not: mitmproxy 11 swallows it while it loads a script."""
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def _load() -> list[object]:
    from sbx.policy.errors import SbxError
    from sbx.system.tracebacks import frames

    try:
        from sbx.addons.internals import compatibility

        compatibility.check()
        from sbx.addons.chain import make_addons
        from sbx.addons.lifecycle import SbxLifecycle
        from sbx.egress.gate import EgressGate

        gate = EgressGate()
        return [SbxLifecycle(gate), *make_addons(gate)]
    except SbxError as error:
        _exit_with(f"error: {error}\n  try: {error.remedy}" if error.remedy else f"error: {error}")
    except Exception as error:
        _exit_with("\n  ".join([f"error: the sbx addons did not load ({type(error).__name__})", *frames(error)]))


try:
    addons = _load()
except ImportError:
    _exit_with("error: this mitmdump cannot import sbx\n  try: the mitmdump that was installed along with sbx-policy")
