"""Whether a statement for Postgres only reads, and leaves the session's read-only mode on."""

from __future__ import annotations

from itertools import pairwise

from ...policy.commands import fits
from ..shell.values import is_known
from .sql_tokens import extent, outer, string_of

_QUERIES = ("select", "values", "table", "with", "(")
_TRANSACTIONS = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release")
_SESSION = ("show", "set", "reset", "fetch", "move", "close", "listen", "unlisten", "deallocate", "discard", "execute")
_SWITCHES = "*transaction_read_only*"
# These act although the transaction is read-only, run a text as SQL, or hand out the server's files and passwords.
_FUNCTIONS = (
    "dblink*|lo_export|lo_import|lo_unlink|lo_creat*|lo_put|lo_from_bytea|lowrite|nextval|setval|query_to_xml*|ts_stat"
    "|ts_rewrite|crosstab*|connectby|pg_terminate_backend|pg_cancel_backend|pg_reload_conf|pg_promote|pg_switch_wal"
    "|pg_*_replication_slot|pg_replication_*_advance|pg_logical_*|pg_wal_replay_*|pg_stat_reset*|pg_*backup*|pg_file_*"
    "|pg_read_*file|pg_notify|pg_rotate_logfile|pg_create_restore_point|lo_truncate*"
)
_PASSWORDS = ("pg_authid", "pg_shadow")


def is_read(words: list[str]) -> bool:
    """`words` are one statement's tokens. A function may still write, which only the server's read-only mode stops."""
    if not is_known(words[0]) or _names_danger(words):
        return False
    if words[0] in ("explain", "prepare", "declare"):
        return _wraps_read(words)
    if words[0] == "copy":
        direction = [word for _, word in outer(words) if word in ("to", "from", "stdout", "program")]
        return direction[:2] == ["to", "stdout"] and not _changes_rows(words)
    if words[0] == "lock":
        # This is the lock that every SELECT takes, and pg_dump asks for it by name.
        return [word for word in words[-5:] if word != "nowait"][-4:] == ["in", "access", "share", "mode"]
    if words[0] in _QUERIES:
        return not _changes_rows(words)
    if _turns_read_only_on(words):
        return True
    turns_writes_on = "write" in words or "prepared" in words[:2] or any(fits(_SWITCHES, word) for word in words[:4])
    return words[0] == "show" or (words[0] in (*_TRANSACTIONS, *_SESSION) and not turns_writes_on)


def _turns_read_only_on(words: list[str]) -> bool:
    """The default of `default_transaction_read_only` is the value at the login."""
    match [word.strip("'\"") for word in words if word not in ("session", "local")]:
        case [
            "set",
            "default_transaction_read_only" | "transaction_read_only",
            "=" | "to",
            "on" | "true" | "yes" | "1",
        ]:
            return True
        case ["set", "default_transaction_read_only", "=" | "to", "default"] | [
            "reset",
            "default_transaction_read_only",
        ]:
            return True
    return False


def _wraps_read(words: list[str]) -> bool:
    """An EXPLAIN runs its statement only with ANALYZE."""
    start = next((place for place, _ in outer(words) if place and _starts_query(words, place)), None)
    if words[0] == "explain" and not {"analyze", "analyse"} & {word.strip('"') for word in words}:
        return True
    return start is not None and not _changes_rows(words) and not {"create", "refresh"} & set(words[:start])


def _starts_query(words: list[str], place: int) -> bool:
    """A parenthesis may also open a list of options or types."""
    if words[place] == "(":
        return "".join(words[place + 1 : place + 2]) in _QUERIES
    return words[place] in (*_QUERIES, "execute")


def _changes_rows(words: list[str]) -> bool:
    """INTO is in every INSERT and MERGE, and in a SELECT that makes a table. An UPDATE has SET, a row lock FOR."""
    pairs = set(pairwise(words))
    locks_rows = ("for", "update") in pairs or ("key", "update") in pairs
    return "into" in words or ("delete", "from") in pairs or locks_rows or {"update", "set"} <= set(words)


def _names_danger(words: list[str]) -> bool:
    for place, word in enumerate(words):
        name = word.rpartition(".")[2].strip('"')
        is_call = words[place + 1 : place + 2] == ["("]
        if word.startswith('u&"') or name in _PASSWORDS or (is_call and fits(_FUNCTIONS, name)):
            return True
        if is_call and name == "set_config" and not _sets_other_setting(words, place):
            return True
    return False


def _sets_other_setting(words: list[str], place: int) -> bool:
    """pg_dump names one setting in the call, and another in `… FROM pg_settings WHERE name = '…'`."""
    arguments = words[place + 2 : place + 4]
    if place == 1 and arguments[:1] == ["name"]:
        after = words[len(extent(words, 3)) + 4 :]
        if after[:-1] == ["from", "pg_settings", "where", "name", "="]:
            arguments[0] = after[-1]
    setting = string_of(arguments[0]) if arguments[1:] == [","] and arguments[0].startswith("'") else None
    return setting is not None and setting.replace("_", "").replace(".", "").isalnum() and not fits(_SWITCHES, setting)
