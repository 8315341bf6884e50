"""`sbx daemon start`, `stop`, `status` and `script`."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from ..authoring.registries.catching_up import catch_up
from ..guard.diagnostics import is_verbose
from ..policy.errors import SbxError
from ..proxy import autostart
from ..proxy.options import Options, parse_address
from ..store.daemon import control_client, spawn
from ..store.daemon import info as daemon_info
from ..store.daemon.info import DEFAULT_LISTEN, DaemonInfo
from ..store.daemon.last_start import PROXY_VARIABLE
from ..store.policies import presets
from ..store.snapshot import PolicySource
from .attributing import attributed
from .env import reachable
from .options import example, json_option, seconds
from .output import note, print_fields, print_json, report, say, short_time, timestamp
from .policy.add import comma_list
from .policy.init import PRESET, begin_with

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)
_ROLES = {"transparent": "Redirected TCP", "dns": "DNS", "metrics": "Metrics", "health": "Health"}


def _time(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """Check a length of time, and keep it as text that can be passed on to a daemon in the background."""
    return None if text is None else f"{seconds(context, parameter, text):.3f}".rstrip("0").rstrip(".") + "s"


@click.command(epilog=example("sbx daemon start -d --policy balanced", "sbx daemon start --listen 172.17.0.1:3128"))
@click.option("-d", "--detach", is_flag=True, help="Run in the background.")
@click.option("--listen", multiple=True, metavar="ADDR", help=f"The forward proxy.  [default: {DEFAULT_LISTEN}]")
@click.option("--transparent", multiple=True, metavar="ADDR", help="Accept redirected TCP here (Linux).")
@click.option("--dns", multiple=True, metavar="ADDR", help="Answer DNS here, for allowed names only.")
@click.option("--metrics", multiple=True, metavar="ADDR", help="Serve Prometheus metrics here.")
@click.option("--health", multiple=True, metavar="ADDR", help="Answer /healthz and /readyz here.")
@click.option("--policy", "preset", type=PRESET, help="Begin from this preset, if none was chosen before.")
@click.option("--resolver", metavar="ADDR", help="Ask this DNS server, not the system's resolver.")
@click.option("--upstream-ca", multiple=True, type=_FILE, metavar="FILE", help="Trust this root too, when decrypting.")
@click.option("--upstream-proxy", envvar=PROXY_VARIABLE, show_envvar=True, metavar="URL", help="Go through this proxy.")
@click.option("--upstream-bypass", multiple=True, metavar="HOSTS", help="Reach these without the upstream proxy.")
@click.option("--no-fast-path", is_flag=True, help="Send all traffic through the mitmproxy addons.")
@click.option("--drain", metavar="TIME", callback=_time, help="When stopping, give open connections this long to end.")
@click.option("--log-stdout", is_flag=True, help="Write each decision to stdout, as a line of JSON.")
@click.option("-v", "--verbose", is_flag=True, help="Also report each decision and each dropped connection.")
def start(detach: bool, preset: str | None, upstream_proxy: str | None, **given: Any) -> None:
    """Start the proxy. It stays in the foreground unless -d is given.

    After a crash, -d with no other option starts it as it was.
    """
    options = options_from(upstream_proxy, given)
    if detach and options.log_stdout:
        raise click.UsageError("--log-stdout needs the foreground; with -d, use: sbx policy log --follow --json")
    if daemon_info.is_running():
        control_client.refuse_if_suspended()
        raise SbxError("the daemon is already running", "sbx daemon status, or sbx daemon stop")
    # With --log-stdout, nothing but decisions may go there.
    with redirect_stdout(sys.stderr if options.log_stdout else sys.stdout), attributed("daemon start"):
        check_policy(preset)
    is_bare = not any(given.values()) and upstream_proxy == (os.environ.get(PROXY_VARIABLE) or None)
    if detach and is_bare and (restarted := autostart.restart_after_crash(note)):
        _announce(restarted)
        return
    if not upstream_proxy and (proxy := autostart.shell_proxy()):
        note(f"{proxy.variable} names a proxy that the daemon does not use; --upstream-proxy would go through it")
    if detach:
        # The URL may hold a password, so it is kept off the command line that `ps` shows.
        _announce(spawn.start(as_arguments(given), {PROXY_VARIABLE: upstream_proxy or ""}))
    else:
        from ..addons.internals import compatibility

        # First, because with another mitmproxy the daemon's modules may not even import.
        compatibility.check()
        from ..proxy import daemon

        daemon.run(options, (lambda _: None) if options.log_stdout else _announce)


def options_from(upstream_proxy: str | None, given: dict[str, Any]) -> Options:
    roles = {
        "forward": given["listen"] or [DEFAULT_LISTEN],
        **{key: given[key] for key in _ROLES},
    }
    if given["transparent"] and sys.platform != "linux":
        raise SbxError("transparent mode needs Linux")
    return Options(
        {role: list(map(parse_address, comma_list(addresses))) for role, addresses in roles.items() if addresses},
        parse_address(given["resolver"], default_port=53) if given["resolver"] else None,
        given["upstream_ca"],
        upstream_proxy,
        tuple(comma_list(given["upstream_bypass"])),
        not given["no_fast_path"],
        given["verbose"] or is_verbose(),
        float(given["drain"].removesuffix("s")) if given["drain"] else 0.0,
        given["log_stdout"],
    )


def as_arguments(given: dict[str, Any]) -> list[str]:
    """The options as a command line again."""
    arguments = []
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            arguments.append(flag)
        elif isinstance(value, str):
            arguments.append(f"{flag}={value}")
        elif value:
            arguments += [f"{flag}={one}" for one in value]
    return arguments


def check_policy(preset: str | None) -> None:
    snapshot = PolicySource().current()
    if snapshot.problems:
        report(snapshot.problems[0], "warning")
        note("every request is refused until that is mended", "warning")
    elif preset and (chosen := presets.chosen()) != preset:
        if chosen:
            note(f"keeping the policy that began from {chosen}; sbx policy reset starts again")
        else:
            begin_with(preset)
    elif snapshot.engine.refusal:
        note(f"every request is refused for now: {snapshot.engine.refusal.reason}")
    elif not snapshot.engine.policies:
        note("there is no policy yet, so every request is refused; choose one with: sbx policy init balanced")
    else:
        catch_up(note)


def _announce(info: DaemonInfo) -> None:
    proxy = f"http://{reachable(info.listeners['forward'][0])}"
    program = os.path.join(os.path.dirname(sys.executable), "sbx")
    for role, what in _ROLES.items():
        if role in info.listeners:
            say(f"{what}: {', '.join(info.listeners[role])}")
    say(f"The proxy is listening on {', '.join(info.listeners['forward'])}. In the shell or sandbox to be policed:")
    say(f"  export HTTPS_PROXY={proxy} HTTP_PROXY={proxy} https_proxy={proxy} http_proxy={proxy}")
    if not shutil.which("sbx") and os.path.exists(program):
        say("To have the sbx and safebox commands in another shell:")
        say(f'  export PATH={shlex.quote(os.path.dirname(program))}:"$PATH"')
    say("To see what was blocked: sbx policy log")


@click.command(epilog=example("sbx daemon stop"))
def stop() -> None:
    """Stop the proxy, once all its decisions are in the log. One started with --drain first lets connections end."""
    say("Stopped the daemon." if spawn.stop() else "The daemon was not running.")


@click.command(epilog=example("sbx daemon status --json"))
@json_option
def status(as_json: bool) -> None:
    """Say whether the proxy runs, where it listens, and what is wrong. Exits 1 if it does not run or answer."""
    if (info := daemon_info.read()) is None:
        if as_json:
            print_json({"running": False, "status": "stopped"})
        else:
            say("Status: stopped")
        sys.exit(1)
    from ..store.org import sync as org_sync

    live, sync = control_client.call({"op": "status"}), org_sync.status()
    if as_json:
        known = {"running": True, "status": "running", "pid": info.pid, "started_at": timestamp(info.started_at)}
        live["governance"] = sync.as_json() if sync else {"active": False}
        print_json({**known, "listen": info.listeners["forward"][0], "listeners": info.listeners, **live})
        return
    connections = ", ".join(f"{sandbox}: {count}" for sandbox, count in live["connections"].items())
    print_fields(
        [
            ("Status", "draining" if live.get("draining") else "running"),
            ("PID", info.pid),
            ("Started", short_time(info.started_at)),
            *((role.capitalize().replace("Dns", "DNS"), ", ".join(bound)) for role, bound in info.listeners.items()),
            ("Fast path", "on" if live["fast_path"] else "off"),
            ("Connections", connections or "none"),
            ("Log", f"{live['log_lost']} decisions lost" if live["log_lost"] else "nothing lost"),
            ("Log error", live["log_error"]),
            *(("Damaged log", f"{path} (set aside, with its decisions)") for path in live["log_set_aside"]),
            ("Messages", f"{live['messages_lost']} could not be written" if live.get("messages_lost") else ""),
            ("Governance", sync),
            ("Export", f"{live['export']['backlog']} decisions waiting" if "export" in live else ""),
            ("Export error", live.get("export", {}).get("error")),
            *(("Issuer error", f"{one['issuer']}: {one['error']}") for one in live.get("issuers", ()) if one["error"]),
            *(("Policy error", problem) for problem in live["policy_errors"]),
            *(("Still loading", path) for path in live.get("policy_loading", ())),
        ]
    )


@click.command(epilog=example('mitmdump --listen-host 127.0.0.1 -s "$(sbx daemon script)"'))
def script() -> None:
    """Print the path of the script that loads the addons into a mitmdump of your own."""
    say(os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "addons", "script.py"))
