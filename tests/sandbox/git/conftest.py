from contextlib import ExitStack

import pytest

from support.developer import UNPRIVILEGED, Developer, Workstation


@pytest.fixture(scope="session")
def workstations(authority):
    """`workstations(uid)` gives the machine of that user, whose daemon `Sbx.start()` starts on first use."""
    made = {}
    with ExitStack() as stack:
        yield lambda uid: made.get(uid) or made.setdefault(uid, Workstation(stack, authority, uid))


@pytest.fixture
def dev(workstations):
    return Developer(workstations(UNPRIVILEGED))


@pytest.fixture(params=[UNPRIVILEGED, 0], ids=["unprivileged", "root"])
def any_dev(workstations, request):
    return Developer(workstations(request.param))
