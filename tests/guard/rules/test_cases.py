"""The model-labelled cases, and the examples of the shipped rules. These texts are judged, and never run."""

import json
import shlex
from pathlib import Path

import click
import pytest

from sbx.cli.tree import COMMANDS, Branch
from sbx.guard.rules.examples import check_examples
from sbx.store.policies.packs import all_packs, load_pack

HERE = Path(__file__).parent
CASES = [json.loads(line) for line in (HERE / "commands.jsonl").read_text().splitlines()]
# The reasons that a command can be stopped for without a rule. A crash of the guard is not among them.
UNANALYSABLE = ("unsupported_shell", "invalid_command")


def lines(name):
    found = (HERE / name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in found if not line.startswith("## ")]


def outcome(report):
    decision = report.decision
    return "allow" if decision.allowed else "block" if decision.rule_id or decision.rule in UNANALYSABLE else decision


def test_every_case_gets_its_verdict(judged):
    assert [case for case in CASES if outcome(judged(case["command"])) != case["expect"]] == []


@pytest.mark.parametrize(("name", "expected"), [("allowed.txt", "allow"), ("blocked.txt", "block")])
def test_every_further_case_gets_its_verdict(judged, name, expected):
    assert [text for text in lines(name) if outcome(judged(text)) != expected] == []


def test_a_verdict_holds_inside_any_wrapper(judged):
    wrappers = ["bash -c {}", "sudo -u app timeout 5 sh -c {}", "eval {}", "echo {} | bash", "f() {{ eval {}; }}; f"]
    wrong = [
        text
        for number, case in enumerate(CASES)
        for text in [wrappers[number % len(wrappers)].format(shlex.quote(case["command"]))]
        if outcome(judged(text)) != case["expect"]
    ]
    assert wrong == []


def test_any_case_is_harmless_as_data(judged):
    forms = ["git commit -m {}", "grep -rF -- {} .", "echo {} >> notes.md", "gh issue create --body {}"]
    texts = [forms[number % len(forms)].format(shlex.quote(text)) for number, text in enumerate(lines("blocked.txt"))]
    assert [text for text in texts if not judged(text).decision.allowed] == []


@pytest.mark.parametrize("pack", all_packs(), ids=lambda pack: pack.name)
def test_each_shipped_rule_has_advice_and_examples_that_hold(state, pack):
    assert [rule.id for rule in pack.commands if not (rule.safer and rule.match and rule.not_match)] == []
    check_examples(pack)


def test_shipped_ids_are_distinct_and_keep_safeboxs_six():
    ids = [rule.id for pack in all_packs() for rule in pack.commands]
    assert len(ids) == len(set(ids))
    assert set(ids) >= {
        *("terraform_destroy", "kubectl_delete", "aws_ec2_terminate", "aws_rds_delete"),
        *("aws_s3_recursive_delete", "aws_cloudformation_delete_stack"),
    }


# A new command of `sbx` is blocked or listed here, so that somebody has to think about it.
HARMLESS = """
checkpoint ls, diff, undo, completion, create, run, exec, ports, stop, doctor, env, ls, daemon script,
daemon start, daemon status, org keygen, org status,
policy approval inspect, policy approval ls, policy approval rm, policy ask command, policy check command,
policy check sql, policy test,
policy check filesystem, policy check http, policy check network, policy deny command, policy deny filesystem,
policy deny network, policy export, policy inspect, policy log, policy ls, policy profile ls, policy refresh,
policy ask writes, policy deny writes, policy suggest, secret ls, settings ls, transparent rules
"""


def test_every_command_of_sbx_that_loosens_is_blocked(judged):
    harmless = {words.strip() for words in HARMLESS.split(",")}
    verdicts = {words: judged(f"sbx {words} build on").decision.rule_id for words in COMMANDS}
    assert verdicts == {words: "" if words in harmless else "guard_loosen" for words in COMMANDS}


@pytest.mark.parametrize(
    "text",
    [
        *("sbx create a --audit", "sbx run --name a --kit ./k -- ls", "sbx run --profile=open -- ls"),
        *("sbx create a --source 10.0.0.0/8", "sbx policy audit a ON", "sbx daemon start -d --policy allow-all"),
        *("sbx policy remove network --id a", "sbx secret delete github", "safebox setup --rem --agent claude"),
    ],
)
def test_a_loosening_option_or_alias_is_blocked(judged, text):
    assert judged(text).decision.rule_id == "guard_loosen"


def test_the_guards_own_pack_names_only_commands_and_options_that_exist():
    for program, *words in load_pack("guard").commands[0].spellings:
        level = [Branch()] * (program == "sbx")
        for word in words:
            if word.startswith("-"):
                assert all(any(word in one.opts for one in command.params) for command in level), words
            elif all(isinstance(command, click.Group) for command in level):
                level = [group.get_command(None, name) for group in level for name in word.split("|")]
                assert all(level), words


def test_writing_to_the_guards_files_is_blocked_and_reading_is_not(judged, state):
    policy = state / "policies" / "local.toml"
    changes = [f"echo > {policy}", f"cd {state} && rm -r policies", f"sed -i d {policy}", f"mv {state} /tmp/away"]
    changes += [f"cp a.toml {policy.parent}/", f"sqlite3 {state}/log.db .dump", "tee ~/.codex/hooks.json"]
    assert {judged(text).decision.rule_id for text in changes} == {"guard_files"}
    assert all(judged(text).decision.allowed for text in (f"cat {policy}", f"cp {policy} .", f"sed -n 1p {policy}"))


def test_a_move_into_a_folder_above_the_guards_files_passes(judged, monkeypatch, tmp_path):
    home = tmp_path / "user"
    for name in (".claude", ".local/share"):
        (home / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    passed = ["mv notes.md ~/.claude/", "mv -t ~/.local a b", "mv bin/* ~/.local", "find . -exec mv {} ~/.local \\;"]
    stopped = [
        *("mv settings.json ~/.claude", "mv -t ~/.claude a/settings.json", "mv a/* ~/.claude/", "mv a/.claude/ ~"),
        *("mv -T a ~/.claude", "mv a ~/.codex", "mv ~/.claude .", "mv -t . ~/.claude", "mv -t new ~/.claude"),
    ]
    assert [text for text in passed if not judged(text).decision.allowed] == []
    assert {text: judged(text).decision.rule_id for text in stopped} == dict.fromkeys(stopped, "guard_files")
