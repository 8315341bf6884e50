"""The options that narrow a command rule to an account, a region, a cluster or a namespace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from ...policy.errors import SbxError
from ...store.policies.command_rules import condition_pattern

F = TypeVar("F", bound=Callable[..., Any])
Conditions = tuple[tuple[str, tuple[str, ...]], ...]

# In the order of `policy.commands.CONDITIONS`, so that a rule equals the same one read from its file.
_OPTIONS = {
    "aws_account": ("ID", "Only in this AWS account."),
    "aws_region": ("NAME", "Only in this AWS region."),
    "kube_context": ("NAME", "Only in this Kubernetes context."),
    "kube_namespace": ("NAME", "Only in this Kubernetes namespace."),
}


def option_name(condition: str) -> str:
    return "--" + condition.replace("_", "-")


def condition_options(command: F) -> F:
    """The command gets a keyword argument for each, and gives them all to `conditions_from`."""
    for name, (metavar, meaning) in reversed(_OPTIONS.items()):
        command = click.option(option_name(name), multiple=True, metavar=metavar, help=f"{meaning} Repeatable.")(
            command
        )
    return command


def conditions_from(given: Mapping[str, Sequence[str]]) -> Conditions:
    """No name that is tested can hold a comma, so one separates names."""
    conditions = []
    for name in (name for name in _OPTIONS if given[name]):
        texts = [part.strip() for text in given[name] for part in text.split(",")]
        if not all(texts) or not all(map(str.isprintable, texts)):
            raise SbxError(f"{option_name(name)} is empty, or holds an invisible character")
        conditions.append((name, tuple(dict.fromkeys(condition_pattern(name, text) for text in texts))))
    return tuple(conditions)
