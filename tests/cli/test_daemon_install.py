import os
import plistlib
import shlex
import shutil
import stat
import sys

import pytest
from click.testing import CliRunner

from sbx.cli.daemon_install import install

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="writes a systemd unit")


@pytest.fixture
def unit(sbx):
    return sbx.folder / "home/.config/systemd/user/sbx-policy.service"


def setting(unit, name):
    return [line.partition("=")[2] for line in unit.read_text().splitlines() if line.startswith(f"{name}=")]


@linux_only
def test_the_units_command_starts_a_daemon_with_the_options_and_the_preset(sbx, unit):
    said = sbx("daemon", "install", "--policy", "allow-all", "--no-fast-path", "--listen", "127.0.0.1:0").stdout
    assert "systemctl --user enable sbx-policy" in said
    assert setting(unit, "Environment") == [f'"SBX_HOME={sbx.home}"']
    command = shlex.split(*setting(unit, "ExecStart"))
    start = command.index("daemon")
    sbx.start(*command[start + 2 :], program=command[:start])
    assert sbx.json("daemon", "status")["fast_path"] is False
    assert sbx.json("policy", "check", "network", "a.example")["rule_id"] == "default-allow-all"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit_with_awkward_paths_and_a_password_stays_private(sbx, unit):
    (sbx.folder / 'our "$CA" 100%.pem').touch()
    options = ["--upstream-ca", 'our "$CA" 100%.pem', "--upstream-proxy", "http://me:p%40ss@127.0.0.1:9"]
    assert "p%40ss" not in sbx("daemon", "install", *options).stdout
    assert setting(unit, "ExecStart")[0].endswith(f'"--upstream-ca={sbx.folder}/our \\"$$CA\\" 100%%.pem"')
    assert '"SBX_UPSTREAM_PROXY=http://me:p%%40ss@127.0.0.1:9"' in setting(unit, "Environment")
    assert stat.S_IMODE(unit.stat().st_mode) == 0o600
    verified = sbx.run("systemd-analyze", "--user", "verify", unit, env={"XDG_RUNTIME_DIR": str(sbx.folder)})
    assert "sbx-policy" not in verified.stderr


@linux_only
def test_printing_and_bad_options_write_nothing(sbx, unit):
    assert "[Service]" in sbx("daemon", "install", "--print", "--policy", "deny-all").stdout
    for bad in (["--listen=nowhere"], ["--upstream-bypass=a.example\nExecStartPre=x"], ["--upstream-proxy=socks5://a"]):
        assert sbx("daemon", "install", *bad, check=False).stderr.startswith("error: ")
    assert not unit.exists()
    assert not sbx.home.exists()


def test_the_service_exports_as_the_shell_s_daemon_would(sbx):
    printed = sbx("daemon", "install", "--print", env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}).stdout
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in printed and "http://127.0.0.1:4318" in printed


def test_on_macos_it_is_a_launchd_agent(sbx, state, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    said = CliRunner().invoke(install, ["--listen", "3129"], catch_exceptions=False).stdout
    agent = plistlib.loads((sbx.folder / "home/Library/LaunchAgents/sbx-policy.plist").read_bytes())
    assert agent["ProgramArguments"][-3:] == ["daemon", "start", "--listen=3129"]
    assert agent["EnvironmentVariables"]["SBX_HOME"] == str(state)
    assert f"launchctl bootstrap gui/{os.getuid()} " in said
