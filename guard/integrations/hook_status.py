"""Whether an agent will really run its hook. `safebox setup`, `sbx run` and `sbx doctor` all ask here."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ...policy.errors import SbxError
from ...system.file_paths import ancestors
from . import hook_trust, settings_files
from .agent_settings import AgentFolder, Placed, has_hook, our_handlers
from .agents import Agent, OffSetting


def problems_on_host(agent: Agent) -> list[SbxError]:
    """Why the agent would skip its hook if it were started here and now."""
    project = None
    # The current folder may have been deleted.
    with suppress(FileNotFoundError):
        project = os.getcwd()
    return [*problems_in_folder(agent, AgentFolder.on_host(agent.folder())), *problems_at_start(agent, project)]


def problems_in_folder(agent: Agent, folder: AgentFolder) -> list[SbxError]:
    """What is wrong in the agent's own settings."""
    setup = f"safebox setup --agent {agent.name}"
    try:
        if not has_hook(agent, folder):
            return [SbxError(f"{agent.name} is set up here, but has no hook", setup)]
        faults = [] if agent.hook.plugin else [_fault(agent, folder, one) for one in our_handlers(agent, folder)]
    except SbxError as error:
        return [SbxError(f"{agent.name} will run without the guard's hook: {error}", error.remedy)]
    problems = [SbxError(f"{agent.name} {faults[0]}", setup)] if faults and all(faults) else []
    for setting in agent.hook.off_settings:
        problems += _switched_off(agent, setting, folder, setting.user_files)
    return problems


def problems_at_start(
    agent: Agent, project: str | None, arguments: Sequence[str] = (), variables: Mapping[str, str] = os.environ
) -> list[SbxError]:
    """What switches the hook off from elsewhere: a project's or the system's settings, an argument or a variable."""
    skips = f"{agent.name} will skip the guard's hook"
    problems = [
        SbxError(f"{skips}, as {name} is set", f"unset {name}")
        for name in agent.hook.off_variables
        if variables.get(name, "").lower() not in ("", "0", "false")
    ]
    # An argument with a space in it is a prompt or a value, and no option.
    line = " ".join(re.sub(r"\s", "", word) for word in arguments)
    for pattern in agent.hook.off_arguments:
        if found := re.search(rf"(?<!\S)(?:{pattern})(?!\S)", line):
            option = found[0].split()[0].partition("=")[0]
            problems.append(SbxError(f"{skips}, because of {option}", "leave that option out"))
    for setting in agent.hook.off_settings:
        problems += _switched_off(agent, setting, AgentFolder.on_host("/"), setting.system_files)
        for folder in _project_folders(project) if project else ():
            problems += _switched_off(agent, setting, AgentFolder.on_host(folder), setting.project_files)
    return problems


def is_off(setting: OffSetting, settings: object) -> bool:
    value = settings_files.value_at(settings, setting.key.split("."))
    return bool(setting.value in value if isinstance(value, list) else value == setting.value)


def _project_folders(start: str) -> list[str]:
    """The folder, and those above it within its repository. In the home folder they would be the user's own files."""
    above = [start, *ancestors(start)]
    top = next((n for n, folder in enumerate(above) if os.path.exists(os.path.join(folder, ".git"))), 0)
    return [folder for folder in above[: top + 1] if folder != os.path.realpath(os.path.expanduser("~"))]


def _fault(agent: Agent, folder: AgentFolder, placed: Placed) -> str:
    """Why one handler of ours does not judge every command. Empty if it does."""
    hook = agent.hook
    if missed := [tool for tool in hook.entry.get("matcher", "").split("|") if tool and not _matches(placed, tool)]:
        return f"does not run the guard's hook for its tool {missed[0]}"
    if placed.handler.get("async") or "if" in placed.handler:
        return "does not wait for the guard's hook before every command"
    if hook.trust_file:
        file = hook_trust.TrustFile(folder.file(hook.trust_file), folder.read(hook.trust_file))
        event = hook_trust.Event(folder.file(hook.settings_file), hook.event)
        if not hook_trust.is_trusted(file, event, placed.position, (placed.entry, placed.handler)):
            return "will skip the guard's hook, as it is not trusted or is switched off"
    return ""


def _matches(placed: Placed, tool: str) -> bool:
    matcher = str(placed.entry.get("matcher") or "*")
    try:
        return matcher == "*" or re.fullmatch(matcher, tool) is not None
    except re.error:
        return False


def _switched_off(agent: Agent, setting: OffSetting, folder: AgentFolder, names: Sequence[str]) -> Iterator[SbxError]:
    for name in names:
        path = folder.file(name)
        # A sandbox may have left a pipe in a project, and reading that would never end.
        if os.path.exists(path) and not os.path.isfile(path):
            continue
        try:
            if is_off(setting, settings_files.parse(folder.read(name), path)):
                cause = f"{path} sets {setting.key} to {json.dumps(setting.value)}"
                yield SbxError(f"{agent.name} will skip the guard's hook, as {cause}", "take that setting out")
        except SbxError as error:
            yield SbxError(f"it is not known whether {agent.name} will run the guard's hook: {error}", error.remedy)
