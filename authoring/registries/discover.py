"""Learning which hosts this machine's package managers use, so that a company's mirrors work as well as public ones."""

from __future__ import annotations

import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from ...policy.errors import SbxError
from ...policy.network.addresses import carried, classify
from ...policy.network.hosts import LOCALHOST, Target, as_address, parse_target
from ...store.policies import presets
from . import installed
from .indexes import Index, walk
from .managers import MANAGERS

SECONDS = 6.0

# Storage services that take the bucket from the path, so that allowing the host would allow everyone's buckets.
_SHARED_STORAGE = r"storage\.googleapis\.com|s3([.-][a-z0-9-]+){0,2}\.amazonaws\.com"


class Finding(NamedTuple):
    """What was learned of one package manager.

    `hosts` are patterns with ports, in normal form. `gap` says what could not be learned.
    """

    manager: str
    hosts: tuple[str, ...]
    gap: str

    def lines(self) -> list[str]:
        allowed = [f"Allowed for {self.manager}: {', '.join(self.hosts)}"] if self.hosts else []
        return [*allowed, *([f"Could not learn for {self.manager}: {self.gap}"] if self.gap else [])]


def discover(seconds: float = SECONDS, managers: Sequence[str] | None = None) -> list[Finding]:
    """Ask the managers, and then their indexes, all at once. What is known at the deadline is the answer."""
    deadline = time.monotonic() + seconds
    inquiries = [_Inquiry(manager, deadline) for manager in (installed.chosen() if managers is None else managers)]
    for inquiry in inquiries:
        inquiry.wait()
    return [finding for inquiry in inquiries if (finding := inquiry.finding()).hosts or finding.gap]


class _Task(threading.Thread):
    """One step of an inquiry, which collects `hosts` and leaves in `gap` why it failed or has not finished.

    It is a daemon thread, because a name lookup cannot be interrupted and must not keep the program from ending.
    """

    def __init__(self, subject: str, work: Callable[[list[str]], None]) -> None:
        super().__init__(daemon=True)
        self.hosts: list[str] = []
        self.gap = f"{subject}: no answer in time"
        self._subject, self._work = subject, work
        self.start()

    def run(self) -> None:
        try:
            self._work(self.hosts)
        except SbxError as error:
            self.gap = f"{self._subject}: {error}"
        except Exception as error:
            # A tool may answer anything at all. Only the type is named, as the message may quote a password.
            self.gap = f"{self._subject}: the answer was not understood ({type(error).__name__})"
        else:
            self.gap = ""


class _Inquiry:
    """The work for one manager: a task that asks it for its indexes, and then a task for each index."""

    def __init__(self, manager: str, deadline: float) -> None:
        self._manager, self._deadline = manager, deadline
        self._visits: list[_Task] = []
        self._question = _Task("its indexes", self._ask)

    def wait(self) -> None:
        # The extra moment lets a task that ran out of time kill the program that it started.
        self._question.join(self._deadline + 0.3 - time.monotonic())
        for visit in self._visits:
            visit.join(self._deadline - time.monotonic())

    def finding(self) -> Finding:
        tasks = [self._question, *self._visits]
        hosts = dict.fromkeys(host for task in tasks for host in task.hosts)
        return Finding(self._manager, tuple(hosts), "; ".join(dict.fromkeys(task.gap for task in tasks if task.gap)))

    def _ask(self, _hosts: list[str]) -> None:
        for index in dict.fromkeys(MANAGERS[self._manager](self._deadline)):
            if not index.url.lower().startswith(("http://", "https://", "ssh://")):
                continue
            try:
                subject = f"where {_target(index.url)} keeps its files"
            except SbxError:
                subject = "one of its indexes"
            self._visits.append(_Task(subject, partial(self._visit, index)))

    def _visit(self, index: Index, hosts: list[str]) -> None:
        own = _target(index.url)
        if as_address(own.host) is None:
            # Noted before the lookup, which may never end when the machine is offline.
            hosts.append(str(own))
        configured = _special_places(own)
        hosts += _patterns(own, configured, trusted=configured)
        for url in walk(index, self._deadline):
            target = _target(url)
            if _is_listed_storage(target, url):
                return
            hosts += _patterns(target, _special_places(target), trusted=configured)


def _is_listed_storage(target: Target, url: str) -> bool:
    """Whether Balanced already lets this URL be read, in a bucket that it names."""
    rules = (rule for rule in presets.load("balanced").network if str(target) in rule.resources)
    return any(urlsplit(url).path.startswith(path.removesuffix("**")) for rule in rules for path in rule.paths)


def _target(url: str) -> Target:
    """A URL's host and port. A login with a / or a # in it would be read as those and shown, so it is refused."""
    with suppress(SbxError):
        if not re.match(r"\w+://[^/?#@]*:[^/?#@]*[/?#][^/]*[^/]@", url):
            return parse_target(url)
    raise SbxError("a URL has no valid host and port")


def _special_places(target: Target) -> dict[str, str]:
    """The addresses of a target that need a rule of their own, as that rule names them, each with its class."""
    addresses = [as_address(target.host)]
    if addresses == [None]:
        # The name may resolve only at a company's proxy. Without addresses it gets no rule but the one on its name.
        with suppress(socket.gaierror):
            addresses = [ip_address(found[4][0]) for found in socket.getaddrinfo(target.host, target.port)]
    kinds = {inner: classify(inner) for address in addresses if address for inner in carried(address)}
    return {
        LOCALHOST if place.kind == "loopback" else str(address): place.kind
        for address, place in kinds.items()
        if place.needs_own_rule
    }


def _patterns(target: Target, places: dict[str, str], trusted: dict[str, str]) -> list[str]:
    """The rules that reach a target. An index's answer may name a special place only if the index itself is there."""
    if re.fullmatch(_SHARED_STORAGE, target.host):
        raise SbxError(f"{target} was left out, as it holds everyone's buckets")
    for place, kind in places.items():
        if place not in trusted or kind not in ("loopback", "link-local"):
            raise SbxError(f"{target} was left out, as it is a {kind} address")
    beside = () if as_address(target.host) else places
    return [str(target), *(str(Target(place, target.port)) for place in beside)]
