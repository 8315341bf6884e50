"""Every command, option, name and variable of the release is still offered. More may be."""

from contextlib import ExitStack
from pkgutil import resolve_name

import pytest
from released.comparing import differences, key_paths
from released.machine import Machine
from released.recording import read_json

from support.terminal import on_terminal, plain

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def surface(tmp_path_factory):
    with ExitStack() as stack:
        return Machine(tmp_path_factory.mktemp("surface"), stack).surface()


def parameter_losses(old, new):
    """What a caller of an option or an argument could do before, and cannot now."""
    if new["required"] and not old["required"]:
        yield "is now required"
    if new["choices"] and not old["choices"]:
        yield "now takes only some values"
    if new["choices"]:
        yield from (f"lost the choice {choice}" for choice in old["choices"] if choice not in new["choices"])
    if old["many"] and not new["many"]:
        yield "can no longer be repeated"
    if old.get("flag") != new.get("flag"):
        yield "changed whether it takes a value"
    if old.get("variable") and old["variable"] != new["variable"]:
        yield f"no longer reads {old['variable']}"


def command_losses(old, new):
    for kind, released, today in (
        ("option", old["options"], new["options"]),
        ("argument", dict(enumerate(old["arguments"], 1)), dict(enumerate(new["arguments"], 1))),
    ):
        for name, parameter in released.items():
            losses = parameter_losses(parameter, today[name]) if name in today else ["is gone"]
            yield from (f"{kind} {name} {loss}" for loss in losses)
        added = (name for name in today if name not in released)
        yield from (f"{kind} {name} is new and required" for name in added if today[name]["required"])


def test_every_command_alias_option_and_choice_is_offered(surface):
    losses = []
    for words, old in read_json("commands.json").items():
        new = surface["commands"].get(words)
        losses += [f"{words}: {loss}" for loss in (command_losses(old, new) if new else ["is gone"])]
    assert losses == []


def test_the_comparisons_notice_a_loss_and_pass_an_addition():
    old = read_json("commands.json")["sbx policy log"]
    options = {**old["options"], "--type": {**old["options"]["--type"], "choices": ["all", "network", "command"]}}
    options["--new"] = options.pop("-f")
    assert sorted(command_losses(old, {**old, "options": options})) == [
        "option --type lost the choice filesystem",
        "option -f is gone",
    ]
    released = {"rows": [{"host": "a", "count": 1, "remedy": "this"}], "gone": None}
    today = {"rows": [{"host": "a", "count": 2, "remedy": "that", "new": 0}]}
    assert list(differences(released, today, ["remedy"])) == [".rows[0].count was 1 and is 2", ".gone is gone"]


def test_both_programs_say_their_version(machine, api):
    for program in ("sbx", "safebox"):
        assert machine.run(machine.programs / program, "--version").stdout.split()[-1] == api.__version__


def test_every_python_name_and_signature_is_offered(surface):
    released = read_json("python.json")
    assert set(released["names"]) <= set(surface["names"])
    assert set(released["decision_attributes"]) <= set(surface["decision_attributes"])
    for name, old in released["signatures"].items():
        new = surface["signatures"][name]
        assert new[: len(old)] == old, name
        assert all(added["default"] is not None for added in new[len(old) :]), name


def test_the_module_paths_in_old_programs_and_pickles_import(api):
    assert resolve_name("sbx.policy.model:Decision") is api.Decision
    assert resolve_name("sbx.policy.errors:SbxError") is api.SbxError
    assert callable(resolve_name("sbx.cli.main:main")) and callable(resolve_name("sbx.guard.main:main"))


def test_the_python_api_gives_plain_verdicts_on_the_releases_state(recording, api):
    decisions = [
        api.check_host("https://build.test/v1", sandbox="build"),
        api.check_host("build.test:443"),
        api.check_command("helm upgrade app"),
    ]
    assert [(one.verdict, one.allowed) for one in decisions] == [("allow", True), ("deny", False), ("ask", False)]
    assert [f"{one.verdict} {one.verdict!r}" for one in decisions] == ["allow 'allow'", "deny 'deny'", "ask 'ask'"]
    released = recording.json("local.answers.json")["safebox check 'helm upgrade app'"]["json"]
    for name in read_json("python.json")["decision_attributes"]:
        assert getattr(decisions[-1], name) == released[name] or name == "remedy"
    with pytest.raises(api.SbxError) as raised:
        api.check_host("https://")
    assert isinstance(raised.value.remedy, str)


def test_shipped_rules_keep_their_ids(api):
    examples = read_json("rules.json")
    assert {api.check_command(example).rule_id: example for example in examples.values()} == examples


def test_a_running_daemon_has_every_key_metric_and_variable(machine, recording):
    recording.restore("enrolled")
    machine.start_service()
    released = recording.json("release.json")
    for question, keys in released["report_keys"].items():
        assert set(keys) - key_paths(machine.answer(question)["json"]) == set(), question
    assert set(released["metrics"]) - set(machine.metric_names()) == set()
    variables = {
        name: text.replace("{{proxy-port}}", str(machine.port)) for name, text in released["variables"].items()
    }
    assert list(differences(variables, machine.variables("build"))) == []


def test_no_color_and_the_choice_of_package_managers_are_read(machine, recording):
    coloured = on_terminal(machine, "policy", "log", columns=200)
    assert on_terminal(machine, "policy", "log", columns=200, env={"NO_COLOR": "1"}) == plain(coloured) != coloured
    elsewhere = {"SBX_HOME": str(machine.folder / "other"), "SBX_PACKAGE_MANAGERS": "no-such-manager"}
    done = machine("policy", "init", "balanced", env=elsewhere, check=False)
    assert done.returncode == 1 and "no-such-manager" in done.stderr
