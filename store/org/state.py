"""What an organisation's bundle means for decisions on this machine.

The guard comes here for every command. On a machine that is not enrolled, that costs a few `stat` calls.
"""

import time
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.model import Decision, Governance, Policy, error_refusal
from ..state_files import NewerVersionError
from . import enrolment as org_enrolment

UNRESOLVED = "governance-unresolved"
STALE = "policy-stale"

# The name is in the bundle, so without one it is not known.
UNNAMED = "your organisation"
_RETRY_SECONDS = 1


class OrgState(NamedTuple):
    """What governance adds to the engine: nothing, on a machine that is not enrolled.

    `refusal` answers every request while it is set. `valid_until` is when this state must be worked out again.
    """

    governance: Governance | None = None
    policies: tuple[Policy, ...] = ()
    refusal: Decision | None = None
    valid_until: float = float("inf")


def watched_files() -> list[str]:
    """The files whose change, arrival or removal changes `load`."""
    return [org_enrolment.MACHINE_FILE, org_enrolment.user_file(), org_enrolment.bundle_file()]


def load(*, commands_only: bool = False) -> OrgState:
    try:
        enrolment = org_enrolment.load()
    except SbxError as error:
        return _unresolved_for_now(str(error), error.remedy)
    return OrgState() if enrolment is None else _governed(enrolment, commands_only)


def _governed(enrolment: org_enrolment.Enrolment, commands_only: bool) -> OrgState:
    from . import bundle as org_bundle

    # The user can write to the stored copy, so its signature is checked again. The guard is spared that when the user
    # enrolled, since whoever can alter the copy can then just as well leave.
    check_signature = enrolment.machine or not commands_only
    try:
        data = org_bundle.read_stored(org_enrolment.bundle_file())
    except NewerVersionError as error:
        return _unresolved(str(error), error.remedy)
    except (SbxError, OSError) as error:
        return _unresolved_for_now(f"the stored policy bundle cannot be used: {error}")
    if data is None:
        return _unresolved("this machine is enrolled but has no policy bundle yet")
    try:
        bundle = org_bundle.decode(data, enrolment, check_signature=check_signature)
        policies = bundle.parse_policies(commands_only=commands_only)
    except SbxError as error:
        return _unresolved(f"the stored policy bundle cannot be used: {error}")
    api_hosts = tuple(pair for policy in policies for pair in policy.api_hosts)
    governance = Governance(bundle.organization, bundle.support_message, api_hosts)
    if time.time() < bundle.expires_at:
        return OrgState(governance, policies, None, bundle.expires_at)
    reason = f"the policy bundle of {bundle.organization} is stale: it is past its maximum age"
    return OrgState(governance, policies, error_refusal(STALE, reason, "sbx policy refresh")._replace(source="org"))


def _unresolved_for_now(cause: str, remedy: str = "sbx policy refresh") -> OrgState:
    """For a fault that may pass with no change to the watched files, as when the process is out of descriptors."""
    return _unresolved(cause, remedy)._replace(valid_until=time.time() + _RETRY_SECONDS)


def _unresolved(cause: str, remedy: str = "sbx policy refresh") -> OrgState:
    refusal = error_refusal(UNRESOLVED, f"governance could not be resolved: {cause}", remedy)._replace(source="org")
    return OrgState(Governance(UNNAMED), refusal=refusal)
