import pytest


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
