"""Recognising GitHub's GraphQL mutations. They name objects by node ids, whose repositories only GitHub knows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ...policy.git_confinement import BRANCHES, Confinement, Repository
from ..git.refs import ref_call
from ..json_body import loads
from ..request import ApiCall, ApiRequest, Question
from .documents import Mutation
from .hosts import repositories_host
from .operations import APPROVES, Operation, operations

_FIELDS = {"Repository": "nameWithOwner", "Ref": "name prefix repository { nameWithOwner }"}
_UNPLACED = "GitHub did not say which repository the call's node id belongs to"


class _Node(NamedTuple):
    """What GitHub said of a node id. A field is empty if it did not say."""

    repository: Repository
    ref: str = ""


class MutationReader:
    """The reader of one request's mutations. It notes in `questions` what it would have liked to know."""

    def __init__(self, request: ApiRequest, confinement: Confinement) -> None:
        self.questions: list[Question] = []
        self._request, self._confinement = request, confinement
        self._server = repositories_host(request.target)

    def calls(self, mutation: Mutation) -> Iterator[ApiCall]:
        if changes := list(self._ref_changes(mutation)):
            for action, node in changes:
                yield self._explained(ref_call("github", action, node.repository, node.ref, self._confinement), node)
            return
        unknown = Operation(mutation.name[:1].upper() + mutation.name[1:100])
        operation = next((one for one in operations() if mutation.name in one.mutations), unknown)
        ids = {
            key: value
            for key, value in mutation.input.items()
            if key.lower().endswith("id") and key != "clientMutationId"
        }
        target = (("mutation", mutation.name), *(("node", str(value)) for value in ids.values() if value))
        members = operation.mutations.get(mutation.name, {}) if self._confinement else {}
        nodes = [self._node(ids[member], types) for member, types in members.items() if ids.get(member) is not None]
        for node in nodes or [_Node(Repository(self._server, ""))]:
            call = operation.call(node.repository, target, self._confinement)
            if operation.name == "Review" and mutation.input.get("event") not in (None, "COMMENT", "REQUEST_CHANGES"):
                call = call._replace(confined=self._confinement.refuse(APPROVES))
            yield self._explained(call, node) if operation.confined else call

    def _explained(self, call: ApiCall, node: _Node) -> ApiCall:
        return call if node.repository.path else call._replace(confined=self._confinement.refuse(_UNPLACED))

    def _ref_changes(self, mutation: Mutation) -> Iterator[tuple[str, _Node]]:
        given = mutation.input
        match mutation.name:
            case "deleteRef":
                yield "delete", self._node(given.get("refId"), "Ref")
            case "updateRef":
                yield "force" if given.get("force") else "update", self._node(given.get("refId"), "Ref")
            case "createRef":
                yield "create", self._node(given.get("repositoryId"), "Repository")._replace(ref=_text(given, "name"))
            case "updateRefs":
                node, updates = self._node(given.get("repositoryId"), "Repository"), given.get("refUpdates")
                for one in updates if isinstance(updates, list) and updates else [updates]:
                    is_forced = isinstance(one, dict) and one.get("force")
                    action = "delete" if not _text(one, "afterOid").strip("0") else "force" if is_forced else "update"
                    ref = _text(one, "name")
                    yield action, node._replace(ref=ref if ref.startswith("refs/") else "")
            case "createCommitOnBranch":
                branch = given.get("branch")
                if _text(branch, "id"):
                    yield "update", self._node(_text(branch, "id"), "Ref")
                if not _text(branch, "id") or _text(branch, "branchName"):
                    repository = Repository(self._server, _text(branch, "repositoryNameWithOwner").lower())
                    name = _text(branch, "branchName").removeprefix(BRANCHES)
                    yield "update", _Node(repository, name and BRANCHES + name)

    def _node(self, identifier: object, types: str) -> _Node:
        """What GitHub says of a node id. An id seems to hold its repository's number, but the client wrote that."""
        found: Any = None
        if isinstance(identifier, str):
            parts = (
                f"... on {name} {{ {_FIELDS.get(name, 'repository { nameWithOwner }')} }}" for name in types.split()
            )
            document = {
                "query": f"query($id: ID!) {{ node(id: $id) {{ {' '.join(parts)} }} }}",
                "variables": {"id": identifier},
            }
            self.questions.append(question := Question(self._request.bare_path, json.dumps(document).encode()))
            with suppress(ValueError, LookupError, TypeError):
                found = loads(dict(self._request.answers)[question])["data"]["node"]
        owner = found.get("repository", found) if isinstance(found, dict) else None
        repository = Repository(self._server, _text(owner, "nameWithOwner").lower())
        return _Node(repository, _text(found, "prefix") + _text(found, "name") if _text(found, "prefix") else "")


def _text(members: object, name: str) -> str:
    value = members.get(name) if isinstance(members, dict) else None
    return value if isinstance(value, str) else ""
