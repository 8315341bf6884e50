import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from support.certificates import Authority
from support.gateway import Lab
from support.origins import NAMES, HttpOrigin
from support.programs import Sbx
from support.resolver import Resolver

pytest_plugins = ["support.selection", "support.shared_daemon"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def signals_as_at_a_prompt():
    """`&` and nohup leave signals ignored, and children inherit that. They do not inherit a handler."""
    for name in ("HUP", "INT", "QUIT", "TERM", "TSTP", "TTIN", "TTOU", "USR1", "USR2"):
        number = signal.Signals[f"SIG{name}"]
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def closing():
    """`closing(server)` gives the server back, and closes it after the test."""
    servers = []
    yield lambda server: servers.append(server) or server
    for server in servers:
        server.close()


@pytest.fixture
def resolver(closing):
    return closing(Resolver())


@pytest.fixture
def sbx(tmp_path, resolver):
    user = Sbx(tmp_path, resolver)
    yield user
    user.stop()


@pytest.fixture
def state(sbx, monkeypatch):
    """Point this process at the same folders as `sbx`, for tests that call the store directly."""
    for name in ("HOME", "SBX_HOME", "PYTHON_KEYRING_BACKEND"):
        monkeypatch.setenv(name, sbx.env[name])
    return sbx.home


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def origin(closing):
    return closing(HttpOrigin())


@pytest.fixture
def tls_origin(closing, authority):
    return closing(HttpOrigin(authority.server_context(*NAMES)))


@pytest.fixture(params=[(), ("--no-fast-path",)], ids=["fast-path", "addons"])
def path_flags(request):
    return request.param


@pytest.fixture
def proxy(sbx, path_flags):
    """A running daemon that allows origin.test, which lies on loopback."""
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start(*path_flags)
    yield sbx
    assert "level=error" not in sbx.output()


@pytest.fixture
def lab(tmp_path):
    with ExitStack() as stack:
        yield Lab(tmp_path, stack)
