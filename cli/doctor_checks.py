"""The checks of `sbx doctor`. They mend nothing, and connect to nothing but the daemon."""

from __future__ import annotations

import os
import shlex
import socket
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from ..apis import org_hosts
from ..authoring import unguarded_clusters
from ..authoring.trials.examples import network_outcomes
from ..credentials import index as secrets
from ..egress.check import is_the_daemon
from ..guard.integrations import agents, hook_status, shims
from ..guard.integrations.locations import SHIM_FOLDER, is_shim
from ..guard.rules.examples import refusal_for_examples
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX
from ..policy.network import rule_search
from ..policy.network.hosts import parse_target
from ..proxy import autostart
from ..store import ca, files, paths, sandboxes, settings
from ..store.daemon import control_client, last_start
from ..store.daemon import info as daemon_info
from ..store.files import read_text
from ..store.log import reader as log_reader
from ..store.log import writer as log_writer
from ..store.org import enrolment as org_enrolment
from ..store.org import sync as org_sync
from ..store.policies import profiles
from ..store.snapshot import PolicySource
from ..store.variable_names import CA_VARIABLES

# A problem stops something that is in use; a warning may; a note is about something that is simply not set up.
Status = Literal["ok", "note", "warning", "problem"]
Outcome = tuple[Status, str, str]

_START = "sbx daemon start -d"
_USE_ENV = 'eval "$(sbx env)"'
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")


class Result(NamedTuple):
    name: str
    status: Status
    detail: str
    remedy: str


def _daemon() -> Iterator[Outcome]:
    unused = autostart.unused_shell_proxy()
    start = unused.start_command if unused else _START
    if (info := daemon_info.read()) is None:
        if last_start.load():
            yield "problem", "not running, as it was killed; it starts again with the options that it had", _START
            return
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(parse_target(daemon_info.DEFAULT_LISTEN))
            except OSError:
                taken = f"not running, and another program holds {daemon_info.DEFAULT_LISTEN}"
                yield "problem", taken, start if "--listen" in start else f"{start} --listen 127.0.0.1:3129"
            else:
                yield "problem", "not running", start
        return
    live = control_client.call({"op": "status"})
    listening = "; ".join(f"{role} on {', '.join(bound)}" for role, bound in info.listeners.items())
    yield "ok", f"running as pid {info.pid}; {listening}", ""
    if unused:
        detail = f"it does not go through the proxy that {unused.variable} names, so it may reach nothing outside"
        yield "warning", detail, f"sbx daemon stop && {start}"
    if live["log_error"]:
        yield "problem", f"it cannot write the log: {live['log_error']}", f"free some space for {paths.log_path()}"
    export = live.get("export", {})
    if export.get("error"):
        remedy = "check the collector, and the OTEL_EXPORTER_OTLP variables that the daemon started with"
        yield "warning", f"decisions are not being exported: {export['error']}", remedy
    if export.get("rejected"):
        yield "warning", f"the collector rejected {export['rejected']} decisions", "check its limits on age and size"


def _proxy_variables() -> Iterator[Outcome]:
    given = {name: value for name in _PROXY_VARIABLES if (value := os.environ.get(name))}
    if not given:
        yield "note", "not set, so this shell's programs do not go through the proxy", _USE_ENV
    elif proxy := autostart.shell_proxy():
        # Pointing the shell at a daemon that has no way out would only cut the shell off too.
        remedy = "" if autostart.unused_shell_proxy() else _USE_ENV
        yield "warning", f"{proxy.variable} names another proxy, so only programs in sbx run are policed", remedy
    elif other := [name for name, url in given.items() if not _is_ours(url)]:
        # The value is not shown, as it may hold a password.
        yield "warning", f"{', '.join(other)}: not the address of the running daemon", _USE_ENV
    elif stale := [name for name, url in given.items() if not _login_holds(url)]:
        yield "problem", f"{', '.join(stale)}: the sandbox or its token is not known", 'eval "$(sbx env NAME)"'
    elif "*" in {os.environ.get(name, "").strip() for name in ("NO_PROXY", "no_proxy")}:
        yield "warning", "NO_PROXY is *, which turns the proxy off", _USE_ENV
    elif unset := [name for name in _PROXY_VARIABLES if name not in given]:
        yield "warning", f"{', '.join(unset)}: not set, so some programs go round the proxy", _USE_ENV
    else:
        yield "ok", "they point at the daemon", ""


def _is_ours(url: str) -> bool:
    with suppress(SbxError):
        return is_the_daemon(parse_target(url))
    return False


def _login_holds(url: str) -> bool:
    parts = urlsplit(url)
    if not parts.username:
        return True
    tokens = {sandbox.name: sandbox.token for sandbox in sandboxes.load_all()}
    return tokens.get(unquote(parts.username)) == unquote(parts.password or "")


def _ca_trust() -> Iterator[Outcome]:
    if not os.path.exists(ca.key_path()):
        yield "ok", "no CA has been needed yet", ""
        return
    if ca.load().certificate.not_valid_after_utc.timestamp() < time.time():
        yield "problem", "the CA has expired", f"move {os.path.dirname(ca.key_path())} aside, then: {_USE_ENV}"
        return
    ours = files.read_text(ca.certificate_path()).strip()
    lacking = [name for name in CA_VARIABLES if not _holds(os.environ.get(name, ""), ours)]
    proxied = any(_is_ours(os.environ.get(name, "")) for name in _PROXY_VARIABLES)
    decrypts = secrets.load().secrets or any(
        rule_search.http_rules(policy.network) for policy in PolicySource().current().engine.policies
    )
    if not lacking:
        yield "ok", "this shell's programs trust the proxy's CA", ""
    elif proxied and decrypts:
        named = ", ".join(lacking[:3]) + (", …" if len(lacking) > 3 else "")
        yield "warning", f"{named}: without the CA, so hosts with a secret or an HTTP rule will fail", _USE_ENV
    else:
        yield "note", "this shell does not trust the CA, which only decrypted hosts need", ""


def _holds(path: str, certificate: str) -> bool:
    with suppress(SbxError):
        return certificate in files.read_text(path)
    return False


def _policy_files() -> Iterator[Outcome]:
    snapshot = PolicySource().current()
    for problem in snapshot.problems:
        yield "problem", str(problem), problem.remedy or "mend the file, or move it aside"
    # The guard refuses every command of a sandbox that such a rule applies to.
    wrong = [refusal for policy in snapshot.engine.policies if (refusal := refusal_for_examples([policy]))]
    for refusal in wrong:
        yield "problem", f"{refusal.reason}, so the guard refuses every command under this policy", refusal.remedy
    local = (policy for policy in snapshot.engine.policies if policy.source == "local" and not snapshot.problems)
    outcomes = (outcome for policy in local for outcome in network_outcomes(policy, read_text(policy.file)))
    for outcome in (outcome for outcome in outcomes if not outcome.passed):
        yield "problem", outcome.failure, "correct the rule or the example"
    if not snapshot.problems and not wrong:
        count = len(snapshot.engine.policies)
        yield ("ok", f"{count} loaded", "") if count else ("warning", "there are none", "sbx policy init balanced")
    for mistake in snapshot.engine.identities.mistakes.values():
        yield "problem", f"{mistake}, so its tokens are refused", mistake.remedy
    known = profiles.defined(snapshot)
    for sandbox in () if snapshot.engine.refusal else snapshot.sandboxes.values():
        if sandbox.profile and sandbox.profile not in known:
            gone = f"the profile {sandbox.profile} is gone, so sandbox {sandbox.name} has none of its rules"
            yield "warning", gone, "sbx policy profile ls, then create the sandbox again"


def _settings() -> Iterator[Outcome]:
    stored, engine = settings.load(), PolicySource().current().engine
    governance = engine.governance
    for gap in org_hosts.gaps(engine.policies, stored):
        yield "warning" if gap.serious else "note", gap.sentence, gap.remedy
    for key, sentence in stored.inactive(governance).items():
        yield "warning", sentence, f"sbx settings unset {key}"
    if stored.in_force(governance).wire_decrypt == "never":
        yield (
            "note",
            "wire.decrypt is never, so command rules do not stop calls to endpoints such as AWS's",
            "sbx settings unset wire.decrypt",
        )


def _clusters() -> Iterator[Outcome]:
    snapshot = PolicySource().current()
    try:
        unguarded = unguarded_clusters.find(snapshot, list(dict.fromkeys([DEFAULT_SANDBOX, *snapshot.sandboxes])))
    except SbxError as error:
        yield "warning", f"it is not known which clusters are guarded: {error}", error.remedy
        return
    for one in unguarded:
        yield "warning", one.sentence, one.remedy
    if not unguarded:
        yield "ok", "no sandbox can reach a cluster of your kubeconfig unguarded", ""


def _log() -> Iterator[Outcome]:
    log_reader.last_event_id()
    if lost := log_writer.lost_by_append():
        yield "warning", f"{lost} decisions could not be written", "check for a full disk, then delete log.lost"
    else:
        yield "ok", paths.log_path(), ""


def _file_modes() -> Iterator[Outcome]:
    state, policies = paths.state_dir(), paths.policies_dir()
    private = [ca.key_path(), *files.listing(sandboxes.folder(), ".json")]
    for folder, _, names in os.walk(paths.state_path("secrets")):
        private += [os.path.join(folder, name) for name in names]
    guarded = [state, paths.config_dir(), policies, *files.listing(policies, ".toml")]
    cases: list[tuple[Status, list[str], str, str]] = [
        ("problem", _with_mode(private, 0o077), "open to other users", "go-rwx"),
        ("problem", _with_mode(guarded, stat.S_IWOTH), "writable by any user", "go-w"),
        ("warning", _with_mode([state], 0o077), "not private", "700"),
    ]
    for status, found, fault, mode in cases:
        if found:
            yield status, f"{', '.join(found)}: {fault}", shlex.join(["chmod", mode, *found])
    if not any(found for _, found, _, _ in cases):
        yield "ok", "keys, tokens and secrets are private", ""


def _with_mode(candidates: list[str], bits: int) -> list[str]:
    return [path for path in dict.fromkeys(candidates) if os.path.exists(path) and os.stat(path).st_mode & bits]


def _org_sync() -> Iterator[Outcome]:
    machine = [os.path.dirname(org_enrolment.MACHINE_FILE), org_enrolment.MACHINE_FILE]
    if os.path.exists(machine[1]) and (_with_mode(machine, 0o022) or any(os.stat(path).st_uid for path in machine)):
        remedy = f"sudo chown root {shlex.join(machine)} && sudo chmod go-w {shlex.join(machine)}"
        yield "problem", f"{machine[1]}: a user other than root can change it", remedy
    if (sync := org_sync.status()) is None:
        yield "ok", "local policy only", ""
    elif sync.ok:
        yield "ok", str(sync), ""
    else:
        yield "warning" if sync.state == "FAILED" else "problem", str(sync), "sbx policy refresh"


def _shims() -> Iterator[Outcome]:
    first = shims.shim_status()
    # Shims in a folder of the user's choice can only be found through PATH.
    first |= {tool: True for tool in shims.guarded_programs() if any(map(is_shim, shims.on_path(tool)[:1]))}
    if not first:
        yield "note", "there are none", "safebox setup"
    elif behind := [tool for tool, is_first in first.items() if not is_first]:
        remedy = f'export PATH={shlex.quote(os.path.expanduser(SHIM_FOLDER))}:"$PATH"'
        yield "warning", f"{', '.join(behind)}: PATH does not find the shim first, so nothing guards them", remedy
    else:
        yield "ok", f"first on PATH for {', '.join(first)}", ""


def _agent_hooks() -> Iterator[Outcome]:
    in_use = [agent for agent in agents.agents_with_hooks() if agent.is_set_up()]
    problems = {agent.name: hook_status.problems_on_host(agent) for agent in in_use}
    for problem in (problem for found in problems.values() for problem in found):
        yield "warning", str(problem), problem.remedy
    if hooked := [name for name, found in problems.items() if not found]:
        yield "ok", f"installed for {', '.join(hooked)}", ""
    elif not in_use:
        yield "note", "no agent's settings were found", ""


def _sandboxing() -> Iterator[Outcome]:
    from ..sandbox.requirements import missing

    lacking = missing()
    for error in lacking:
        yield "warning" if sys.platform == "linux" else "note", str(error), error.remedy
    if not lacking:
        yield "ok", "user namespaces, bubblewrap and nft are there", ""


def _mitmproxy() -> Iterator[Outcome]:
    found = f"{version('mitmproxy')} on Python {sys.version_info.major}.{sys.version_info.minor}"
    if sys.version_info < (3, 12):
        yield "warning", f"{found} is old and gets no security fixes", "install with Python 3.12 or later"
    else:
        yield "ok", found, ""


_CHECKS: dict[str, Callable[[], Iterator[Outcome]]] = {
    "daemon": _daemon,
    "proxy variables": _proxy_variables,
    "CA trust": _ca_trust,
    "policy files": _policy_files,
    "settings": _settings,
    "clusters": _clusters,
    "org sync": _org_sync,
    "log": _log,
    "file modes": _file_modes,
    "shims": _shims,
    "agent hooks": _agent_hooks,
    "sbx run": _sandboxing,
    "mitmproxy": _mitmproxy,
}


def run_all() -> list[Result]:
    results = []
    for name, check in _CHECKS.items():
        try:
            for outcome in check():
                results.append(Result(name, *outcome))
        except (SbxError, OSError) as error:
            results.append(Result(name, "problem", str(error), getattr(error, "remedy", "")))
    return results
