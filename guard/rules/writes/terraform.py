"""Which calls of Terraform write to an API, through a provider or through the backend that keeps the state."""

from __future__ import annotations

from ...shell.call import Call
from ...shell.values import is_known
from ..grammar import OFF, Arguments
from ..terraform_files import read_configuration

_CHANGE_RESOURCES = ("apply", "destroy", "test", "apply-all", "destroy-all")
_CHANGE_STATE = ("import", "refresh", "taint", "untaint", "force-unlock")
_CHANGE_STATE_WITHIN = {
    "state": ("mv", "rm", "remove", "push", "replace-provider"),
    "workspace": ("new", "delete"),
    "env": ("new", "delete"),
}
# The family whose API each backend calls.
_BACKENDS = {"s3": "aws", "kubernetes": "kubernetes", "gcs": "gcloud", "azurerm": "azure"}


def writes_to(family: str, call: Call, arguments: Arguments) -> bool | None:
    verb, inner = [*arguments.words, "", ""][:2]
    changes_resources = verb in _CHANGE_RESOURCES or not is_known(verb)
    changes_state = verb in _CHANGE_STATE or inner in _CHANGE_STATE_WITHIN.get(verb, ())
    takes_lock = verb == "plan" and arguments.last("-lock") not in OFF
    if not (changes_resources or changes_state or takes_lock):
        return False
    configuration = read_configuration(call, arguments)
    if configuration is None or not configuration.blocks:
        # Most configurations are for a cloud, and few for a cluster or for GitHub. The wire still judges every call.
        return None if family in ("aws", "gcloud", "azure") and not takes_lock else False
    in_backend = _BACKENDS.get(configuration.backend) == family
    if takes_lock:
        locks = family != "aws" or bool({"dynamodb_table", "use_lockfile"} & configuration.backend_settings.keys())
        return in_backend and locks
    return in_backend or (changes_resources and configuration.uses(family))
