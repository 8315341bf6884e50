"""An allowed or approved command's calls pass while it runs, within its conditions, and no other program's do."""

import subprocess
import sys

import pytest

from support.aws_origin import DEV, PROD, keys_of
from support.programs import BIN, Process
from support.runs import write_program
from support.terraform import write_stack
from support.waiting import eventually

# It deletes a topic for each line that it reads, which names a profile.
DELETER = """
import sys
import botocore.exceptions, botocore.session

for line in sys.stdin:
    sns = botocore.session.Session(profile=line.strip()).create_client("sns", "us-east-1")
    try:
        sns.delete_topic(TopicArn=sns.create_topic(Name="doomed")["TopicArn"])
        print("deleted", flush=True)
    except botocore.exceptions.ClientError as error:
        print(str(error).partition("sbx rule ")[2].split()[0].strip("."), flush=True)
"""
BLOCKED = "aws_data_delete"


@pytest.fixture
def tools(box, moto, tmp_path):
    """The variables for a sandbox with two profiles. Its `terraform` and `git` start a program that deletes topics."""
    for profile, account in (("dev", DEV), ("prod", PROD)):
        box.secret("set", "aws", "--profile", profile, "--host", "origin.test", value=":".join(keys_of(account)))
    (tmp_path / "deleter.py").write_text(DELETER)
    for name in ("terraform", "git", "other"):
        write_program(tmp_path / "bin" / name, f"{sys.executable} {tmp_path}/deleter.py")
    return {"PATH": f"{tmp_path}/bin:{box.sbx.env['PATH']}", "AWS_ENDPOINT_URL": moto.url, "AWS_PROFILE": "dev"}


def rule(box, *words):
    return box.sbx("policy", *words, "--sandbox", box.name).stdout.split()[2]


def outcomes(box, env, *command, profiles="dev\n"):
    return box.run(*command, env=env, input=profiles).stdout.split()


def approve(box, *answer):
    (waiting,) = eventually(lambda: box.sbx.json("policy", "approval", "ls", box.name)["approvals"])
    return box.sbx("policy", "approval", "respond", waiting["id"], *answer).stdout.split("(")[-1].strip(")\n")


def test_only_the_allowed_command_s_own_calls_pass_and_only_within_its_conditions(box, tools):
    rule(box, "allow", "command", "terraform destroy", "--aws-account", DEV)
    rule(box, "allow", "command", "git push --force")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with Process(
        [BIN / "safebox", "run", "terraform destroy"], env=box.sbx.env | box.env | tools, cwd=box.sbx.folder, **pipes
    ) as running:
        print("dev", file=running.stdin)
        assert running.stdout.readline() == "deleted\n"
        for other in (["other", "destroy"], ["terraform", "apply"], ["git", "push", "--force"]):
            assert outcomes(box, tools, *other) == [BLOCKED]
        assert running.communicate("prod\ndev\n")[0].split() == [BLOCKED, "deleted"]


def test_an_exception_never_beats_a_block_or_an_unanswered_ask(box, tools):
    rule(box, "allow", "command", "terraform destroy")
    in_prod = rule(box, "deny", "command", "aws sns delete-topic", "--aws-account", PROD)
    assert outcomes(box, tools, "terraform", "destroy", profiles="dev\nprod\n") == ["deleted", in_prod]
    asking = rule(box, "ask", "command", "terraform destroy")
    assert outcomes(box, tools, "terraform", "destroy") == [asking]


def test_an_approval_covers_the_run_that_it_let_start(box, tools, tmp_path):
    rule(box, "ask", "command", "terraform apply")
    box.run(BIN / "safebox", "setup", "--proxy-dir", tmp_path / "shims", env=tools, check=True)
    shimmed = (tmp_path / "shims" / "terraform", "apply")
    env = tools | {"PATH": f"{tmp_path}/shims:{tools['PATH']}"}
    assert outcomes(box, env, *shimmed) == []
    approve(box, "--once")
    assert outcomes(box, env, *shimmed, profiles="dev\ndev\n") == ["deleted", "deleted"]
    assert outcomes(box, tools, "terraform", "apply") == [BLOCKED]


def test_an_approval_holds_in_the_account_that_was_shown(box, tools, tmp_path):
    rule(box, "ask", "command", "terraform apply")
    (tmp_path / "main.tf").write_text('resource "aws_sns_topic" "a" {}')
    command = (BIN / "safebox", "run", f"terraform -chdir={tmp_path} apply")
    outcomes(box, tools, *command)
    (waiting,) = eventually(lambda: box.sbx.json("policy", "approval", "ls", box.name)["approvals"])
    assert (waiting["title"], waiting["target"]["account"]) == (command[-1], DEV)
    approve(box, "--once")
    assert outcomes(box, tools | {"AWS_PROFILE": "prod"}, *command, profiles="prod\n") == []
    assert outcomes(box, tools, *command, profiles="prod\ndev\n") == [BLOCKED, "deleted"]


def test_withdrawing_an_approval_stops_its_command_s_calls(box, tools):
    rule(box, "ask", "command", "terraform apply")
    command = (BIN / "safebox", "run", "terraform apply")
    outcomes(box, tools, *command)
    approval = approve(box, "--for", "1h")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with Process(command, env=box.sbx.env | box.env | tools, **pipes) as running:
        print("dev", file=running.stdin)
        assert running.stdout.readline() == "deleted\n"
        box.sbx("policy", "approval", "rm", approval)
        assert running.communicate("dev\n")[0] == f"{BLOCKED}\n"


def test_a_condition_that_only_a_shell_shows_needs_the_guard_to_have_seen_it(box, tools):
    box.rules(
        '[[rules]]\nid = "dev"\naction = "allow"\ncommand = ["terraform", "destroy"]\nterraform_workspace = "dev"'
    )
    assert outcomes(box, tools, "terraform", "destroy") == [BLOCKED]
    assert outcomes(box, tools | {"TF_WORKSPACE": "dev"}, BIN / "safebox", "run", "terraform destroy") == ["deleted"]


def test_the_real_terraform_destroys_a_whole_stack_once_it_is_allowed(box, tools, moto, session, tmp_path):
    env = tools | write_stack(tmp_path, moto.url, box.name) | {"PATH": box.sbx.env["PATH"]}
    assert box.run("terraform", "apply", "-auto-approve", env=env, cwd=tmp_path).returncode == 0
    rule(box, "allow", "command", "terraform destroy")
    done = box.run(BIN / "safebox", "run", "terraform destroy -auto-approve", env=env, cwd=tmp_path)
    assert "Resources: 2 destroyed" in done.stdout, done.stderr
    assert box.name not in str(moto.direct(session, "iam", DEV).list_users())
    assert box.logged("allowed", host="api:aws:iam:DeleteUser")["target"]["resource"] == box.name
