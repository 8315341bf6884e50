"""Where the copies of the user's settings go, and when they are left behind."""

from sbx.sandbox.layout import Layout
from sbx.sandbox.toolchains.settings import carry
from support.toolchains import PASSWORD, write
from support.unprivileged import reachable_folder, with_mode


def test_settings_that_are_left_behind_are_named_and_not_quoted(monkeypatch):
    with reachable_folder() as home:
        monkeypatch.setattr("os.environ", {"HOME": str(home)})
        write(home / ".pip/pip.conf", f"index-url = https://me:{PASSWORD}@mirror.test\n")
        write(home / ".npmrc", "registry=https://mirror.test\n")
        (home / ".cargo").mkdir()
        with with_mode(home / ".cargo", 0, home):
            carried = carry(Layout(), [str(home / "project")], {"HOME": str(home), "PATH": ""}, lambda _path: False)
    pip, cargo = (warning for warning in carried.warnings if warning.startswith("your settings"))
    assert carried.home_files == {".npmrc": "registry=https://mirror.test\n"}
    assert pip.endswith("pip.conf are not copied into the sandbox: the file is not valid at line 1")
    assert "cannot be read: Permission denied" in cargo


def test_a_kept_home_keeps_its_own_changes_until_the_users_file_changes(developer):
    npmrc = developer.has(".npmrc", "registry=https://one.test/\n")
    go = developer.has(".config/go/env", "GOPRIVATE=corp.test\n")
    developer.inside("echo fund=false >> ~/.npmrc", "--home", "kept")
    go.unlink()
    shown = developer.inside("cat ~/.npmrc; ls ~/.config/go", "--home", "kept")
    assert shown == "registry=https://one.test/\nfund=false\n"
    npmrc.write_text("registry=https://two.test/\n")
    assert developer.inside("cat ~/.npmrc", "--home", "kept") == "registry=https://two.test/\n"


def test_the_home_folder_as_a_workspace_shows_clean_copies_and_keeps_its_files(developer):
    text = f'index-url = "https://me:{PASSWORD}@mirror.test/"\n'
    settings = developer.has(".config/uv/uv.toml", text)
    developer.has(".gem/credentials", PASSWORD)
    shown = developer.inside("cat ~/.config/uv/uv.toml", "--workspace", str(developer.home))
    assert (shown, settings.read_text()) == ('index-url = "https://mirror.test/"\n', text)


def test_a_denied_file_and_a_link_from_the_workspace_bring_nothing(developer, tmp_path):
    developer.has(".npmrc", "registry=https://denied.test/\n")
    denial = f'[[filesystem]]\ndecision = "deny"\nresources = ["{developer.home}/.npmrc"]\n'
    developer.box.policy(text=denial)
    (developer.project / "versions").symlink_to(write(tmp_path / "private", PASSWORD))
    (developer.home / ".tool-versions").symlink_to(developer.project / "versions")
    assert developer.inside("ls -A ~ | grep -c -e npmrc -e tool-versions || true") == "0\n"
