"""Sums over a stretch of the log, for its summary. SQLite does the summing, so a full log is never held in memory."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ...policy.api_targets import API_PREFIX
from ...policy.model import APPROVED
from .. import files, paths
from .events import CHANGE
from .reader import opened

_WITHIN = f"time >= ?1 AND (?2 IS NULL OR sandbox = ?2) AND type != '{CHANGE}'"


class Total(NamedTuple):
    """Like events, counted. `what` is as the log's HOST, with a request's method before it where that matters."""

    sandbox: str
    type: str
    what: str
    rule: str
    times: int
    last_seen: float


class Totals(NamedTuple):
    """The first few totals, and how many there are in all: of totals (`kinds`) and of their events (`times`)."""

    first: list[Total]
    kinds: int = 0
    times: int = 0


class NewHost(NamedTuple):
    """A host that the log had not heard of before. It was `reached` if any connection to it was allowed."""

    host: str
    reached: bool
    times: int
    first_seen: float


class Stretch(NamedTuple):
    """The events from the Unix time `since` on, of one sandbox or of all."""

    since: float
    sandbox: str | None = None

    def allowed(self) -> int:
        query = f"SELECT count(*) FROM events WHERE {_WITHIN} AND verdict = 'allow'"
        return next((int(row[0]) for row in self._select(query)), 0)

    def refused(self, limit: int) -> Totals:
        """Commands and paths come before hosts, as one refused command matters more than a tracker's many tries."""
        return self._totals("host", "verdict != 'allow'", "type = 'network', times DESC", limit)

    def writing_requests(self, limit: int) -> Totals:
        """Allowed HTTP requests, of those that the proxy read, whose method may change something."""
        condition = (
            "verdict = 'allow' AND type = 'network' AND method IN ('POST', 'PUT', 'PATCH', 'DELETE') "
            "AND path NOT LIKE '%/git-upload-pack' AND reason NOT LIKE 'unreachable:%'"
        )
        return self._totals("method || ' ' || host", condition, "what LIKE 'POST %', times DESC", limit)

    def allowed_commands(self, naming: re.Pattern[str], limit: int) -> Totals:
        """API calls, approved commands, and the commands in which `naming` is found, newest first. No dry runs."""
        condition = (
            "verdict = 'allow' AND type = 'command' AND reason != 'dry-run' "
            f"AND (host GLOB '{API_PREFIX}*' OR reason GLOB '{APPROVED}*' OR is_named(host))"
        )
        return self._totals("host", condition, "last_seen DESC", limit, naming)

    def new_hosts(self) -> list[NewHost]:
        """From the counters, which outlive their events. Those that were reached come first, then the newest."""
        # A lookup has no port. A colon in a host that has none is an IPv6 address's, which then ends in a bracket.
        query = """
            SELECT iif(host GLOB '*:*[0-9]', rtrim(rtrim(host, '0123456789'), ':'), host) AS name,
                max(verdict = 'allow' AND reason NOT LIKE 'unreachable:%') AS reached,
                sum(count), min(first_seen) AS first
            FROM counters WHERE type = 'network' AND (?2 IS NULL OR sandbox = ?2) AND host NOT GLOB '<*'
            GROUP BY name HAVING first >= ?1 ORDER BY reached DESC, first DESC
        """
        return [NewHost(host, bool(reached), times, first) for host, reached, times, first in self._select(query)]

    def changes(self) -> int:
        within = "time >= ?1 AND (?2 IS NULL OR sandbox IN (?2, ''))"
        query = f"SELECT count(*) FROM events WHERE type = '{CHANGE}' AND {within}"
        return next((int(row[0]) for row in self._select(query)), 0)

    def _totals(
        self, what: str, condition: str, order: str, limit: int, naming: re.Pattern[str] | None = None
    ) -> Totals:
        query = f"""
            WITH totals AS MATERIALIZED (
                SELECT sandbox, type, {what} AS what, iif(reason GLOB '{APPROVED}*', '{APPROVED}', rule) AS why,
                    count(*) AS times, max(time) AS last_seen
                FROM events WHERE {_WITHIN} AND {condition} GROUP BY what, sandbox, type, why
            )
            SELECT *, (SELECT count(*) FROM totals), (SELECT sum(times) FROM totals)
            FROM totals ORDER BY {order}, last_seen DESC LIMIT {limit:d}
        """
        rows = self._select(query, naming)
        return Totals([Total(*row[:-2]) for row in rows], *(rows[0][-2:] if rows else ()))

    def _select(self, query: str, naming: re.Pattern[str] | None = None) -> list[Any]:
        if not files.exists(paths.log_path()):
            return []
        with opened() as database:
            if naming:
                database.create_function("is_named", 1, lambda text: naming.search(text) is not None)
            return database.execute(query, self).fetchall()
