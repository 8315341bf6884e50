"""Scripts on the disk, the limits of size and nesting, and input of any shape."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sbx.guard.shell import launcher
from sbx.guard.shell.values import MAX_DEPTH, MAX_TEXT, MAX_WORDS

STACK = """#!/usr/bin/env bash
set -euo pipefail
source "$(dirname "$0")/lib.sh"
while [ $# -gt 0 ]; do
    case "$1" in
        --quiet) shift ;;
        plan) tf plan; shift ;;
        down) tf destroy -auto-approve; shift ;;
        *) echo "usage: $0 plan|down"; exit 2 ;;
    esac
done
"""


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("ops/stack.sh plan", ""),
        ("ops/stack.sh --quiet plan", ""),
        ("ops/stack.sh other down", ""),
        ("cat ops/stack.sh; bash -n ops/stack.sh", ""),
        ("ssh host ops/stack.sh down", ""),
        ("ops/stack.sh --quiet down", "terraform_destroy"),
        ("cd ops && sudo bash stack.sh down", "terraform_destroy"),
        ('ops/stack.sh "$WHAT"', "terraform_destroy"),
        (". ops/lib.sh; tf destroy", "terraform_destroy"),
        ("ssh host bash -s down < ops/stack.sh; ops/link destroy", "terraform_destroy"),
        ("psql -f ops/all.sql", "sql_drop"),
    ],
)
def test_a_file_on_the_disk_is_judged_as_it_would_run(judged, project, text, rule):
    (project / "ops").mkdir()
    (project / "ops" / "stack.sh").write_text(STACK)
    (project / "ops" / "lib.sh").write_text('tf() { terraform -chdir=infra "$@"; }\n')
    (project / "ops" / "link").symlink_to("/opt/terraform")
    (project / "ops" / "all.sql").write_text("SELECT 1;\n\\i ops/down.sql\n")
    (project / "ops" / "down.sql").write_text("DROP TABLE a;\n")
    assert judged(text).decision.rule_id == rule


def test_a_script_saved_on_windows_is_judged(judged, project):
    (project / "down.sh").write_bytes(b"\xef\xbb\xbfcd infra\r\nterraform destroy\r\n")
    assert judged("bash down.sh").decision.rule_id == "terraform_destroy"


def test_scripts_that_call_each_other_and_pipes_that_nobody_writes_do_not_hang(judged, project):
    (project / "a.sh").write_text("sh b.sh\n")
    (project / "b.sh").write_text("sh a.sh\nsh pipe\nhelm uninstall api\n")
    os.mkfifo(project / "pipe")
    assert judged("sh a.sh").decision.rule_id == "helm_uninstall"


@pytest.mark.parametrize(
    "text",
    [
        "A=destroy; local A=plan; terraform $A",
        "readonly A=destroy\nA=plan\nterraform $A",
        "A=plan; declare -n B=A; B=destroy; terraform $A",
        "declare -l A; A=DESTROY; terraform $A",
        "A=(a destroy); A=b; terraform ${A[1]}",
        "C='terraform destroy'; test -f x && IFS=e; $C",
        "set -- -no-color destroy; IFS=; terraform $*",
    ],
)
def test_an_assignment_that_bash_refuses_or_changes_hides_nothing(judged, text):
    assert judged(text).decision.rule_id == "terraform_destroy"


def test_the_environment_gives_values_but_never_a_secrets(judged):
    assert judged('terraform "$ACTION"', ACTION="plan").decision.allowed
    assert judged("terraform apply", TF_CLI_ARGS_apply="-destroy").decision.rule_id == "terraform_destroy"
    assert "hunter2" not in judged("kubectl delete ns $API_TOKEN", API_TOKEN="hunter2").deciding.argv


PAST_A_LIMIT = {
    "length": ("#" * (MAX_TEXT + 1), "longer than"),
    "subshells": ("( " * (MAX_DEPTH + 1) + "ls" + " )" * (MAX_DEPTH + 1), "nested"),
    "substitutions": ("echo " + "$(" * 5000 + "ls" + ")" * 5000, "nested"),
    "defaults": ("echo " + "${a:-" * 5000 + "}" * 5000, "nested"),
    "wrappers": ("sudo " * (MAX_DEPTH + 1) + "ls", "nested"),
    "arguments": ("echo " + "a " * MAX_WORDS, "arguments"),
    "braces": ("echo " + "{a,b}" * 40, "braces"),
    "a doubling value": ("a=xx; " + "a=$a$a; " * 40, "grows"),
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_with_the_reason(judged, kind):
    text, reason = PAST_A_LIMIT[kind]
    decision = judged(text).decision
    assert (decision.verdict, decision.rule) == ("deny", "limit_exceeded")
    assert reason in decision.reason


def test_input_within_the_limits_is_judged_to_its_end(judged):
    long = "cat > data <<'END'\n" + "some text\n" * 90_000 + "END\n" + "true && " * 2000 + "{}"
    deep = "( " * (MAX_DEPTH - 2) + "{}" + " )" * (MAX_DEPTH - 2)
    for form in (long, deep):
        assert judged(form.format("terraform plan")).decision.allowed
        assert judged(form.format("terraform destroy")).decision.rule_id == "terraform_destroy"


def test_a_file_past_the_limit_is_refused(judged, project):
    (project / "large").write_text("# filler\n" * (MAX_TEXT // 8))
    assert {judged(text).decision.rule for text in ("bash large", "psql -f large")} == {"limit_exceeded"}
    assert judged("cat large | wc -l").decision.allowed


def test_running_out_of_time_is_a_refusal(judged, monkeypatch):
    monkeypatch.setattr(launcher, "MAX_SECONDS", -1)
    assert judged("ls").decision.rule == "limit_exceeded"


def test_a_fault_in_the_guard_is_a_refusal(judged, monkeypatch):
    monkeypatch.delattr(launcher.Launcher, "run")
    assert judged("ls").decision.verdict == "deny"


def test_a_syntax_error_gives_its_line_and_quotes_nothing(judged):
    decision = judged("ls\nmysql -phunter2 -e 'select").decision
    assert decision.rule == "invalid_command"
    assert decision.reason == "syntax error: a single quote is not closed on line 2"


PIECES = """
terraform kubectl git rm psql xargs sudo find docker run exec ssh bash eval python node sed printf declare -n -c -e -rf
-i -I -- $a "$@" ${a ${ } { ( ) $( (( )) [[ ]] ' " ` \\ ; ;; && | & < > << <<< = a= a=( if then fi for in do done case
esac function ! # * ~ / s/a/b/ %s \0 \ud800 é
"""


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(PIECES.split()), st.sampled_from([" ", " ", "", "\n"])), max_size=12))
def test_any_text_gets_a_verdict_without_a_fault(judged, pieces):
    decision = judged("".join(piece + gap for piece, gap in pieces)).decision
    assert decision.allowed or decision.rule_id or decision.rule in ("invalid_command", "unsupported_shell")
