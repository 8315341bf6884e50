"""The steps that every connection goes through, whoever carries its bytes: judge, resolve, judge, dial, record, watch.

The mitmproxy addons, the fast path and the DNS server all use one `Gate`, so they cannot disagree.
"""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from ..policy.errors import SbxError
from ..policy.model import APPROVED, DEFAULT_DENY, DEFAULT_SANDBOX, Decision, failure
from ..policy.network.addresses import Address
from ..policy.network.hosts import Target
from ..policy.network.view import NetworkView
from ..store import files, settings
from ..store.approvals import grants as approvals
from ..store.daemon.own_listeners import OWN_LISTENER, OwnListeners
from ..store.log.events import Event, Proxy
from ..store.log.recorder import Recorder
from ..store.snapshot import PolicySource, Snapshot
from .attempt import Caller, Reading, Refused, Unreachable, Visit
from .connection_limits import Crowd
from .dialer import Parent, dial
from .dns_history import Answers
from .resolver import Resolver

SWEEP_SECONDS = 0.25
# A tunnel is logged once its first bytes show what it carries, or after this long without any.
_QUIET_SECONDS = 0.4
# A client that has left looks like one that only finished sending, so a stalled origin would keep its tunnel for ever.
HALF_CLOSED_SECONDS = 60.0

UNREADABLE = Decision("deny", "unreadable", "a rule needs to see the requests, and this connection cannot be read")
_SPENT = Decision("deny", "domain-blocked", DEFAULT_DENY)
REMOVED = Decision("deny", "unknown-sandbox", "the sandbox was removed")

log = structlog.get_logger()


def refusal_for(error: Exception) -> Refused:
    """Whatever went wrong while deciding, as a refusal."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, SbxError):
        return Refused(Decision("deny", "proxy-error", str(error), remedy=error.remedy))
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    # The message is left out, as it may quote a header.
    where = frame and f"{frame.tb_frame.f_code.co_qualname}:{frame.tb_lineno}"
    log.error("refused after an internal error", error=type(error).__name__, where=where)
    return Refused(failure(error))


class Gate:
    def __init__(self, resolver: Resolver | None = None, parent: Parent | None = None) -> None:
        self.resolver = resolver or Resolver()
        self.recorder = Recorder()
        self.crowd = Crowd()
        self.answers = Answers()
        self.own = OwnListeners()
        self.settings = settings.watch()
        # Each says whether the requests to a target must be seen. Addons append theirs.
        self.readers: list[Callable[[Snapshot, Caller, Target], Reading]] = []
        self._parent = parent
        self._source = PolicySource()
        self._watched: set[Visit] = set()
        self._unlogged: set[Visit] = set()
        self._half_closed: dict[Visit, float] = {}
        self._reported: set[str] = set()
        self._swept: Snapshot | None = None
        self._swept_settings: files.Stamp = None
        self._just_refreshed = False
        self.snapshot = self._source.current()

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

    def problems(self) -> list[SbxError]:
        """The files that do not load now."""
        with suppress(SbxError):
            self.settings.current()
        return [*self.refresh().problems, *filter(None, [self.settings.problem])]

    def view(self, visit: Visit) -> NetworkView:
        return self.snapshot.engine.network(self.snapshot.subject(visit.caller.sandbox), visit.grant)

    def admit(self, visit: Visit) -> None:
        """Judge the name, and the request if there is one. Nothing has been looked up yet."""
        decision = self._judge(visit)
        # A rule may have this name too, and then it has a policy.
        if decision.rule == APPROVED and not decision.policy and visit.grant is None:
            grant = next(grant for grant in self.snapshot.engine.grants if grant.id == decision.rule_id)
            decision = decision if approvals.spend(grant) else _SPENT
            visit.grant = grant if grant.once else None
        if not decision.allowed:
            raise Refused(decision)
        visit.decision = decision

    def reading(self, visit: Visit) -> Reading:
        if self.view(visit).must_read(visit.target):
            return Reading.REQUIRED
        return max((reader(self.snapshot, visit.caller, visit.target) for reader in self.readers), default=Reading.NONE)

    def parent_for(self, target: Target) -> Parent | None:
        return self._parent if self._parent and self._parent.carries(target) else None

    async def vet(self, visit: Visit) -> None:
        """Resolve an admitted name, unless its addresses are given, and keep those that may be reached."""
        try:
            found = visit.addresses or await self.resolver.resolve(visit.target.host, visit.caller.sandbox)
        except Unreachable:
            # Behind a company proxy, outside names often resolve only there.
            if not self.parent_for(visit.target):
                raise
            found = []
        refusals = [self._address_refusal(visit, address) for address in found]
        visit.addresses = [address for address, refusal in zip(found, refusals, strict=True) if refusal is None]
        if OWN_LISTENER in refusals:
            raise Refused(OWN_LISTENER)
        # A parent resolves the name again and may pick any of its addresses, so all of them must pass.
        if (refusal := next(filter(None, refusals), None)) and (not visit.addresses or self.parent_for(visit.target)):
            raise Refused(refusal)

    async def connect(self, visit: Visit, *, plain_http: bool = False) -> socket.socket:
        """Connect to a vetted address. With a parent, `plain_http` is sent to it as it is, and all else tunnelled."""
        if (parent := self.parent_for(visit.target)) is None:
            if not visit.addresses:
                raise Unreachable("no address was judged")
            sock, visit.address = await dial(visit.addresses, visit.target.port)
            return sock
        try:
            addresses = await self.resolver.resolve(parent.target.host)
            if any(self.own.include(address, parent.target.port) for address in addresses):
                raise Unreachable("it is this daemon itself; start the daemon with another --upstream-proxy")
            sock, _ = await dial(addresses, parent.target.port)
        except Unreachable as error:
            raise Unreachable(f"the upstream proxy {parent.target} cannot be reached: {error}") from None
        try:
            if not plain_http:
                await parent.tunnel(sock, visit.target)
        except BaseException:
            sock.close()
            raise
        return sock

    async def open(self, visit: Visit) -> None:
        """Admit, vet and connect a tunnel. From here on it is logged even if it never carries a byte."""
        self.admit(visit)
        await self.vet(visit)
        visit.socket = await self.connect(visit)
        self._unlogged.add(visit)

    def record(self, visit: Visit, decision: Decision | None = None, proxy: Proxy | None = None) -> None:
        """Log a refusal, or the visit's own decision if that is not logged yet."""
        self._unlogged.discard(visit)
        if decision is None and visit.receipt is None:
            decision = visit.decision
        if decision is None:
            return
        method, path = (visit.request.methods[0], visit.request.target.partition("?")[0]) if visit.request else ("", "")
        about = {"method": method, "path": path.partition("#")[0], "detail": str(visit.address or "")}
        event = Event.of(decision, visit.caller.sandbox, "network", str(visit.target), proxy or visit.proxy, **about)
        receipt = self.recorder.record(event)
        visit.receipt = visit.receipt or receipt

    def leave_to_requests(self, visit: Visit) -> None:
        """A tunnel whose requests are each logged needs no row of its own."""
        self._unlogged.discard(visit)

    def count(self, visit: Visit, sent: int, received: int) -> None:
        if visit.receipt:
            self.recorder.add_bytes(visit.receipt, sent, received)
        if received and visit in self._half_closed:
            self.half_closed(visit)

    def half_closed(self, visit: Visit) -> None:
        """The client will send no more. The tunnel is cut once the origin has been silent for long too."""
        self._half_closed[visit] = time.monotonic() + HALF_CLOSED_SECONDS

    def watch(self, visit: Visit, cut: Callable[[], object]) -> None:
        """Have `cut` called if the policy stops allowing this visit, as it may have while the visit was connecting."""
        visit.cut = cut
        self._watched.add(visit)
        if visit.snapshot is not self._swept:
            self._swept = None

    def release(self, visit: Visit) -> None:
        self._watched.discard(visit)
        self._half_closed.pop(visit, None)
        visit.cut = None
        if visit in self._unlogged:
            self.record(visit)
        if visit.socket:
            visit.socket.close()
            visit.socket = None

    async def keep_watch(self) -> None:
        """Run for as long as the proxy does."""
        while True:
            try:
                self._sweep()
            except Exception as error:
                refusal_for(error)
            await asyncio.sleep(SWEEP_SECONDS)

    def close(self) -> None:
        for visit in list(self._unlogged):
            self.record(visit)
        self.recorder.close()

    def _judge(self, visit: Visit) -> Decision:
        visit.snapshot = self.snapshot
        if visit.caller.sandbox != DEFAULT_SANDBOX and visit.caller.sandbox not in self.snapshot.sandboxes:
            return REMOVED
        view, request = self.view(visit), visit.request
        if request is None:
            decisions = [view.connect(visit.target)]
        else:
            decisions = [view.request(visit.target, method, request.target) for method in request.methods]
        refusal = next((decision for decision in decisions if not decision.allowed), None)
        if refusal is None and visit.address is not None:
            refusal = self._address_refusal(visit, visit.address)
        return refusal or decisions[0]

    def _address_refusal(self, visit: Visit, address: Address) -> Decision | None:
        if self.own.include(address, visit.target.port):
            return OWN_LISTENER
        return self.view(visit).address_refusal(visit.target, address)

    def _sweep(self) -> None:
        self.crowd.close_silent()
        for visit in [visit for visit, until in self._half_closed.items() if until < time.monotonic()]:
            del self._half_closed[visit]
            if visit.cut:
                visit.cut()
        for visit in [visit for visit in self._unlogged if visit.began < time.monotonic() - _QUIET_SECONDS]:
            if visit.proxy != "forward":
                self.record(visit)
        # The settings name hosts that must be read, which a tunnel that is already open no longer can be.
        settings_stamp = files.stamp(settings.path())
        if self.refresh() is self._swept and settings_stamp == self._swept_settings:
            return
        self._swept, self._swept_settings = self.snapshot, settings_stamp
        problems = {str(problem): problem.remedy for problem in self.problems()}
        for problem in problems.keys() - self._reported:
            log.error("a file does not load", problem=problem, remedy=problems[problem])
        self._reported = set(problems)
        for visit in list(self._watched):
            self._reconsider(visit)

    def _reconsider(self, visit: Visit) -> None:
        try:
            decision = self._judge(visit)
            if decision.allowed and visit.blind and self.reading(visit) is Reading.REQUIRED:
                decision = UNREADABLE
        except Exception as error:
            decision = refusal_for(error).decision
        if not decision.allowed and visit.cut:
            self._watched.discard(visit)
            if visit.receipt:
                self.record(visit, decision)
            visit.cut()
