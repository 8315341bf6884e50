import itertools
from contextlib import closing

import pytest

from support.namespaces import need
from support.programs import Sbx
from support.resolver import Resolver
from support.runs import MOUNT_ALL, Box, need_sandboxes, recording_browser

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def host(tmp_path_factory, authority):
    """A user with a running daemon, which the tests of `sbx run` share. Each has a sandbox and rules of its own."""
    need_sandboxes()
    need("curl", "bash")
    with closing(Resolver()) as resolver:
        user = Sbx(tmp_path_factory.mktemp("host"), resolver)
        user.write_policy("mounts", text=MOUNT_ALL)
        variables, user.opened = recording_browser(user.folder)
        # The origins' CA is one of this machine's roots.
        user.env["SSL_CERT_FILE"] = authority.file
        try:
            yield user.start("--upstream-ca", authority.file, env=variables)
        finally:
            user.stop()
    assert "level=error" not in user.output()


@pytest.fixture
def box(host, tmp_path):
    return Box(host, f"box{next(_numbers)}", tmp_path / "project")


@pytest.fixture
def lone_box(sbx, tmp_path):
    """A sandbox of a user whose daemon is not started yet."""
    need_sandboxes()
    sbx.write_policy("mounts", text=MOUNT_ALL)
    return Box(sbx, "lone", tmp_path / "project")
