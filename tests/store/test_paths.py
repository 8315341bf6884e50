import platformdirs
import pytest

from sbx.store import paths


@pytest.mark.parametrize("chosen", ["", "  ", "/elsewhere"])
def test_the_folders_are_the_platforms_usual_ones(monkeypatch, tmp_path, chosen):
    monkeypatch.delenv("SBX_HOME", raising=False)
    for name, value in {"HOME": str(tmp_path), "XDG_CONFIG_HOME": chosen, "XDG_STATE_HOME": chosen}.items():
        monkeypatch.setenv(name, value)
    assert paths.config_dir() == platformdirs.user_config_dir("sbx-policy")
    assert paths.state_dir() == platformdirs.user_state_dir("sbx-policy")
