"""What an organisation's bundle means for decisions on this machine.

The guard comes here for every command. On a machine that is not enrolled, that costs a few `stat` calls.
"""

import time
from functools import partial
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.model import Decision, Governance, Policy, error_refusal
from ..state_files import NewerVersionError
from ..toml_reader import FileError, PassingFileError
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
    # The serial of the bundle that the policies are from.
    serial: int | None = None

    def as_of(self, now: float) -> "OrgState":
        """This state, or the refusal that it has become because its bundle is too old."""
        if self.governance is None or self.refusal or now < self.valid_until:
            return self
        reason = f"the policy bundle of {self.governance.organization} is stale: it is past its maximum age"
        refusal = error_refusal(STALE, reason, "sbx policy refresh")._replace(source="org")
        return OrgState(self.governance, self.policies, refusal, serial=self.serial)


def watched_files() -> list[str]:
    """The files whose change, arrival or removal changes `load`."""
    return [org_enrolment.MACHINE_FILE, org_enrolment.user_file(), org_enrolment.bundle_file()]


def load(*, commands_only: bool = False, whole: bool = False) -> OrgState:
    """Unless the policies are wanted `whole`, a list of hosts is read when it is first needed."""
    try:
        enrolment = org_enrolment.load()
    except SbxError as error:
        return _unresolved_for_now(str(error), error.remedy)
    return OrgState() if enrolment is None else _governed(enrolment, commands_only, whole)


def _governed(enrolment: org_enrolment.Enrolment, commands_only: bool, whole: bool) -> OrgState:
    from . import bundle as org_bundle

    path, unusable = org_enrolment.bundle_file(), "the stored policy bundle cannot be used"
    try:
        bundle = org_bundle.load_stored(path, enrolment, for_guard=commands_only)
    except NewerVersionError as error:
        return _unresolved(str(error), error.remedy)
    except (FileError, OSError) as error:
        return _unresolved_for_now(f"{unusable}: {error}")
    except SbxError as error:
        return _unresolved(f"{unusable}: {error}")
    if bundle is None:
        return _unresolved("this machine is enrolled but has no policy bundle yet")
    try:
        policies = bundle.parse_policies(partial(org_bundle.open_file, path), commands_only=commands_only, whole=whole)
    except PassingFileError as error:
        return _unresolved_for_now(f"{unusable}: {error}")
    except SbxError as error:
        return _unresolved(f"{unusable}: {error}")
    if endpoint := next((policy.approval_endpoint for policy in policies if policy.approval_endpoint), None):
        # One file names it, and it answers the `ask` rules of all.
        policies = tuple(policy._replace(approval_endpoint=endpoint) for policy in policies)
    api_hosts = tuple(pair for policy in policies for pair in policy.api_hosts)
    server_names = tuple(name for policy in policies for name in policy.server_names)
    governance = Governance(bundle.organization, bundle.support_message, api_hosts, server_names)
    return OrgState(governance, policies, None, bundle.expires_at, serial=bundle.serial).as_of(time.time())


def _unresolved_for_now(cause: str, remedy: str = "sbx policy refresh") -> OrgState:
    """For a fault that may pass with no change to the watched files, as when the process is out of descriptors."""
    return _unresolved(cause, remedy)._replace(valid_until=time.time() + _RETRY_SECONDS)


def _unresolved(cause: str, remedy: str = "sbx policy refresh") -> OrgState:
    refusal = error_refusal(UNRESOLVED, f"governance could not be resolved: {cause}", remedy)._replace(source="org")
    return OrgState(Governance(UNNAMED), refusal=refusal)
