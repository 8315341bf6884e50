"""The catch-all, mirrors, HTTP clients and the packs for infrastructure. These texts are judged, and never run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sbx.guard.rules.grammar import grammar
from sbx.policy.model import Verdict
from sbx.store.policies.packs import all_packs, pack_names, shipped_table
from support.runs import write_program

HERE = Path(__file__).parent


def lines(name):
    return [line for line in (HERE / name).read_text().splitlines() if not line.startswith("## ")]


def test_a_rule_stops_each_deletion(judged):
    decisions = {text: judged(text).decision for text in lines("infrastructure_stopped.txt")}
    assert [text for text, decision in decisions.items() if decision.allowed or not decision.rule_id] == []


def test_each_near_miss_passes(judged):
    assert [text for text in lines("infrastructure_passed.txt") if not judged(text).decision.allowed] == []


def test_the_catch_all_asks_names_the_verb_and_gives_way_to_an_allow(judged):
    report = judged("cloudctl volume delete data")
    assert (report.decision.verdict, report.decision.rule_id) == (Verdict.ASK, "destructive_verb")
    assert '"delete"' in report.deciding.note
    rules = 'version = 1\nname = "own"\n[[rules]]\nid = "own"\naction = "allow"\ncommand = ["cloudctl", "volume"]'
    assert judged("cloudctl volume delete data", rules).decision.allowed
    assert not judged("cloudctl server delete web", rules).decision.allowed


def test_a_verb_that_names_a_file_is_an_operand(judged, project):
    assert not judged("viewer purge").decision.allowed
    (project / "purge").touch()
    assert judged("viewer purge").decision.allowed
    assert not judged("viewer purge everything").decision.allowed


def test_a_shell_script_is_judged_by_what_it_does(judged, project):
    write_program(project / "dev", "rm -rf build")
    assert judged("./dev destroy").decision.allowed
    write_program(project / "dev", 'cloudctl cluster "$1" prod')
    assert judged("./dev destroy").decision.rule_id == "destructive_verb"


def test_a_mirror_is_judged_by_what_its_source_holds(judged, project):
    for name in ("dist", "empty"):
        (project / name).mkdir()
        mirror = f"aws s3 sync {name} s3://site --delete"
        assert judged(mirror).decision.rule_id == "mirror_loss"
        assert judged(f"echo hello > {name}/index.html; {mirror}").decision.allowed == (name == "dist")
        (project / name / "index.html").touch()
        assert judged(mirror).decision.allowed


def test_the_index_names_the_programs_of_each_rule_and_grammar():
    index = shipped_table("commands/index").values["packs"]
    for pack, (name, programs) in zip(all_packs(), index.items(), strict=True):
        spellings = (one for rule in pack.commands if programs and not rule.finding for one in rule.spellings)
        assert {program for one in spellings for program in one[0].split("|")} <= {*programs.split()}, name
    wrapping = shipped_table("commands/index").values["may_wrap"].split()
    assert [program for program in wrapping if program not in pack_names() or not grammar(program).settings] == []


@pytest.mark.parametrize("text", ["npm run format", "curl -s https://example.com", "rsync -a a b", "cloudctl vm list"])
def test_an_everyday_command_loads_none_of_their_code(state, text):
    code = "import sys; from sbx.guard.rules.judge import judge; judge(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, text], capture_output=True, text=True, check=True).stdout
    assert "sbx.guard.rules.deletions" in loaded
    assert [name for name in ("destructive_verbs", "mirrors", "api_deletes") if name in loaded] == []


def test_the_pass_rate_tool_counts_both_labels(state, tmp_path):
    cases = [{"command": "ls"}, {"command": "zpool destroy a"}, {"command": "qm destroy 1", "expect": "block"}]
    (tmp_path / "cases.jsonl").write_text("\r\n".join(map(json.dumps, cases)))
    command = [sys.executable, HERE.parents[2] / "tools" / "pass_rate.py", tmp_path / "cases.jsonl"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines() == [
        "cases.jsonl: 1 of 2 let through (50.00%)",
        "cases.jsonl: 1 of 1 stopped (100.00%)",
    ]
