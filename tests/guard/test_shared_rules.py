"""Command rules in the shared store: editing them, their scopes and precedence, approvals and governance."""

import json
import socketserver
import tempfile
import threading

import pytest

from sbx import check_command
from sbx.guard import admission, service
from sbx.policy.model import Subject
from sbx.store.snapshot import PolicySource
from support.teams import Admin, policy_toml

pytestmark = pytest.mark.slow


def rule(name, action, *words, more=""):
    return f'[[rules]]\nid = "{name}"\naction = "{action}"\ncommand = {json.dumps(words)}\n{more}\n'


def test_a_rule_is_added_listed_inspected_checked_and_removed(sbx, state):
    added = sbx("policy", "deny", "command", "npm publish").stdout
    rule_id = added.split()[2]
    assert sbx("policy", "deny", "command", "npm  publish").stdout.startswith(f"Already covered by rule {rule_id}")
    assert "command: 1 deny" in sbx("policy", "ls").stdout
    assert "npm publish" in sbx("policy", "ls", "--wide", "--type", "command").stdout
    assert "npm publish" in sbx("policy", "inspect", rule_id).stdout
    checked = sbx("policy", "check", "command", "npm --tag next publish", "--json", check=False)
    assert (checked.returncode, json.loads(checked.stdout)["rule_id"]) == (1, rule_id)
    sbx("policy", "rm", "command", "--resource", "npm publish", "-f")
    sbx("policy", "check", "command", "npm publish")


def test_an_allow_is_an_exception_for_its_words_and_its_sandbox_only(sbx, state, monkeypatch):
    sbx("policy", "allow", "command", "kubectl delete pod -n dev", "--sandbox", "build")
    assert not check_command("kubectl delete pod a -n dev").allowed
    monkeypatch.setenv("SANDBOX_NAME", "build")
    assert admission.check("kubectl --namespace=dev delete pod a").decision.allowed
    for text in ("pod a -n prod", "pod a -n dev -n prod", 'pod a -n "$NS"', "ns dev -n dev", "pod a -n dev; helm un a"):
        assert not admission.check(f"kubectl delete {text}").decision.allowed, text


@pytest.mark.parametrize(
    ("actions", "verdict"),
    [(["allow"], "allow"), (["ask"], "deny"), (["allow", "ask"], "ask"), (["allow", "ask", "block"], "deny")],
)
def test_only_an_allow_sets_a_pack_aside_and_then_the_strictest_rule_wins(judged, actions, verdict):
    rules = "".join(rule(action, action, "terraform", "destroy") for action in actions)
    assert judged("terraform destroy", rules).decision.verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("deny", "command", "a && b"), "one command"),
        (("allow", "command", "'open"), "cannot be read"),
        (("ask", "command", " "), "name of a program"),
        (("rm", "command", "--id", "terraform_destroy", "-f"), "is a shipped rule"),
        (("rm", "command", "--id", "nothing", "-f"), "no local command rule"),
    ],
)
def test_a_bad_edit_is_explained(sbx, arguments, message):
    done = sbx("policy", *arguments, check=False)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and message in done.stderr


def test_examples_are_checked_whenever_the_file_changes(sbx, state):
    sbx.write_policy(text=rule("own", "block", "npm", "publish", more='match = ["npm publish"]'))
    assert check_command("ls").allowed
    sbx.write_policy(text=rule("own", "block", "npm", "publsh", more='match = ["npm publish"]'))
    assert 'does not match its example "npm publish"' in check_command("ls").reason
    sbx.write_policy(text=rule("own", "block", "npm", more='not_match = ["npm test"]'))
    assert "matches its not_match example" in check_command("ls").reason


def test_one_approval_carries_a_command_past_run_and_its_shim_once(sbx, stubs):
    sbx("policy", "ask", "command", "terraform apply")
    sbx.run("safebox", "setup", "--proxy-dir", "shims")
    sbx.env["PATH"] = f"{sbx.folder / 'shims'}:{sbx.env['PATH']}"

    def run():
        return sbx.run("safebox", "run", "cd . && terraform apply -auto-approve", check=False)

    assert run().stderr.startswith("ASK: Approval required")
    sbx("policy", "approval", "respond", sbx("policy", "approval", "ls", "-q").stdout.strip(), "--once")
    assert [run().returncode, run().returncode] == [0, 1]
    assert stubs() == [["terraform", "apply", "-auto-approve"]]


@pytest.fixture
def governed(sbx, state):
    admin = Admin(sbx.folder)
    rules = rule("org_block", "block", "npm", "publish") + rule("org_allow", "allow", "git", "clean")
    admin.publish(policy_toml(text=rules), support="Ask in the platform channel")
    sbx("org", "join", admin.bundle, "--key", admin.key)
    sbx.write_policy(text=rule("local_allow", "allow", "helm") + rule("local_block", "block", "make"))


def test_under_governance_local_allows_are_inactive_and_refusals_name_the_support(sbx, governed):
    rules = [check_command(text).rule_id for text in ("npm publish", "git clean -f", "helm uninstall a", "make")]
    assert rules == ["org_block", "org_allow", "helm_uninstall", "local_block"]
    (sbx.folder / "open.toml").write_text(rule("open", "allow", "helm"))
    support = "  support: Ask in the platform channel"
    assert support in sbx.run("safebox", "check", "helm un a", "--policy", "open.toml", check=False).stderr
    assert support in sbx.run("safebox", "run", "make --version", check=False).stderr
    assert support in sbx.run("safebox", "hook", "cursor", input='{"command": "npm publish"}').stdout
    assert "support" not in sbx.run("safebox", "check", "ls", "--explain").stdout


def test_in_a_sandbox_the_guard_gets_rules_and_support_from_the_daemon_and_logs_there(governed, monkeypatch):
    snapshot, events = PolicySource().current(), []

    class Desk(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(
                service.GuardService(snapshot, Subject("box"), events.append).answer(self.rfile.readline())
            )

    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/guard", Desk) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("SBX_GUARD_SOCKET", f"{folder}/guard")
        monkeypatch.setenv("SANDBOX_NAME", "another")
        report = admission.admit("npm publish")
        server.shutdown()
    assert admission.explanation(report)[-1] == "  support: Ask in the platform channel"
    assert [(event.sandbox, event.type, event.rule_id) for event in events] == [("box", "command", "org_block")]
    assert admission.admit("ls").decision.reason == "the daemon does not answer the guard"


@pytest.mark.parametrize(
    "line", [b"", b"\xff", b"[" * 9999, b'{"op": "log"}', b'{"op": "settle", "decision": [1]}'], ids=len
)
def test_the_daemon_records_nothing_for_a_line_that_is_not_a_request(state, line):
    events = []
    reply = service.GuardService(PolicySource().current(), Subject("box"), events.append).answer(line)
    assert (json.loads(reply), events) == ({"error": "not a request of the guard"}, [])


def test_an_allow_for_a_database_client_covers_its_statements(judged):
    rules = rule("pg", "allow", "psql", "-h", "localhost") + rule("redis", "allow", "redis-cli", "-h", "localhost")
    for text in ("psql -h {} -c 'DROP TABLE a'", "echo flushall | redis-cli -h {}"):
        assert [judged(text.format(host), rules).decision.allowed for host in ("localhost", "prod")] == [True, False]
    assert judged(
        "mysql -e 'DROP TABLE scratch'", rule("one", "allow", "sql", "drop", "table", "scratch")
    ).decision.allowed
