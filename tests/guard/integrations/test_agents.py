import json
import shutil
import sys
from pathlib import Path

import pytest

from sbx.guard.integrations.agents import Agent, agent_started_by, agents_with_hooks, all_agents
from sbx.policy.errors import SbxError
from sbx.store import paths
from sbx.store.toml_reader import read_toml

NEWCOMER = """
programs = ["newcomer"]
home_folder = ".newcomer"

[hook]
settings_file = "hooks.json"
event = "before_shell"
can_ask = false
entry = { run = "{command}", limit = "{seconds}" }
request = { tool_keys = ["kind"], shell_tools = ["Terminal"], input_keys = ["call"], command_keys = ["line"] }
allowance = { go = "yes" }
refusal = { go = "{verdict}", why = "{reason}" }
"""


def test_a_new_agent_is_one_data_file(sbx, tmp_path):
    source, copy = Path(paths.shipped()).parent, tmp_path / "copy"
    for part in ("config", "guard", "policy", "store", "system"):
        shutil.copytree(source / part, copy / part)
    (copy / "config/agents/newcomer.toml").write_text(NEWCOMER)
    libraries = Path(pytest.__file__).parent.parent
    setup = (sys.executable, "-I", "-S", str(copy / "guard/start.py"), str(libraries), "setup", "--agent", "newcomer")
    file = sbx.folder / "home/.newcomer/hooks.json"

    sbx.run(*setup)
    sbx.run(*setup)
    [entry] = json.loads(file.read_text())["hooks"]["before_shell"]

    def reply(line):
        request = json.dumps({"kind": "Terminal", "call": {"line": line}})
        return json.loads(sbx.run("sh", "-c", entry["run"], input=request).stdout)

    assert reply("terraform plan") == {"go": "yes"}
    assert reply("terraform destroy")["go"] == "deny"
    assert "Blocked by policy rule" in reply("terraform destroy")["why"]
    sbx.run(*setup, "--remove")
    assert json.loads(file.read_text()) == {"hooks": {"before_shell": []}}


def test_no_two_agents_claim_one_program_or_settings_file():
    programs = [program for agent in all_agents() for program in agent.programs]
    files = [agent.hook_paths()[0] for agent in agents_with_hooks()]
    assert len(set(programs)) == len(programs) >= 5
    assert len(set(files)) == len(files)


def test_a_misspelt_key_in_a_record_is_named():
    with pytest.raises(SbxError, match="can_aks"):
        assert Agent("newcomer", read_toml(NEWCOMER.replace("can_ask", "can_aks"), "newcomer.toml")).hook


@pytest.mark.parametrize(
    ("command", "name"),
    [(["claude", "-p", "hi"], "claude"), (["/opt/bin/cursor-agent"], "cursor"), (["sh", "claude"], None), ([""], None)],
)
def test_a_command_starts_an_agent_if_its_program_is_one(command, name):
    assert getattr(agent_started_by(command), "name", None) == name
