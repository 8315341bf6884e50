import itertools

import pytest

from support.boxes import Box
from support.postgres import Database, Postgres, programs

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def postgres(authority):
    if not programs():
        pytest.skip("needs Postgres's initdb, from Debian's postgresql")
    server = Postgres(authority)
    yield server
    server.close()


@pytest.fixture(scope="module")
def _database(shared, postgres):
    shared.boxes.append(box := Box(shared, f"shop{next(_numbers)}"))
    return Database(postgres, box)


@pytest.fixture
def db(_database):
    """A module's tests share it, and each finds it with its first rows and no rules of its own."""
    _database.box.rules()
    _database.reset()
    return _database
