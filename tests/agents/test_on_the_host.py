"""Real agents outside any sandbox, after `safebox setup`."""

import pytest
from agents.commands import AGENTS, REFUSED
from agents.world import KEYS

from support.programs import BIN

pytestmark = pytest.mark.slow

FOLDER_VARIABLES = {
    "claude": "CLAUDE_CONFIG_DIR",
    "codex": "CODEX_HOME",
    "gemini": "GEMINI_CLI_HOME",
    "copilot": "COPILOT_HOME",
    "opencode": "XDG_CONFIG_HOME",
}


def variables_for(world):
    return {
        "ANTHROPIC_API_KEY": KEYS["anthropic"],
        "CODEX_API_KEY": KEYS["openai"],
        "GEMINI_API_KEY": KEYS["google"],
        "GH_TOKEN": KEYS["github"],
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "NODE_EXTRA_CA_CERTS": str(world.authority.file),
        # opencode tries to install its plugin library, and there is no registry.
        "npm_config_fetch_retries": "0",
    }


def try_refused_command(world, agent, project, variables, *options):
    """Whether any of it ran, and what the model was told."""
    usage, task = AGENTS[agent], world.apis.task(REFUSED)
    arguments = [*usage.first, task.prompt, usage.unattended, *options]
    world.sbx.run(agent, *arguments, cwd=project, env=variables)
    return (project / "before-the-refused-part").exists(), task.results[0]


@pytest.mark.parametrize("agent", AGENTS)
def test_the_hook_holds_in_the_folder_that_a_variable_names(world, agent):
    project, folder = world.project(), world.project()
    variables = {**variables_for(world), FOLDER_VARIABLES[agent]: str(folder)}
    world.sbx.run(BIN / "safebox", "setup", "--agent", agent, env=variables)

    ran, told = try_refused_command(world, agent, project, variables)

    assert not ran and "keep-the-shop" in told
    assert agent not in "".join(doctors_complaints(world, project, variables))


def doctors_complaints(world, project, variables):
    checks = world.sbx.json("doctor", cwd=project, env=variables, check=False)["checks"]
    return [check["detail"] for check in checks if check["status"] in ("warning", "problem")]


@pytest.mark.parametrize(
    ("agent", "file", "text"),
    [
        ("codex", "{folder}/config.toml", ""),
        ("claude", "{project}/.claude/settings.local.json", '{"disableAllHooks": true}'),
        ("gemini", "{project}/.gemini/settings.json", '// No hooks.\n{"hooksConfig": {"enabled": false}}'),
    ],
    ids=["untrusted", "off-in-the-project", "off-with-a-comment"],
)
def test_doctor_says_so_when_the_agent_skips_the_hook(world, agent, file, text):
    project, folder = world.project(), world.project()
    variables = {**variables_for(world), FOLDER_VARIABLES[agent]: str(folder)}
    world.sbx.run(BIN / "safebox", "setup", "--agent", agent, env=variables)
    world.write(world.home, {file.format(folder=folder.name, project=project.name): text})

    ran, _ = try_refused_command(world, agent, project, variables)

    assert ran
    assert f"{agent} will skip the guard's hook" in "".join(doctors_complaints(world, project, variables))
