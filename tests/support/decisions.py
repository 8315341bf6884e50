"""Making log events without a daemon."""

from sbx.policy.model import Decision, Verdict, default_deny
from sbx.store.log.events import Event

NO_RULE = default_deny("domain-blocked")
ALLOWED = Decision(Verdict.ALLOW, "domain-allowed", "", "a1", "local-policy", "local")
DESTROY = Decision(Verdict.DENY, "terraform_destroy", "critical", "terraform_destroy", "pack-terraform", "local")


def connection(host, decision=NO_RULE, sandbox="build", proxy="forward", **changes):
    return Event.of(decision, sandbox, "network", host, proxy)._replace(**changes)


def command(text, decision=DESTROY, sandbox="build", **changes):
    return Event.of(decision, sandbox, "command", text, "guard")._replace(**changes)
