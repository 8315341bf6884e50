"""The command that doctor prints where AppArmor restricts user namespaces. No test has a kernel that does."""

import subprocess

from sbx.sandbox import requirements
from sbx.sandbox.linux import apparmor
from support.runs import recording_stub, write_program


def test_the_remedy_stores_and_loads_a_profile_for_the_launcher_alone(tmp_path, monkeypatch):
    launcher = write_program(tmp_path / "it's {a,b}*/sbx", "")
    (tmp_path / "sbx").symlink_to(launcher)
    (tmp_path / "restriction").write_text("1\n")
    (tmp_path / "profiles").mkdir()
    monkeypatch.setattr(apparmor, "RESTRICTION", tmp_path / "restriction")
    monkeypatch.setattr(apparmor, "PROFILES", str(tmp_path / "profiles"))
    monkeypatch.setattr("sys.argv", [str(tmp_path / "sbx")])
    write_program(tmp_path / "bin/sudo", 'exec "$@"')
    recording_stub(tmp_path / "bin/apparmor_parser")

    error = requirements.no_namespaces("Permission denied")
    subprocess.run(["sh", "-c", error.remedy], env={"PATH": f"{tmp_path}/bin:/bin"}, cwd=tmp_path, check=True)

    (profile,) = (tmp_path / "profiles").iterdir()
    path = rf"{tmp_path}/it\x27s\x20\x7ba\x2cb\x7d\x2a/sbx"
    assert profile.read_text() == f"abi <abi/4.0>, profile {profile.name} {path} flags=(unconfined) {{ userns, }}\n"
    assert (tmp_path / "ran").read_text() == f"apparmor_parser --replace {profile}\n"
    assert "untested" in str(error)


def test_another_refusal_is_not_blamed_on_apparmor(tmp_path, monkeypatch):
    monkeypatch.setattr(apparmor, "RESTRICTION", tmp_path / "missing")
    assert "user.max_user_namespaces" in requirements.no_namespaces("Operation not permitted").remedy
