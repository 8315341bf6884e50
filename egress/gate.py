"""The steps that every connection goes through, whoever carries its bytes: judge, resolve, judge, dial, record, watch.

The mitmproxy addons, the fast path and the DNS server all use one `EgressGate`, so they cannot disagree.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import structlog

from ..apis.decide import ApiPolicy
from ..credentials.bindings import SecretSource
from ..credentials.value_cache import SecretCache
from ..guard.command_policy import command_policy
from ..guard.running import Exceptions
from ..policy.approvals import answer_counts
from ..policy.errors import SbxError
from ..policy.model import (
    Cause,
    Decision,
    Grant,
    Lifetime,
    Subject,
    built_in_refusal,
    default_deny,
)
from ..policy.network.addresses import Address
from ..policy.network.hosts import Target
from ..policy.network.view import OWN_LISTENER, NetworkView
from ..store import files, settings
from ..store.approvals import grants as approvals
from ..store.approvals import runs
from ..store.daemon.outbound import USUAL_ROUTE
from ..store.daemon.own_listeners import OwnListeners
from ..store.log.events import Channel, Event
from ..store.log.recorder import Recorder
from ..store.snapshot import PolicySource, Snapshot
from .attempt import Attempt, Caller, Inspection, Refused, Unreachable
from .connection_limits import ConnectionLimiter
from .dialer import UpstreamProxy, dial
from .dns_history import DnsHistory
from .errors import log_internal_error, refusal_for
from .identity import lapsed
from .inspection import api_policy, decide_inspection, settings_for
from .measurements import Measurements
from .resolver import Resolver
from .tokens import TokenVerifier

SWEEP_SECONDS = 0.25
# A tunnel is logged once its first bytes show what it carries, or after this long without any.
_QUIET_SECONDS = 0.4
# A client that has left looks like one that only finished sending, so a stalled origin would keep its tunnel for ever.
HALF_CLOSED_SECONDS = 60.0

UNREADABLE = built_in_refusal("unreadable", "a rule needs to see the requests, and this connection cannot be read")
_SPENT = default_deny("domain-blocked")
REMOVED = built_in_refusal("unknown-sandbox", "the sandbox was removed")

_VERBOSE_FIELDS = ("sandbox", "host", "channel", "verdict", "rule", "reason", "method", "path", "detail")

log = structlog.get_logger()


class EgressGate:
    """The way out for every connection. It holds the current policy, the resolver, the log and the open attempts.

    The engine decides. The gate adds what a live connection needs: lookups, dialling, spending approvals, logging, and
    cutting what a change of policy no longer allows.
    """

    def __init__(self, resolver: Resolver | None = None, upstream_proxy: UpstreamProxy | None = None) -> None:
        self.resolver = resolver or Resolver()
        self.recorder = Recorder()
        self.limiter = ConnectionLimiter()
        self.measurements = Measurements()
        # True once the daemon is only waiting for open connections to end.
        self.draining = False
        self.tokens = TokenVerifier()
        # How requests to an organisation's approval endpoint leave.
        self.route = USUAL_ROUTE
        self.dns_history = DnsHistory()
        self.own_listeners = OwnListeners()
        self.settings = settings.watch()
        self.secrets = SecretSource()
        self.secret_values = SecretCache()
        self._upstream_proxy = upstream_proxy
        self._source = PolicySource(large_files="background")
        self._api_policies: dict[Subject, ApiPolicy] = {}
        self._api_policies_from: Snapshot | None = None
        self._watched: set[Attempt] = set()
        self._unlogged: set[Attempt] = set()
        self._half_closed: dict[Attempt, float] = {}
        self._reported: set[str] = set()
        self._swept: Snapshot | None = None
        self._swept_settings: tuple[files.Stamp, ...] = ()
        self._just_refreshed = False
        # Within `one_refresh`, what has been decided from the settings and the secrets.
        self._inspections: dict[tuple[Caller, Target, Grant | None], Inspection] = {}
        self.snapshot = self._source.current()
        self.recorder.serial_in_force = lambda: self.snapshot.bundle_serial

    def refresh(self) -> Snapshot:
        """Bring `snapshot` up to date. Call it once before each connection, request or lookup is judged."""
        if not self._just_refreshed:
            self.snapshot = self._source.current()
        return self.snapshot

    @contextmanager
    def one_refresh(self) -> Iterator[None]:
        """Look at the files once for connections that have all arrived already. The block must not await."""
        # Should this fail, each connection tries for itself and is refused.
        with suppress(Exception):
            self.refresh()
            self._just_refreshed = True
        try:
            yield
        finally:
            self._just_refreshed = False
            self._inspections.clear()

    def problems(self) -> list[SbxError]:
        """The files that do not load now."""
        with suppress(SbxError):
            self.settings.current()
        return [*self.refresh().problems, *filter(None, [self.settings.problem, self.secrets.mounted_problem()])]

    def known_problems(self) -> list[SbxError]:
        """As `problems`, but as they were last seen. It reads no file, so any thread may ask."""
        return [*self.snapshot.problems, *filter(None, [self.settings.problem, self.secrets.last_mounted_problem])]

    def loading(self) -> list[str]:
        """The large files that have changed, and whose previous versions serve until they are read."""
        self.refresh()
        return self._source.loading

    def view(self, attempt: Attempt) -> NetworkView:
        return self.snapshot.engine.network(self.snapshot.subject(attempt.caller.sandbox), attempt.grant)

    def check_host(self, attempt: Attempt) -> None:
        """Judge the name, and the request if there is one. Nothing has been looked up yet."""
        began = time.perf_counter()
        decision = self._judge(attempt)
        self.measurements.decided_in(time.perf_counter() - began)
        if decision.cause is Cause.APPROVAL and attempt.grant is None:
            grant = next(grant for grant in self.snapshot.engine.grants if grant.id == decision.rule_id)
            decision = decision if approvals.spend(grant) else _SPENT
            attempt.grant = grant if grant.lifetime is Lifetime.ONCE else None
        if not decision.allowed:
            raise Refused(decision)
        attempt.decision = decision

    def may_wait(self, error: Exception) -> bool:
        """Whether this is the refusal of an unmatched host, and the settings have such a host wait for an answer."""
        if not isinstance(error, Refused) or error.decision.cause is not Cause.NO_RULE or self.snapshot.engine.governed:
            return False
        with suppress(SbxError):
            return self.settings.current().approvals_wait > 0
        return False

    def inspection(self, attempt: Attempt) -> Inspection:
        key = attempt.caller, attempt.target, attempt.grant
        if (known := self._inspections.get(key)) is None:
            known = decide_inspection(
                self.view(attempt), self.api_policy(attempt.caller), self.secrets, attempt.caller, attempt.target
            )
            if self._just_refreshed:
                self._inspections[key] = known
        return known

    def api_policy(self, caller: Caller) -> ApiPolicy:
        if self._api_policies_from is not self.snapshot:
            self._api_policies_from, self._api_policies = self.snapshot, {}
        subject = self.snapshot.subject(caller.sandbox)
        if subject not in self._api_policies:
            self._api_policies[subject] = api_policy(self.snapshot, self._in_force(caller), subject)
        # The settings change apart from the snapshot.
        policy, in_force = self._api_policies[subject], self._in_force(caller)
        return policy if policy.settings is in_force else policy._replace(settings=in_force)

    def exceptions(self, caller: Caller) -> Exceptions:
        commands = command_policy(self.snapshot, self.snapshot.subject(caller.sandbox))
        recorded = runs.current(caller.sandbox)
        counted = [run for run in recorded if answer_counts(commands.policies, run.rule_id, run.approval)]
        return Exceptions(commands, counted)

    def upstream_proxy_for(self, target: Target) -> UpstreamProxy | None:
        return self._upstream_proxy if self._upstream_proxy and self._upstream_proxy.carries(target) else None

    async def check_addresses(self, attempt: Attempt) -> None:
        """Resolve an allowed name, unless its addresses are given, and keep those that may be reached."""
        try:
            found = attempt.addresses or await self.resolver.resolve(attempt.target.host, attempt.caller.sandbox)
        except Unreachable:
            # Behind a company proxy, outside names often resolve only there.
            if not self.upstream_proxy_for(attempt.target):
                raise
            found = []
        refusals = self._address_refusals(attempt, found)
        if not any(refusals):
            attempt.addresses = found
            return
        attempt.addresses = [address for address, refusal in zip(found, refusals, strict=True) if refusal is None]
        if OWN_LISTENER in refusals:
            raise Refused(OWN_LISTENER)
        # An upstream proxy resolves the name again and may pick any of its addresses, so all of them must pass.
        if (refusal := next(filter(None, refusals), None)) and (
            not attempt.addresses or self.upstream_proxy_for(attempt.target)
        ):
            raise Refused(refusal)

    async def connect(self, attempt: Attempt, *, plain_http: bool = False) -> socket.socket:
        """Connect to a checked address. An upstream proxy is sent `plain_http` as it is, and tunnels all else."""
        if (upstream_proxy := self.upstream_proxy_for(attempt.target)) is None:
            if not attempt.addresses:
                raise Unreachable("no address was judged")
            sock, attempt.address = await dial(attempt.addresses, attempt.target.port)
            return sock
        try:
            addresses = await self.resolver.resolve(upstream_proxy.target.host)
            if any(self.own_listeners.include(address, upstream_proxy.target.port) for address in addresses):
                raise Unreachable("it is this daemon itself; start the daemon with another --upstream-proxy")
            sock, _ = await dial(addresses, upstream_proxy.target.port)
        except Unreachable as error:
            raise Unreachable(f"the upstream proxy {upstream_proxy.target} cannot be reached: {error}") from None
        try:
            if not plain_http:
                await upstream_proxy.tunnel(sock, attempt.target)
        except BaseException:
            sock.close()
            raise
        return sock

    async def open_tunnel(self, attempt: Attempt) -> None:
        """Check a tunnel's host and addresses, and connect it. It is logged even if it never carries a byte."""
        self.check_host(attempt)
        await self.check_addresses(attempt)
        attempt.socket = await self.connect(attempt)
        self.log_later(attempt)

    def log_later(self, attempt: Attempt) -> None:
        """Keep an allowed attempt's row until its outcome is known. At the latest it is logged when released."""
        self._unlogged.add(attempt)

    def record(self, attempt: Attempt, decision: Decision | None = None, channel: Channel | None = None) -> None:
        """Log a refusal, or the attempt's own decision if that is not logged yet."""
        self._unlogged.discard(attempt)
        if decision is None and attempt.log_entry is None:
            decision = attempt.decision
        if decision is None:
            return
        event = self.event(attempt, decision, channel)
        if log.is_enabled_for(logging.DEBUG):
            log.debug("decided", **{field: getattr(event, field) for field in _VERBOSE_FIELDS})
        receipt = self.recorder.record(event)
        attempt.log_entry = attempt.log_entry or receipt

    def event(self, attempt: Attempt, decision: Decision, channel: Channel | None = None) -> Event:
        method, path = "", ""
        if attempt.request:
            method, path = attempt.request.methods[0], attempt.request.target.partition("?")[0]
        sandbox, channel = attempt.caller.sandbox, channel or attempt.channel
        like = _event_like(decision, sandbox, attempt.target, channel, method, path.partition("#")[0], attempt.address)
        return Event(time.time(), *like[1:])

    def skip_tunnel_log(self, attempt: Attempt) -> None:
        """A tunnel whose requests are each logged needs no row of its own."""
        self._unlogged.discard(attempt)

    def count(self, attempt: Attempt, sent: int, received: int) -> None:
        if attempt.log_entry:
            self.recorder.add_bytes(attempt.log_entry, sent, received)
        if received and attempt in self._half_closed:
            self.half_closed(attempt)

    def half_closed(self, attempt: Attempt) -> None:
        """The client will send no more. The tunnel is cut once the origin has been silent for long too."""
        self._half_closed[attempt] = time.monotonic() + HALF_CLOSED_SECONDS

    def watch(self, attempt: Attempt, abort: Callable[[], object]) -> None:
        """Have `abort` called if the policy stops allowing this attempt, or stopped while it was connecting."""
        attempt.abort = abort
        self._watched.add(attempt)
        if attempt.snapshot is not self._swept:
            self._swept = None

    def release(self, attempt: Attempt) -> None:
        self._watched.discard(attempt)
        self._half_closed.pop(attempt, None)
        attempt.abort = None
        if attempt in self._unlogged:
            self.record(attempt)
        if attempt.socket:
            attempt.socket.close()
            attempt.socket = None

    async def keep_watch(self) -> None:
        """Run for as long as the proxy does."""
        while True:
            try:
                self._sweep()
            except Exception as error:
                log_internal_error(error)
            await asyncio.sleep(SWEEP_SECONDS)

    def close(self) -> None:
        for attempt in list(self._unlogged):
            self.record(attempt)
        self.recorder.close()

    def _in_force(self, caller: Caller) -> settings.Settings:
        return settings_for(self.settings.current(), self.snapshot, self.secrets, caller.sandbox)

    def _judge(self, attempt: Attempt) -> Decision:
        attempt.snapshot = self.snapshot
        if attempt.caller.claims and (refusal := lapsed(self.snapshot, self.tokens, attempt.caller)):
            return refusal
        if not self.snapshot.has_sandbox(attempt.caller.sandbox):
            return REMOVED
        methods, path = attempt.request or ((), "")
        decision = self.view(attempt).decide(attempt.target, methods, path, self.own_listeners.include)
        if decision.allowed and attempt.address is not None:
            return self._address_refusals(attempt, [attempt.address])[0] or decision
        return decision

    def _address_refusals(self, attempt: Attempt, addresses: list[Address]) -> list[Decision | None]:
        target, is_own, refusal = attempt.target, self.own_listeners.include, self.view(attempt).address_refusal
        return [OWN_LISTENER if is_own(address, target.port) else refusal(target, address) for address in addresses]

    def _sweep(self) -> None:
        """Close and log what has been quiet too long, and judge open attempts again if the policy has changed."""
        self.limiter.close_silent()
        for attempt in [attempt for attempt, until in self._half_closed.items() if until < time.monotonic()]:
            del self._half_closed[attempt]
            if attempt.abort:
                attempt.abort()
        for attempt in [attempt for attempt in self._unlogged if attempt.began < time.monotonic() - _QUIET_SECONDS]:
            if attempt.channel != "forward" and attempt.request is None:
                self.record(attempt)
        if self.tokens.in_use:
            self._review_tokens()
        # Settings and secrets name hosts that must be read, which a tunnel that is already open no longer can be.
        settings_stamp = files.stamp(settings.path()), *self.secrets.stamps()
        if self.refresh() is self._swept and settings_stamp == self._swept_settings:
            return
        self._swept, self._swept_settings = self.snapshot, settings_stamp
        # An earlier snapshot may hold a large list that has since been replaced.
        self._api_policies_from, self._api_policies = None, {}
        problems = {str(problem): problem.remedy for problem in self.problems()}
        for problem in problems.keys() - self._reported:
            log.error("a file does not load", problem=problem, remedy=problems[problem])
        self._reported = set(problems)
        for attempt in list(self._watched):
            self._reconsider(attempt)

    def _review_tokens(self) -> None:
        """Tokens age and keys are withdrawn with no change of policy."""
        self.tokens.keep_fresh(self.snapshot.engine.identities)
        callers = {attempt.caller for attempt in self._watched if attempt.caller.claims}
        if ended := {caller for caller in callers if lapsed(self.snapshot, self.tokens, caller)}:
            for attempt in [attempt for attempt in self._watched if attempt.caller in ended]:
                self._reconsider(attempt)

    def _reconsider(self, attempt: Attempt) -> None:
        try:
            decision = self._judge(attempt)
            if decision.allowed and attempt.uninspected and self.inspection(attempt) is Inspection.REQUIRED:
                decision = UNREADABLE
        except Exception as error:
            decision = refusal_for(error).decision
        if not decision.allowed and attempt.abort:
            self._watched.discard(attempt)
            if attempt.log_entry or attempt.request:
                self.record(attempt, decision)
            attempt.abort()


@lru_cache(maxsize=256)
def _event_like(
    decision: Decision, sandbox: str, target: Target, channel: Channel, method: str, path: str, address: Address | None
) -> Event:
    """An event, but for its time. Traffic goes to the same few places, and making its text safe takes a while."""
    return Event.of(
        decision, sandbox, "network", str(target), channel, method=method, path=path, detail=str(address or "")
    )
