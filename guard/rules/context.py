"""Testing a rule's conditions, such as `kube_context`, on a command in a shell."""

from __future__ import annotations

import os
from collections.abc import Callable

from ...policy.commands import condition_level
from ...policy.model import CommandRule
from ..shell.call import Call
from ..shell.values import UNKNOWN, UNSEEN, is_known
from . import kube_context
from .aws_context import AwsContext
from .findings import TERRAFORMS
from .grammar import Arguments
from .matching import MAYBE
from .variables import variable


class ContextTracker:
    """The judge of rules' conditions for the commands of one text.

    Each condition has a reader that gives its possible values. After a command that switches context, the settings
    files are out of date, and the value is unknown.
    """

    def __init__(self) -> None:
        self._workspace_switched = False
        self._aws, self._kube = AwsContext(), kube_context.KubeContext()
        self._readers: dict[str, Callable[[Call, Arguments], list[str]]] = {
            "aws_account": self._aws.accounts,
            "aws_profile": self._aws.profiles,
            "aws_region": self._aws.regions,
            "kube_context": self._kube.contexts,
            "kube_namespace": self._kube.namespaces,
            "terraform_workspace": self._workspaces,
        }

    def note(self, call: Call, arguments: Arguments) -> None:
        """Remember a call that switches the workspace, the cluster or the account."""
        words = arguments.words
        if call.program in TERRAFORMS and words[:1] == ["workspace"] and words[1:2] not in (["list"], ["show"]):
            self._workspace_switched = True
        self._aws.note(call, arguments)
        self._kube.note(call, arguments)

    def levels(self, rule: CommandRule, call: Call, arguments: Arguments) -> dict[str, int]:
        """Whether each of a rule's conditions holds for a call: NO, MAYBE or YES."""
        if arguments.unknown_options or kube_context.may_hide_option(call, arguments):
            return {condition: MAYBE for condition, _ in rule.when}
        levels = {}
        for condition, patterns in rule.when:
            values = self._readers[condition](call, arguments)
            levels[condition] = condition_level(patterns, (value if is_known(value) else None for value in values))
        return levels

    def _workspaces(self, call: Call, arguments: Arguments) -> list[str]:
        named = variable(call, "TF_WORKSPACE")
        if all(named):
            return named
        if self._workspace_switched or call.program == "terragrunt" or any(variable(call, "TF_DATA_DIR")):
            return [UNKNOWN]
        files = call.paths(os.path.join(arguments.last("-chdir") or "", ".terraform/environment"))
        stored = [call.disk.read([file]).strip() if is_known(file) else UNKNOWN for file in files]
        return [*filter(None, named), *("default" if name in ("", UNSEEN) else name for name in stored)]
