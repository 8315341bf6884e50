from contextlib import ExitStack

import pytest
from agents.world import World


@pytest.fixture(scope="module")
def world():
    with ExitStack() as stack:
        yield World(stack)
