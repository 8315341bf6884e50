"""The shims, hooks and service file that the release wrote still work once the package is upgraded in place."""

import json

import pytest
from released.comparing import differences
from released.machine import AGENT_SETTINGS

pytestmark = pytest.mark.slow

MESSAGES = ("permissionDecisionReason", "reason", "user_message", "agent_message")


def test_an_old_shim_blocks_passes_and_logs(machine, recording):
    assert machine.shim("terraform plan -out saved") == (0, True)
    assert machine.shim("terraform destroy") == (1, False)
    assert machine.shim("helm install app", "build") == (1, False)
    assert machine.shim("helm install app", "review") == (0, True)
    assert [(event["sandbox_id"], event["host"], event["verdict"]) for event in machine.events()[-4:]] == [
        ("build", "terraform plan -out saved", "allow"),
        ("build", "terraform destroy", "deny"),
        ("build", "helm install app", "deny"),
        ("review", "helm install app", "allow"),
    ]


@pytest.mark.parametrize("agent", AGENT_SETTINGS)
def test_an_old_hook_passes_blocks_and_asks(machine, recording, agent):
    released = recording.json("hook-replies.json")[agent]
    replies = {command: machine.hook(agent, command) for command in released}
    assert list(differences(released, replies, MESSAGES)) == []
    assert "terraform_destroy" in json.dumps(replies["terraform destroy"])


def test_setup_knows_the_old_shims_and_hooks_for_its_own(machine, recording):
    agents = [word for agent in AGENT_SETTINGS for word in ("--agent", agent)]
    settings = [machine.folder / "home" / path for path in AGENT_SETTINGS.values()]
    as_released = {path: path.read_text() for path in settings}
    machine.run(machine.programs / "safebox", "setup", *agents)
    assert [path.read_text().count("guard/start.py") for path in settings] == [1] * len(settings)
    for path, text in as_released.items():
        path.write_text(text)
    machine.run(machine.programs / "safebox", "setup", "--remove", "--tool", "all", *agents)
    assert not any("guard/start.py" in path.read_text() for path in settings if path.exists())
    assert list((machine.folder / "home/.safebox/bin").glob("*")) == []


def test_the_old_service_file_starts_the_daemon(machine, recording):
    machine.start_service()
    status = machine.json("daemon", "status")
    assert {"forward", "dns", "metrics"} <= set(status["listeners"])
    assert not (status["policy_errors"] or status["log_error"] or status["log_set_aside"])
    assert machine.fetch("default", machine.origin.url()) == 200
    assert machine.fetch("default", machine.origin.url(host="denied.origin.test")) == 403
    assert len(machine.origin.requests) == 1
    assert "level=error" not in machine.output()
