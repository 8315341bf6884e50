"""`safebox check` and `safebox run`, as real processes. Guarded tools are stubs that record their arguments."""

import json
import signal
import subprocess
import sys

import pytest

import sbx as api
from sbx.guard.redact import summary
from support.programs import BIN, Process

SAFEBOX_FILE = """
[[rules]]
id = "no_wipe"
description = "Keep the buckets"
action = "block"
severity = "very high"
command = ["aws", "s3", "sync"]
requires_any = ["--delete", "--force"]
"""


def safebox(sbx, *arguments, **options):
    return sbx.run("safebox", *arguments, check=False, **options)


def test_check_prints_safeboxs_lines_and_leaves_no_trace(sbx, stubs):
    allowed, blocked = safebox(sbx, "check", "terraform plan"), safebox(sbx, "check", "terraform destroy")
    assert (allowed.returncode, allowed.stdout) == (0, "ALLOW: No current deny rule matched.\n")
    assert (blocked.returncode, blocked.stdout) == (1, "BLOCK: Blocked by policy rule: terraform_destroy\n")
    assert "try: terraform plan -destroy" in blocked.stderr
    assert stubs() == []
    assert not sbx.home.exists()


def test_check_explains_each_command_with_its_wrappers_and_rule(sbx):
    text = "ls | sudo sh -c 'kubectl delete ns a'"
    assert safebox(sbx, "check", text, "--explain").stdout.splitlines()[-4:] == [
        "allow ls",
        "allow sudo sh -c 'kubectl delete ns a'",
        "allow sh -c 'kubectl delete ns a'  (through sudo)",
        "block kubectl delete ns a  (through sudo > sh)  [kubectl_delete]",
    ]
    shown = json.loads(safebox(sbx, "check", text, "--json").stdout)
    assert (shown["allowed"], shown["verdict"], shown["rule_id"]) == (False, "deny", "kubectl_delete")
    assert shown["commands"][-1]["via"] == ["sudo", "sh"]


@pytest.mark.parametrize(
    "arguments", [(), ("check",), ("check", "ls", "-la"), ("hook", "nobody"), ("setup", "--agent")]
)
def test_a_usage_error_exits_2(sbx, arguments):
    done = safebox(sbx, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ") and "try: " in done.stderr


def test_a_safebox_policy_file_loads_unchanged(sbx):
    file = sbx.folder / "rules.toml"
    file.write_text(SAFEBOX_FILE)
    texts = ("aws s3 sync a s3://b --delete", "aws s3 sync a s3://b", "terraform destroy")
    assert [safebox(sbx, "check", text, "--policy", file).returncode for text in texts] == [1, 0, 0]
    # In the policies folder it adds to the packs, where `--policy` replaces them.
    (sbx.home / "policies").mkdir(parents=True)
    file.rename(sbx.home / "policies" / "rules.toml")
    assert [safebox(sbx, "check", text).returncode for text in texts] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read"),
        ("[[rules]\n", "rules.toml:1: not valid TOML"),
        (SAFEBOX_FILE.replace('"block"', '"blok"'), 'did you mean "block"'),
        (SAFEBOX_FILE.replace('"aws", "s3", "sync"', '"aws s3 sync"'), "one word in each string"),
        (SAFEBOX_FILE + 'match = ["aws s3 sync a b"]', "does not match its example"),
    ],
    ids=["missing", "syntax", "action", "words", "example"],
)
def test_a_bad_policy_file_is_an_error_and_runs_nothing(sbx, stubs, text, message):
    if text:
        (sbx.folder / "rules.toml").write_text(text)
    done = safebox(sbx, "run", "terraform plan", "--policy", "rules.toml")
    assert (done.returncode, stubs()) == (1, [])
    assert done.stderr.startswith("error: ") and message in done.stderr


def test_a_policy_file_with_no_rules_draws_a_warning(sbx):
    (sbx.folder / "empty.toml").touch()
    assert safebox(sbx, "check", "ls", "--policy", "empty.toml").stderr.startswith("warning: empty.toml has no")


def test_an_ascii_terminal_gets_escapes(sbx):
    done = safebox(sbx, "check", "echo é $UNSET", "--explain", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, r"allow echo \xe9 \u2026")


def test_run_executes_the_text_as_written(sbx, stubs):
    done = safebox(sbx, "run", "A='x y'; terraform plan \"$A\" && tr a-z A-Z; echo no >&2; exit 7", input="in")
    assert (done.returncode, done.stdout, done.stderr) == (7, "IN", "no\n")
    assert stubs() == [["terraform", "plan", "x y"]]


def test_run_starts_no_part_of_a_blocked_text(sbx, stubs):
    done = safebox(sbx, "run", "terraform plan; kubectl delete ns a")
    assert (done.returncode, done.stdout, stubs()) == (1, "", [])
    assert done.stderr.startswith("BLOCK: Blocked by policy rule: kubectl_delete\n  command: kubectl delete ns a\n")


def test_run_passes_signals_and_streams_output(sbx):
    text = "trap 'exit 9' TERM; yes | head -1; while :; do sleep 0.05; done"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Process([BIN / "safebox", "run", text], env=sbx.env, cwd=sbx.folder, **pipes) as process:
        assert process.stdout.readline() == b"y\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 9
        # With SIGPIPE still ignored, `yes` would have complained.
        assert process.stderr.read() == b""


def test_the_row_is_in_the_log_before_the_command_starts(sbx, stubs):
    safebox(sbx, "run", "terraform destroy", env={"SANDBOX_NAME": "build"})
    log = json.loads(safebox(sbx, "run", "sbx policy log --json").stdout)
    keys = ("sandbox_id", "type", "host", "proxy_type", "rule", "reason", "count")
    assert [tuple(row[key] for key in keys) for row in log["blocked"] + log["allowed"]] == [
        ("build", "command", "terraform destroy", "guard", "terraform_destroy", "critical", 1),
        ("default", "command", "sbx policy log --json", "guard", "command-allowed", "", 1),
    ]


def test_no_secret_reaches_the_log_or_a_refusal(sbx, stubs):
    texts = ["PGPASSWORD=hunter2 psql postgres://app:hunter2@db/a -c 'drop table a'", "mysql -phunter2 -e 'select 1'"]
    texts += ["P=$API_TOKEN; kubectl delete ns $P --token hunter2", "curl -u app:hunter2 'unclosed"]
    for text in texts:
        done = safebox(sbx, "run", text, env={"API_TOKEN": "hunter2"})
        assert "hunter2" not in done.stdout + done.stderr
    assert len(sbx.events()) == len(texts)
    assert not any(b"hunter2" in file.read_bytes() for file in sbx.home.rglob("*") if file.is_file())
    assert stubs() == [["mysql", "-phunter2", "-e", "select 1"]]


@pytest.mark.parametrize(
    "text",
    [
        *("export AWS_SECRET_ACCESS_KEY='a hunter2'", "curl -H 'Authorization: Bearer hunter2' example.com"),
        *("curl -H 'X-Api-Key: hunter2' example.com", "curl 'https://example.com/?api_key=hunter2&a=1'"),
        *("""curl -d '{"password": "hunter2"}' example.com""", """curl -d '{"token":"hunter2"}' example.com"""),
        *("docker login -u a -p hunter2", "echo hunter2 | docker login --password-stdin", "redis-cli -a hunter2 ping"),
        *("kubectl create secret generic s --from-literal=a=hunter2", "terraform plan -var db_password=hunter2"),
        *("aws rds create-db-instance --master-user-password hunter2", "aws configure set aws_session_token hunter2"),
        *(
            "psql -c \"ALTER USER a PASSWORD 'hunter2'\"",
            "git clone https://a:hunter2@example.com/a",
            "sshpass -p hunter2 ssh a",
        ),
        *(
            "echo ghp_hunter2hunter2hunter2hunter2",
            "cat > .env <<END\nDB=hunter2\nEND",
            "helm install a b --set a.secret=hunter2",
        ),
        *(
            "gh secret set A --body hunter2",
            "gh secret set A -b hunter2",
            "echo hunter2 | sbx secret set openai",
            "sbx secret set github -t hunter2",
        ),
        *("az login -u a -p hunter2", "vault login hvs.hunter2hunter2hunter2", "psql 'host=db password=hunter2'"),
    ],
)
def test_passwords_and_tokens_are_taken_out(text):
    assert "hunter2" not in summary(text)
    assert summary(text).startswith(text.split()[0])


def test_a_logged_command_is_one_short_line_without_control_characters():
    line = summary("echo \x1b[2J\n" + "a" * 5000)
    assert line.isprintable() and len(line) < 500


def test_the_python_api_checks_a_command(sbx, state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sbx.write_policy(text='applies_to = "sandbox:ci"\n[[rules]]\nid = "ci"\naction = "ask"\ncommand = ["make"]')
    assert api.check_command("make").allowed
    assert api.check_command("make", sandbox="ci").verdict == "ask"
    assert api.check_command("cd infra && terraform destroy").rule_id == "terraform_destroy"
    assert api.check_command("echo 'unclosed").rule == "invalid_command"
    assert sbx.events() == []


def test_importing_the_package_loads_neither_the_guard_nor_the_store(sbx):
    loaded = sbx.run(sys.executable, "-c", "import sbx, sys; print(*sys.modules)").stdout.split()
    assert [name for name in loaded if name.startswith(("sbx.guard", "sbx.store", "tree_sitter"))] == []


@pytest.mark.parametrize(
    "text",
    [
        'curl "example.com/?api_key=hunter2"; MYSQL_PWD=hunter2 mysql',
        'curl -d {\\"password\\":\\"hunter2\\"} example.com',
        "docker login --password-stdin <<< hunter2",
        "psql -c \"ALTER USER a PASSWORD 'b hunter2'\"",
    ],
)
def test_redaction_hides_the_secret_and_not_the_next_command(text):
    line = summary(f'{text}; terraform plan -var "a=b"')
    assert "hunter2" not in line and line.endswith('; terraform plan -var "a=b"')


def test_a_quoted_secret_inside_a_substitution_is_hidden_whole():
    assert "hunter2" not in summary('echo "$(PASSWORD="a hunter2" login)"')


def test_a_command_left_unquoted_is_told_how_to_write_it(sbx):
    done = safebox(sbx, "check", "terraform", "plan")
    assert done.returncode == 2 and 'try: safebox check "terraform plan"' in done.stderr


def test_both_programs_give_the_same_version(sbx):
    assert sbx.run("safebox", "--version").stdout.split()[-1] == sbx("--version").stdout.split()[-1]
