"""Postgres as an API family. A statement's operation is its first word, as in `postgres:DROP`."""

from __future__ import annotations

from ...policy.commands import CommandLine
from ..denials import Denial, forbidden
from ..family import ApiFamily, CommandSpelling, Setup
from ..request import ApiCall, ApiRequest


class SqlSpelling(CommandSpelling):
    """The rules on the program `sql`. The guard matches them against each statement, as it does in a shell."""

    def shows(self, rule: CommandLine) -> bool:
        return rule.words[0] == "sql"


class Postgres(ApiFamily):
    """Postgres's statements. A connection to a listed server that does not come through a stored URL cannot be read."""

    spelling = SqlSpelling()
    is_http = False

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        return False

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        return ApiCall(doubt="it is HTTP")

    def denial(self, request: ApiRequest, message: str) -> Denial:
        return forbidden({}, message.encode())


FAMILY = Postgres()
