"""Writing what the package managers tell into the policy. Run as a program, it asks again those that it is given."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence

from ...store.policies import presets
from ...system.trusted_programs import distrust, search_path
from . import installed, ledger, written
from .discover import Finding, discover
from .ledger import Ledger

# Nobody waits this long for a later attempt, which goes on in the background.
_LATER_SECONDS = 60


def begin() -> list[Finding]:
    """Write the Balanced preset with the hosts that can be learned now."""
    distrust(written.with_programs())
    findings = discover()
    hosts = list(dict.fromkeys(host for finding in findings for host in finding.hosts))
    presets.apply("balanced", hosts)
    listed = [host for rule in presets.load("balanced").network for host in rule.resources]
    record = Ledger(installed.choice(), offered=[*listed, *hosts], has_rule=bool(hosts))
    gaps = {finding.manager for finding in findings if finding.gap}
    for manager in installed.chosen():
        if manager in gaps:
            record.note_attempt(manager, time.time())
        elif installed.is_installed(manager, search_path()):
            record.settle(manager)
    ledger.save(record)
    return findings


def ask_again(managers: Sequence[str]) -> None:
    findings = {finding.manager: finding for finding in discover(_LATER_SECONDS, managers)}
    with ledger.editing() as record:
        # The user may have begun another policy meanwhile.
        for manager in managers if presets.chosen() == "balanced" else ():
            _enter(findings.get(manager, Finding(manager, (), "")), record)


def _enter(finding: Finding, record: Ledger) -> None:
    new = tuple(host for host in finding.hosts if host not in record.offered)
    if new and presets.add_registries(new, may_create=not record.has_rule):
        record.has_rule = True
    else:
        new = ()
    record.offered += new
    # A gap is told when it is first met, and not at each attempt.
    is_first = len(record.failures.get(finding.manager, ())) <= 1
    record.news += Finding(finding.manager, new, finding.gap if is_first else "").lines()
    if not finding.gap:
        record.settle(finding.manager)


if __name__ == "__main__":
    ask_again(sys.argv[1:])
