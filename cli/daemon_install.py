"""`sbx daemon install`: a systemd user unit, or a launchd agent."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ..policy.errors import SbxError
from ..store import files, paths
from ..store.daemon import info as daemon_info
from ..store.daemon.last_start import PROXY_VARIABLE
from . import daemon
from .options import example
from .output import say

NAME = "sbx-policy"

_UNIT = """\
[Unit]
Description=sbx-policy: the egress proxy for coding agents

[Service]
Type=exec
ExecStart={command}
{environment}Restart=on-failure
RestartSec=2

[Install]
WantedBy=default.target
"""


@click.command(
    params=[option for option in daemon.start.params if option.name != "detach"],
    epilog=example("sbx daemon install --policy balanced", "sbx daemon install --listen 3129 --print"),
)
@click.option("--print", "only_print", is_flag=True, help="Print the file, and change nothing.")
def install(only_print: bool, preset: str | None, upstream_proxy: str | None, **given: Any) -> None:
    """Write a service that starts the proxy at login, with the options of `sbx daemon start`."""
    from ..egress.dialer import UpstreamProxy

    # With a bad option the service would fail, unseen, at every start.
    options = daemon.options_from(upstream_proxy, given)
    if upstream_proxy:
        UpstreamProxy(upstream_proxy, options.upstream_bypass)
    command = [sys.executable, "-P", "-m", "sbx", "daemon", "start", *daemon.as_arguments(given)]
    # A service does not inherit the shell's variables, and must find the same state as the shell does.
    variables = {
        "SBX_HOME": os.environ.get("SBX_HOME") and paths.state_dir(),
        **{name: os.environ.get(name) for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME")},
        **{name: value for name, value in sorted(os.environ.items()) if name.startswith("OTEL_")},
        PROXY_VARIABLE: upstream_proxy,
    }
    environment = {name: value for name, value in variables.items() if value}
    if not "".join([*command, *environment.values()]).isprintable():
        raise SbxError("a path, option or variable holds a control character, which a service file cannot")
    path, text, enable = (_launchd if sys.platform == "darwin" else _systemd)(command, environment)
    if only_print:
        click.echo(text, nl=False)
        return
    # Now, and not in the service, because only the shell has the PATH and settings of the package managers.
    daemon.check_policy(preset)
    files.make_private(paths.state_dir())
    files.write_atomic(path, text)
    say(f"Wrote {path}")
    say("To start it now and at every login:")
    if daemon_info.is_running():
        say("  sbx daemon stop")
    for line in enable:
        say(f"  {line}")


def _systemd(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str, list[str]]:
    """The file's path, its text, and the commands that put it to use."""
    program, *arguments = command
    text = _UNIT.format(
        command=" ".join([_quoted(program), *(_quoted(word).replace("$", "$$") for word in arguments)]),
        environment="".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in environment.items()),
    )
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    enable = ["systemctl --user daemon-reload", f"systemctl --user enable {NAME}", f"systemctl --user restart {NAME}"]
    return os.path.join(folder, "systemd", "user", f"{NAME}.service"), text, enable


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _launchd(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str, list[str]]:
    import plistlib

    agent = {
        "Label": NAME,
        "ProgramArguments": command,
        "EnvironmentVariables": environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "StandardErrorPath": daemon_info.output_path(),
    }
    path = os.path.expanduser(f"~/Library/LaunchAgents/{NAME}.plist")
    return path, plistlib.dumps(agent).decode(), [f"launchctl bootstrap gui/{os.getuid()} {shlex.quote(path)}"]
