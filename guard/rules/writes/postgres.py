"""Which calls of Postgres's own clients write. Each statement that psql is given is judged as a call of `sql`."""

from __future__ import annotations

from ...shell.call import Call
from ..grammar import Arguments


def writes(call: Call, arguments: Arguments) -> bool | None:
    if call.program == "sql":
        return arguments.writes_to_postgres
    if call.program == "pg_restore":
        return any(word.startswith(("-d", "--dbname")) for word in call.argv[1:])
    return call.program not in ("psql", "pgcli") and not {"--help", "-?", "--version", "-V"} & set(call.argv)
