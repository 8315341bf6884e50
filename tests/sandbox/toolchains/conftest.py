import pytest

from support.toolchains import Developer


@pytest.fixture
def developer(box, tmp_path):
    box.policy(allow=["origin.test", "localhost"])
    return Developer(box, tmp_path / "home")
