import sqlite3
import sys

import pytest

from support.load import Client
from support.origins import TcpOrigin, echo

if sys.platform != "linux":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def mirror(closing):
    return closing(TcpOrigin(echo))


@pytest.fixture
def forbidden(closing):
    """An origin that no rule allows."""
    return closing(TcpOrigin(echo))


@pytest.fixture
def client(sbx, forbidden):
    """The default sandbox. Whatever the fault, no denied request passes, no policy is lost and the log stays whole."""
    path = sbx.write_policy(allow=["**.origin.test", "localhost"], deny=[f"**:{forbidden.port}"])
    written = path.read_text()
    yield Client(sbx)
    sbx.stop()
    assert forbidden.connections == 0
    assert path.read_text() == written
    assert "Traceback" not in sbx.output()
    database = sqlite3.connect(f"file:{sbx.home / 'log.db'}?mode=rw", uri=True)
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    database.close()
