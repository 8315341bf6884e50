"""Finding the mutations in a GraphQL request, through its batches, aliases, fragments and variables."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from graphql import GraphQLError, parse, value_from_ast_untyped
from graphql.language import ast

from ..json_body import json_body, loads
from ..request import ApiRequest

MAX_TOKENS = 20_000
MAX_BATCH = 20


class Mutation(NamedTuple):
    """A field at the root of a mutation, with its `input` as far as that has been given."""

    name: str
    input: dict[str, Any]


def mutations_in(request: ApiRequest) -> list[Mutation]:
    """Every mutation that the origin could run. Raises `ValueError` with the reason if that cannot be told."""
    entries: list[Any] = []
    if in_query := request.parameters:
        if (
            len(dict(in_query)) < len(in_query)
            or ";" in request.query
            or (request.body and "variables" in dict(in_query))
        ):
            raise ValueError("its query string is ambiguous")
        entries += [dict(in_query)] if "query" in dict(in_query) else []
    if request.body or not request.complete:
        if entries:
            raise ValueError("it has a document in its query string, and a body too")
        document = json_body(request)
        entries += document if isinstance(document, list) else [document]
    if len(entries) > MAX_BATCH:
        raise ValueError(f"its batch is over the limit of {MAX_BATCH} documents")
    if not entries and request.methods != {"GET"}:
        raise ValueError("it has no document")
    try:
        return [mutation for entry in entries for mutation in _in_entry(entry)]
    except (GraphQLError, RecursionError):
        raise ValueError(f"its document is not valid GraphQL, or has over {MAX_TOKENS:,} tokens") from None


def _in_entry(entry: object) -> Iterator[Mutation]:
    """Every operation counts, whichever `operationName` picks, and so does a field that a directive may skip."""
    if not isinstance(entry, dict) or not isinstance(entry.get("query"), str):
        raise ValueError("it has no document")
    variables = entry.get("variables") or {}
    if not isinstance(variables := loads(variables) if isinstance(variables, str) else variables, dict):
        raise ValueError("its variables are not an object")
    definitions = _parsed(entry["query"]).definitions
    fragments = [one for one in definitions if isinstance(one, ast.FragmentDefinitionNode)]
    for operation in (one for one in definitions if isinstance(one, ast.OperationDefinitionNode)):
        if operation.operation is not ast.OperationType.QUERY:
            declared = (one for one in operation.variable_definitions or () if one.default_value)
            defaults = {one.variable.name.value: _value(one.default_value, {}) for one in declared}
            for field in _root_fields(operation.selection_set, fragments, set()):
                yield Mutation(field.name.value, _input_of(field, defaults | variables))


@lru_cache(maxsize=8)
def _parsed(text: str) -> ast.DocumentNode:
    """A request is read once for its questions and again for its decision."""
    return parse(text, no_location=True, max_tokens=MAX_TOKENS)


def _root_fields(
    selections: ast.SelectionSetNode, fragments: list[ast.FragmentDefinitionNode], seen: set[str]
) -> Iterator[ast.FieldNode]:
    for one in selections.selections:
        if isinstance(one, ast.FieldNode) and one.name.value != "__typename":
            yield one
        elif isinstance(one, ast.InlineFragmentNode):
            yield from _root_fields(one.selection_set, fragments, seen)
        elif isinstance(one, ast.FragmentSpreadNode) and one.name.value not in seen:
            seen.add(one.name.value)
            for fragment in (fragment for fragment in fragments if fragment.name.value == one.name.value):
                yield from _root_fields(fragment.selection_set, fragments, seen)


def _input_of(field: ast.FieldNode, variables: dict[str, Any]) -> dict[str, Any]:
    given = [_value(one.value, variables) for one in field.arguments or () if one.name.value == "input"]
    return given[0] if len(given) == 1 and isinstance(given[0], dict) else {}


def _value(node: ast.ValueNode | None, variables: dict[str, Any]) -> Any:
    if isinstance(node, ast.ListValueNode):
        return [_value(one, variables) for one in node.values or ()]
    if isinstance(node, ast.ObjectValueNode):
        members = {one.name.value: _value(one.value, variables) for one in node.fields or ()}
        if len(members) < len(node.fields or ()):
            raise ValueError("its input names a member twice")
        return members
    if isinstance(node, ast.VariableNode):
        return variables.get(node.name.value)
    return node and value_from_ast_untyped(node)
