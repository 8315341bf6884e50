"""Testing a rule's conditions, such as `kube_context`, on a command in a shell."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from ...policy.api_targets import NOT_KNOWN, Facts
from ...policy.commands import Match, condition_level
from ...policy.model import ServerName
from ..shell.call import Call
from ..shell.values import UNKNOWN, UNSEEN, is_known
from . import kube_context
from .aws_context import TAKE_PROFILE, AwsContext
from .findings import TERRAFORMS
from .grammar import Arguments
from .matching import MAYBE
from .variables import variable

_AWS = ("aws_account", "aws_profile", "aws_region")
_DEFAULTS = (("aws_profile", "default"), ("terraform_workspace", "default"))


class ContextTracker:
    """The judge of rules' conditions for the commands of one text.

    Each condition has a reader that gives its possible values. After a command that switches context, the settings
    files are out of date, and the value is unknown.
    """

    def __init__(self, server_names: Sequence[ServerName] = ()) -> None:
        self._server_names = server_names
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

    def levels(self, match: Match, call: Call, arguments: Arguments) -> dict[str, int]:
        """Whether each of a rule's conditions holds for a call: NO, MAYBE or YES."""
        policy, rule = match
        if arguments.unknown_options or kube_context.may_hide_option(call, arguments):
            return {condition: MAYBE for condition, _ in rule.when}
        levels = {}
        for condition, patterns in rule.when:
            values = self._readers[condition](call, arguments)
            if condition == "kube_context" and policy.source == "org" and self._server_names:
                values = self._kube.as_organisation_names(values, call, arguments, self._server_names)
            levels[condition] = condition_level(patterns, (value if is_known(value) else None for value in values))
        return levels

    def target(self, call: Call, arguments: Arguments) -> Facts:
        """What a person who is asked about a call should know of where it would act."""
        if arguments.unknown_options or kube_context.may_hide_option(call, arguments):
            return ()
        facts = [
            (condition, value if is_known(value) else NOT_KNOWN)
            for condition in _telling_conditions(call, arguments)
            for value in self._readers[condition](call, arguments)
        ]
        # These say no more than that nothing was chosen.
        return tuple(fact for fact in facts if fact not in _DEFAULTS)

    def _workspaces(self, call: Call, arguments: Arguments) -> list[str]:
        named = variable(call, "TF_WORKSPACE")
        if all(named):
            return named
        if self._workspace_switched or call.program == "terragrunt" or any(variable(call, "TF_DATA_DIR")):
            return [UNKNOWN]
        files = call.paths(os.path.join(arguments.last("-chdir") or "", ".terraform/environment"))
        stored = [call.disk.read([file]).strip() if is_known(file) else UNKNOWN for file in files]
        return [*filter(None, named), *("default" if name in ("", UNSEEN) else name for name in stored)]


def _telling_conditions(call: Call, arguments: Arguments) -> Sequence[str]:
    """The conditions by which this program does choose its target."""
    if call.program in kube_context.CLIENTS:
        return ("kube_context", "kube_namespace")
    if call.program not in TERRAFORMS:
        return _AWS if call.program in TAKE_PROFILE else ()
    from .terraform_files import read_configuration

    configuration = read_configuration(call, arguments)
    used = [family for family in ("aws", "kubernetes") if configuration and configuration.uses(family)]
    return (
        *(_AWS if "aws" in used else ()),
        *(["kube_context"] if "kubernetes" in used else []),
        "terraform_workspace",
    )
