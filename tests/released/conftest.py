from contextlib import ExitStack

import pytest
from released.machine import Machine
from released.recording import Restored


@pytest.fixture
def machine(tmp_path):
    """A machine with today's programs, and no state yet."""
    with ExitStack() as stack:
        yield Machine(tmp_path, stack)


@pytest.fixture
def recording(machine):
    """Puts on `machine` all that the release left there, and gives the release's answers."""
    restored = Restored(machine)
    restored.restore("local")
    return restored


@pytest.fixture
def api(machine, monkeypatch):
    """The Python API, reading the state of `machine`."""
    import sbx

    for name in ("HOME", "SBX_HOME"):
        monkeypatch.setenv(name, machine.env[name])
    monkeypatch.chdir(machine.folder)
    return sbx
