"""Real agents under `sbx run`."""

import pytest
from agents.commands import AGENTS, REFUSED
from agents.model_apis import DONE
from agents.world import KEYS

from support.programs import BIN

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_works_under_the_guard_and_resumes(world, agent):
    usage, project = AGENTS[agent], world.project()
    world.write(world.home, {usage.instructions: "Answer like a lighthouse keeper.\n"})
    first = world.apis.task("echo made > work; env", REFUSED)

    done = world.sbx("run", "--unattended", agent, *usage.first, first.prompt, cwd=project)

    assert DONE in done.stdout and "warning:" not in done.stderr
    assert (project / "work").read_text() == "made\n"
    assert {turn.credential for turn in first.turns} == {KEYS[usage.service]}
    assert "SANDBOX_NAME" in first.results[0] and "keep-the-shop" in first.results[1]
    assert "lighthouse keeper" in first.turns[0].body and "You are in a sandbox" in first.turns[0].body
    name = world.sandbox_of(project)
    world.sbx.logged("blocked", sandbox_id=name, proxy_type="guard")

    home = world.sbx.home / "homes" / name / "home"
    seen = [done.stdout, done.stderr, first.turns[-1].body]
    seen += [
        path.read_bytes().decode("latin-1") for path in home.rglob("*") if path.is_file() and path.stat().st_size < 1e7
    ]
    assert not [key for key in KEYS.values() for text in seen if key in text]

    # Whatever a run did to the hook, it is back at the next start.
    for file in (".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json"):
        (home / file).write_text("{}")
    for file in (".copilot/hooks/safebox.json", ".config/opencode/plugins/safebox.js"):
        (home / file).unlink()
    second = world.apis.task(REFUSED)
    world.sbx("run", "--unattended", agent, *usage.again, second.prompt, cwd=project)

    assert first.prompt in second.turns[0].body
    assert "keep-the-shop" in second.results[0]
    assert not (project / "before-the-refused-part").exists()


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_reaches_its_prompt_with_no_question(world, agent):
    task = world.apis.task()
    with world.terminal([BIN / "sbx", "run", "--unattended", agent], world.project()) as terminal:
        terminal.wait_for(AGENTS[agent].at_the_prompt)
        # Any question would take these keys for its answer.
        terminal.enter(task.prompt, lambda: task.turns)
        terminal.wait_for(DONE)


def test_claude_s_monitor_tool_is_guarded_too(world):
    project = world.project()
    task = world.apis.task(("Monitor", {"command": REFUSED, "description": "A step", "timeout_ms": 5000}))
    world.sbx("run", "--unattended", "claude", "-p", task.prompt, cwd=project)
    assert "keep-the-shop" in task.results[0]
    assert not (project / "before-the-refused-part").exists()


def test_an_agent_s_own_prompts_stay_unless_it_is_unattended(world):
    project, task = world.project(), world.apis.task("touch made")
    world.sbx("run", "claude", "-p", task.prompt, cwd=project)
    assert task.results and not (project / "made").exists()
