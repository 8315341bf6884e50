"""The variables that a shell starts with, on this machine or on another."""

from __future__ import annotations

from collections.abc import Mapping

from ...store.policies.packs import shipped_table
from .scope import ANYTHING, NOT_SET, Scope, Value, one_of
from .values import UNKNOWN

# Set when code that cannot be seen may have changed the environment, and with it the account or cluster in use.
LOST_TRACK = "<lost track>"
_SECRET_NAMES = ("TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "_URL", "_URI", "_DSN", "_PROXY")


def local_scope(environment: Mapping[str, str], folder: str) -> Scope:
    """The variables that the agent's text starts with. Secrets are left unknown, so that no message can show them."""

    def inherited(name: str) -> Value:
        if name == "PWD":
            return one_of([folder])
        # Under an ASCII locale, `os.environ` cannot even be asked for another name.
        if name.isascii() and name in environment and name not in ("OLDPWD", "_"):
            return _without_secret(name, environment[name])
        return _conventional(name)

    return Scope(inherited)


def _without_secret(name: str, text: str) -> Value:
    if not text or name == "AWS_SHARED_CREDENTIALS_FILE" or not any(part in name.upper() for part in _SECRET_NAMES):
        return one_of([text])
    if name == "AWS_ACCESS_KEY_ID":
        from ...apis.aws.key_ids import public_start

        if start := public_start(text):
            return one_of([text if start == text else start + UNKNOWN])
    return ANYTHING


def remote_scope() -> Scope:
    """The variables of a shell on another machine or in a container."""
    known = {"HOME": one_of(["/root"]), "PWD": ANYTHING, LOST_TRACK: ANYTHING}
    return Scope(lambda name: known.get(name) or _conventional(name))


def _conventional(name: str) -> Value:
    value = shipped_table("shell/programs").values["variables"].get(name)
    return NOT_SET if value is None else one_of([value.replace("?", UNKNOWN)])
