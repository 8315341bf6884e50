"""Fixtures for the tests of decrypted traffic: one daemon for a module, and a sandbox on it for each test."""

import itertools

import pytest

from support.boxes import Box
from support.programs import Sbx
from support.resolver import Resolver

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def shared(tmp_path_factory, authority):
    """A daemon for a whole module. Once it has stopped, no secret of any test may be in its log or its output."""
    resolver = Resolver()
    user = Sbx(tmp_path_factory.mktemp("shared"), resolver)
    user.env["AWS_EC2_METADATA_DISABLED"] = "true"
    user.write_policy("loopback", allow=["localhost"])
    user.start("--upstream-ca", authority.file)
    user.boxes = []
    yield user
    user.stop()
    resolver.close()
    values = user.home / "secrets" / "values"
    kept = [path for path in user.home.rglob("*") if path.is_file() and path.parent != values]
    written = b"".join(path.read_bytes() for path in (*kept, user.folder / "daemon.out"))
    assert [value for box in user.boxes for value in box.values if value.encode() in written] == []
    assert "Traceback" not in user.output()
    assert "internal error" not in user.output()


@pytest.fixture
def new_box(shared):
    def make(*hosts):
        box = Box(shared, f"box{next(_numbers)}")
        box.allow(*hosts)
        shared.boxes.append(box)
        return box

    return make


@pytest.fixture
def box(new_box):
    """A sandbox that may reach the test origins."""
    return new_box("**.test")


@pytest.fixture
def setting(shared):
    """`setting(key, value)` holds until the test ends."""
    changed = set()
    yield lambda key, value: changed.add(key) or shared("settings", "set", key, value)
    for key in changed:
        shared("settings", "unset", key)


@pytest.fixture(scope="session")
def session():
    """Of botocore. It keeps the service models that it has read."""
    from support.aws_calls import new_session

    return new_session()


@pytest.fixture(scope="session")
def _moto(authority):
    from support.aws_origin import AwsOrigin

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        origin = AwsOrigin(authority)
        yield origin
        origin.close()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real API server, whose CA no daemon is told of. Tests share it, so each works in namespaces of its own."""
    from support.certificates import Authority
    from support.kubernetes import KubeApiServer

    folder = tmp_path_factory.mktemp("cluster")
    server = KubeApiServer(folder, Authority(folder))
    yield server
    server.close()


@pytest.fixture
def namespace(cluster):
    """`namespace("web")` makes one whose name begins so, and gives that name."""

    def make(start):
        return cluster.create("namespaces", "", f"{start}-{next(_numbers)}").rpartition("/")[2]

    return make


@pytest.fixture
def moto(_moto):
    _moto.calls.clear()
    return _moto


@pytest.fixture
def aws(box, moto, session):
    """A sandbox whose AWS keys are placeholders."""
    from support.aws_box import AwsBox

    return AwsBox(box, moto, session)
