"""Real shims with real tables, in front of a stub. A second stub stands where the guard would start."""

import os
import random
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from sbx.guard.admission import decide_command
from sbx.guard.command_policy import CommandPolicy
from sbx.guard.integrations import shims
from sbx.guard.integrations.shim_table import render_table
from sbx.guard.rules import triggers
from sbx.guard.rules.grammar import grammar
from sbx.guard.shell.values import UNKNOWN
from sbx.policy.commands import NO_RULE
from sbx.policy.model import CommandRule, Policy, error_refusal
from sbx.store.policies.packs import packs_for
from support.namespaces import need
from support.runs import write_program

pytestmark = pytest.mark.slow

PACKS_ONLY = CommandPolicy([], False, "", None)
CASES = Path(__file__).parents[1] / "rules"


def with_rules(*rules):
    return PACKS_ONLY._replace(policies=[Policy("own", commands=rules)])


def blocking(*command, **more):
    return with_rules(CommandRule("own", "block", command, **more))


class Shimmed:
    """A folder of shims. No real tool is on their PATH."""

    def __init__(self, folder, shell):
        self.folder, self._shell = folder, shell
        self._stub = write_program(folder / "stub", r'printf "%s\0" tool "$@"')

    def write(self, tool, policy=PACKS_ONLY):
        table = self.folder / f"{tool}.table"
        table.write_text(render_table(triggers.triggers_for(tool, policy)))
        (self.folder / tool).write_bytes(shims.shim_script(tool, str(self._stub), f". {shlex.quote(str(table))}"))

    def passes(self, tool, *arguments, **variables):
        """Whether the call reached the tool without the guard."""
        command = [*self._shell, self.folder / tool, *arguments]
        variables = {"PATH": "/nonexistent", "LC_ALL": "C.UTF-8", **variables}
        done = subprocess.run(command, env=variables, cwd=self.folder, capture_output=True, check=True)
        assert done.stderr == b""
        assert done.stdout in (b"guard", b"".join(os.fsencode(word) + b"\0" for word in ("tool", *arguments)))
        return done.stdout != b"guard"


@pytest.fixture(params=[["/bin/dash"], ["/bin/bash", "--posix", "-eu"]], ids=["dash", "bash"])
def shimmed(request, state, tmp_path, monkeypatch):
    need(os.path.basename(request.param[0]))
    folder = tmp_path / "it's here"
    guard = write_program(folder / "guard", "printf guard")
    monkeypatch.setattr(shims, "launch_words", lambda: [str(guard)])
    return Shimmed(folder, request.param)


def is_unmatched(policy, call):
    return decide_command(policy, call, None, None).decision == NO_RULE


EVERYDAY = """
git status
git rev-parse HEAD
git --version
git -C dir status --porcelain
git --no-optional-locks status --short
git -c core.quotepath=false diff --name-only HEAD
git -c core.hooksPath=/dev/null -c core.fsmonitor=false status --porcelain=v2 -z
git --no-pager log --oneline -n 5
git --git-dir=.git --work-tree . diff --cached -- src/command.py
git log --grep push -- clean
git ls-files -z '*.py'
git branch --show-current
git config --get remote.origin.url
git stash list
git submodule status
git commit -m 'Why reset --hard? It is gone, José'
kubectl -n web get pods
kubectl auth can-i delete pods
terraform -chdir=infra plan -destroy
aws --profile dev s3 ls
docker compose ps
gh pr view 12
cargo build --format json
wrangler deploy
vault kv get secret/db
cloudctl volume list
"""
DOUBTFUL = """
git nuke
git --unheard-of status
git --config-env=alias.st=NAME status
git -c alias.status=log status
git -c Core.Pager=less log
git -c core.sshCommand=ssh fetch
git -C dir 're*'
git submodule foreach pwd
gh an-alias
terraform -version
npm exec cowsay
npm run build
cloudctl volume Delete data
gem yank rails
npm run build -- ./bin/Terraform_1.9 plan
python3 -V
psql -l
"""


@pytest.mark.parametrize(("lines", "expected"), [(EVERYDAY, True), (DOUBTFUL, False)], ids=["everyday", "doubtful"])
def test_everyday_calls_need_no_guard_and_doubtful_ones_do(shimmed, lines, expected):
    calls = list(map(shlex.split, lines.strip().splitlines()))
    for tool in {call[0] for call in calls}:
        shimmed.write(tool)
    assert [call for call in calls if shimmed.passes(*call) != expected] == []


def test_verbose_a_very_long_call_and_a_table_that_is_cut_short_go_to_the_guard(shimmed):
    shimmed.write("git")
    assert not shimmed.passes("git", "status", SBX_VERBOSE="1")
    assert not shimmed.passes("git", "add", *["file"] * 500)
    (shimmed.folder / "git.table").write_text("")
    assert not shimmed.passes("git", "status", _safebox_unmatched="1")


def test_an_idle_setting_of_git_goes_to_the_guard_once_a_rule_covers_its_value(shimmed):
    shimmed.write("git", blocking("cat"))
    assert not shimmed.passes("git", "-c", "core.pager=cat", "log")
    assert shimmed.passes("git", "-c", "core.fsmonitor=false", "log")


def test_a_rules_text_stays_text(shimmed):
    words = ["$(: >made)", "`: >made`", "a';: >made;'", 'j") : >made;; "', "c\n: >made\n", "d\\", "[e", "é", "f\0g"]
    shimmed.write("deploy", with_rules(*(CommandRule("own", "block", ("deploy", "go", word)) for word in words)))
    assert shimmed.passes("deploy", "stay", *words[:6])
    assert [word for word in words[:-1] if shimmed.passes("deploy", "go", word)] == []
    assert not (shimmed.folder / "made").exists()


class LaterRule(NamedTuple("Fields", [(name, object) for name in (*CommandRule._fields, "later")])):
    """A rule with a field that tables know nothing of."""


@pytest.mark.parametrize(
    "policy",
    [
        PACKS_ONLY._replace(refusal=error_refusal("policy-error", "a file does not load")),
        with_rules(LaterRule(*CommandRule("own", "block", ("aws",)), "aws")),
        with_rules(CommandRule("own", "save-first", ("aws",))),
        blocking("*", finding="a-later-finding"),
        blocking("g*"),
        blocking("git", "--porcelain"),
    ],
)
def test_a_refusal_a_rule_with_no_words_and_a_new_kind_of_rule_leave_every_call_to_the_guard(state, policy):
    assert triggers.triggers_for("git", policy) is None


def test_a_new_kind_of_grammar_leaves_every_call_to_the_guard(state, monkeypatch):
    monkeypatch.setattr(grammar("git"), "settings", {**grammar("git").settings, "argument_files": "@"})
    assert triggers.triggers_for("git", PACKS_ONLY) is None


def test_no_call_among_the_blocked_cases_passes(shimmed):
    tools = {*shims.guarded_programs(), "cloudctl", "keyring-admin", "topics", "npm", "rsync", "curl", "xh"}
    for tool in tools:
        shimmed.write(tool)
    lines = [
        line
        for name in ("blocked.txt", "infrastructure_stopped.txt")
        for line in (CASES / name).read_text().splitlines()
    ]
    calls = {tuple(line.split()) for line in lines if line.partition(" ")[0] in tools}
    stopped = [call for call in calls if not is_unmatched(PACKS_ONLY, call)]
    assert len(stopped) > 500
    assert [call for call in stopped if shimmed.passes(*call)] == []


TOOLS = ["git"] * 4 + ["terraform", "terragrunt", "kubectl", "aws", "gcloud", "docker", "gh", "npm", "deploy", "make"]
TOOLS += ["wrangler", "vault", "lxc", "mc", "cloudctl"]
WORDS = ["status", "log", "get", "plan", "prod", "run", "a b", "delete", "destroy", "wipe", "db:drop", "é", "main"]
WORDS += ["DeleteVolume", "rm", "volume", "unpublish"]
NOISE = [
    *("", "-", "--", "-x", "-xC", "-C", "-c", "-n", "-=C", "-ab=c", "--a=b", "--a=", "--odd", "--no-pager", "-chdir=x"),
    *("--profile", "--git-dir", "*", "d*", "[a-z]?", UNKNOWN, "\r", "run", "run-all", "beta", "x y", "\n", "\udcff"),
]
# Calls that hide a guarded command.
WRAPPING = [
    "git -c 'ALIAS.log=reset --hard' log",
    "git -c alias.log log clean",
    "git '-ccore.pager=terraform destroy' log",
    "git -c 'pager.log=terraform destroy' log",
    "git submodule foreach git clean",
    "git bisect run terraform destroy",
    "git rebase -x 'terraform destroy'",
    "kubectl exec web -- terraform destroy",
    "docker container exec web terraform destroy",
    "docker compose run web terraform destroy",
    "aws ecs execute-command --command 'terraform destroy'",
    "gcloud compute ssh web -- terraform destroy",
    "terragrunt exec -- terraform destroy",
    "npm exec terraform destroy",
    "npm start npm:aws-cdk@2 destroy",
    "railway run terraform destroy",
    "deploy with nixpkgs#opentofu destroy",
    "deploy with /opt/Terraform-v1.9.exe destroy",
    "deploy with \u212aubectl delete",
    "deploy with azure.cli group delete",
    "deploy with sudo sh -c 'terraform destroy'",
    "deploy '--exec=terraform destroy'",
]


def test_a_call_that_hides_a_guarded_command_goes_to_the_guard(shimmed):
    for call in map(shlex.split, WRAPPING):
        shimmed.write(call[0])
        assert (is_unmatched(PACKS_ONLY, tuple(call)), shimmed.passes(*call)) == (False, False), call


@pytest.mark.parametrize(
    ("name", "value", "arguments"), [("TF_CLI_ARGS_state", "rm a.b", ["state"]), ("TF_CLI_ARGS", "destroy", [])]
)
def test_a_call_that_a_variable_completes_goes_to_the_guard(shimmed, monkeypatch, name, value, arguments):
    shimmed.write("terraform")
    monkeypatch.setenv(name, value)
    assert not is_unmatched(PACKS_ONLY, ("terraform", *arguments))
    assert not shimmed.passes("terraform", *arguments, **{name: value})


def random_rule(chance, tool):
    def pattern():
        word = chance.choice(WORDS)
        return chance.choice([word] * 5 + [f"{word}|other", f"{word[:2]}*", f"*{word[1:]}", "p*o*d", "*", "**"])

    def command():
        program = chance.choice([tool] * 6 + [tool.upper(), f"/bin/{tool}", f"{tool[:2]}*", f"x|{tool}", "*", "cat"])
        options = chance.choice([[], [], [], ["--force"], ["-n", "prod"]])
        return (program, *(pattern() for _ in range(chance.randint(1, 3))), *options)

    more = [{}, {}, {"also": (command(),)}, {"requires_any": ("prod", "-x")}, {"unless": ("-n",)}, {"literal": True}]
    more += [{"when": (("aws_profile", ("*",)),)}, {"finding": "guard-file"}]
    return CommandRule("own", chance.choice(["block", "ask", "allow"]), command(), **chance.choice(more))


def random_call(chance, tool, policy):
    """A call that starts as one that a rule covers, and is then disguised or spoilt."""
    own = [rule for one in policy.policies for rule in one.commands]
    shipped = [rule for pack in packs_for(tool) for rule in pack.commands]
    rule = chance.choice(chance.choice([own, shipped or own]))
    patterns = [*chance.choice(rule.spellings)[1:], *rule.requires_any[:1]]
    words = [chance.choice(one.split("|")).replace("*", chance.choice(["", "r"])) for one in patterns]
    if (hiding := [line for line in WRAPPING if line.startswith(tool)]) and chance.random() < 0.3:
        words = shlex.split(chance.choice(hiding))[1:]
    for _ in range(chance.choice([0, 1, 1, 2, 3, 5])):
        place = chance.choice([0, chance.randint(0, len(words))])
        if place < len(words) and chance.random() < 0.3:
            word = words[place]
            words[place] = chance.choice(
                [f"{word}\r", f"{word[:-1]}?", f"{word[:1]}{UNKNOWN}", *chance.sample(WORDS, 3)]
            )
        else:
            words[place:place] = [chance.choice(NOISE), *chance.sample(WORDS, chance.randint(0, 1))]
    return (tool, *words)


@pytest.mark.parametrize("seed", range(3))
def test_a_shim_never_passes_a_call_that_a_rule_or_a_limit_decides(shimmed, monkeypatch, seed):
    chance, passed, decided = random.Random(seed), 0, 0
    for _ in range(40):
        tool = chance.choice(TOOLS)
        policy = with_rules(*(random_rule(chance, tool) for _ in range(chance.randint(1, 3))))
        shimmed.write(tool, policy)
        variables = chance.choice([{}, {"TF_CLI_ARGS": "destroy"}, {"TF_CLI_ARGS_state": "rm", "TF_CLI_ARGS_": "prod"}])
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            for call in {random_call(chance, tool, policy) for _ in range(25)}:
                unmatched, passes = is_unmatched(policy, call), shimmed.passes(*call, **variables)
                assert unmatched or not passes, (call, policy, variables)
                passed, decided = passed + passes, decided + (not unmatched)
    assert passed > 20
    assert decided > 200
