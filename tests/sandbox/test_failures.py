"""What `sbx run` does when a file cannot be read, or one of its own processes fails."""

import marshal
import subprocess

import pytest

from sbx.sandbox import failures
from sbx.sandbox.layout import Layout
from sbx.sandbox.linux import init
from sbx.sandbox.linux.stage import python
from support.unprivileged import reachable_folder, with_mode


@pytest.fixture
def home(monkeypatch):
    with reachable_folder() as folder:
        monkeypatch.setenv("HOME", str(folder))
        yield folder


def test_an_internal_error_shows_its_type_and_frames_but_not_its_message():
    with pytest.raises(ValueError) as error:
        int("hunter2")
    shown = str(failures.explain(error.value, "it failed"))
    assert shown.startswith("it failed: internal error (ValueError) at ") and "test_failures.py:" in shown
    assert "hunter2" not in shown


def test_so_does_one_in_the_first_process(tmp_path):
    (tmp_path / "orders").write_bytes(marshal.dumps(()))
    done = subprocess.run([*python(init.__file__), "hunter2", tmp_path / "orders"], capture_output=True, text=True)
    assert done.returncode == 1 and "(ValueError)" in done.stderr and "init.py:" in done.stderr
    assert "hunter2" not in done.stderr


def test_a_login_behind_a_closed_folder_is_hidden_with_that_folder(home):
    """The sandbox runs as the folder's owner, and could open it."""
    (home / ".config" / "gh").mkdir(parents=True)
    layout = Layout()
    layout.share(str(home), "write")
    with with_mode(home / ".config", 0, home):
        layout.hide(str(home / ".config" / "gh"))
        layout.hide(str(home / ".netrc"))
    assert [layout.kind(str(home / name)) for name in (".config", ".netrc")] == ["hidden", "write"]
