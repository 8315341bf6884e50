"""`sbx policy check`, the host's guard and a live sandbox give the same verdict, by the same rule."""

import json
import random
import re
import shlex
import shutil
import sys

import pytest
from click.testing import CliRunner

from sbx.cli.main import sbx as sbx_command
from sbx.guard import admission
from support import probe
from support.origins import NAMES, HttpOrigin
from support.runs import Box, need_sandboxes
from support.teams import Admin, policy_toml
from support.waiting import eventually

EC2, CLUSTER = "ec2.us-east-1.amazonaws.com", "cluster.example.test"
HOSTS = [f"{label}.example.test" for label in "abcdef"]
METHODS = ("GET", "POST", "DELETE")
PATHS = ("/", "/v1/items", "/v1/items/7", "/v2/items", "/v1/../v2/items", "/v1/items?page=2")
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
AWS_ACTIONS = ("DescribeInstances", "TerminateInstances", "StopInstances", "DeleteVolume")
WORDS = ("npm publish", "git push", "aws ec2 stop-instances", "kubectl delete", "make deploy", "aws ec2 delete-volume")
COMMANDS = (*WORDS, "terraform destroy", "terraform plan", "kubectl delete pod web", "aws ec2 terminate-instances")
WRAPPINGS = ("{}", "cd /tmp && {}", "env A=1 {}", "bash -c '{}'")


def table(kind, **keys):
    return f"[[{kind}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def random_policy(chance, folders):
    tables = [table("network", id="apis", decision="allow", resources=[EC2, CLUSTER])]
    for number in range(8):
        narrowed = {"methods": [chance.choice(METHODS)], "paths": [chance.choice(("/v1/**", "/v2/*", "/**"))]}
        decision = chance.choice(("allow", "allow", "deny"))
        hosts = [chance.choice(HOSTS)]
        tables.append(
            table("network", id=f"n{number}", decision=decision, resources=hosts, **chance.choice(({}, narrowed)))
        )
    for number, words in enumerate(chance.sample(WORDS, 4)):
        action = chance.choice(("allow", "ask", "block"))
        tables.append(table("rules", id=f"c{number}", action=action, command=words.split()))
    for number, folder in enumerate(chance.sample(folders, 3)):
        decision, actions = chance.choice(("allow", "allow", "deny")), chance.choice((["read"], ["read", "write"]))
        tables.append(
            table("filesystem", id=f"f{number}", decision=decision, resources=[f"{folder}/**"], actions=actions)
        )
    return "\n".join(tables)


def random_requests(chance, port):
    """Each is (host, port, method, path, body, headers)."""
    plain = [(chance.choice(HOSTS), port, chance.choice(METHODS), chance.choice(PATHS), "", {}) for _ in range(24)]
    in_query = [(EC2, port, "GET", f"/?Action={action}", "", {}) for action in AWS_ACTIONS]
    in_body = [(EC2, port, "POST", "/", f"Action={action}&Version=2016-11-15", FORM) for action in AWS_ACTIONS]
    pod = "/api/v1/namespaces/a/pods/web"
    cluster = [(CLUSTER, port, method, pod + query, "", {}) for method in METHODS for query in ("", "?dryRun=All")]
    return plain + in_query + in_body + cluster


def check(*arguments):
    """`sbx policy check`, in this process since it is called a hundred times."""
    done = CliRunner().invoke(sbx_command, ["policy", "check", *map(str, arguments), "--sandbox", "box", "--json"])
    answer = json.loads(done.stdout)
    assert done.exit_code == (0 if answer["allowed"] else 1)
    verdict = "allow" if answer["allowed"] else "ask" if answer["deny_kind"] == "authorization_required" else "deny"
    return verdict, answer["rule_name"], answer.get("rule_id", "")


def check_request(host, port, method, path, body, headers):
    fields = [f"--header={name}: {value}" for name, value in headers.items()]
    return check("http", f"https://{host}:{port}{path}", "--method", method, "--data", body, *fields)


def outcome(decision):
    return decision["verdict"], decision["rule"], decision["rule_id"]


@pytest.fixture
def world(sbx, state, tmp_path, authority, closing):
    """A sandbox named `box` with a running daemon, and an origin that answers to every name here."""
    need_sandboxes()
    box = Box(sbx, "box", tmp_path / "project")
    shutil.copy(probe.__file__, box.workspace)
    box.origin = closing(HttpOrigin(authority.server_context(*NAMES, EC2)))
    sbx.resolver.records[EC2] = ["127.0.0.1"]
    sbx.env["SSL_CERT_FILE"] = authority.file
    mount = table("filesystem", id="project", decision="allow", resources=[f"{box.workspace}/**"])
    sbx.write_policy("base", allow=["localhost"], text=mount)
    sbx("settings", "set", "wire.kubernetes_servers", CLUSTER)
    sbx("create", "box")
    sbx.start("--upstream-ca", authority.file)
    return box


def inside(box, cases):
    return json.loads(box.run("--", sys.executable, "probe.py", input=json.dumps(cases), timeout=300).stdout)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_path_gives_the_same_verdict_by_the_same_rule(world, tmp_path, monkeypatch, seed):
    chance, sbx = random.Random(seed), world.sbx
    folders = [tmp_path / "data" / name for name in "abcd"]
    for folder in folders:
        folder.mkdir(parents=True)
    world.policy(text=random_policy(chance, folders))
    requests = random_requests(chance, world.origin.port)
    commands = [chance.choice(WRAPPINGS).format(text) for text in COMMANDS]

    met = inside(world, [*(("request", *one) for one in requests), *(("command", text) for text in commands)])

    monkeypatch.setenv("SANDBOX_NAME", "box")
    compare_commands(commands, met[len(requests) :])
    compare_requests(world, requests, met[: len(requests)])
    compare_mounts(world, [*(f"{one}{chance.choice(('', ':ro'))}" for one in folders), str(sbx.home), "/proc:ro"])


def compare_commands(commands, in_the_sandbox):
    checked = [check("command", text) for text in commands]
    assert [outcome(admission.admit(text).decision._asdict()) for text in commands] == checked
    assert list(map(outcome, in_the_sandbox)) == checked
    assert len({verdict for verdict, _, _ in checked}) > 1


def compare_requests(box, requests, answers):
    checked = [(request, check_request(*request)) for request in requests]
    assert [answer["text"] == "hello" for answer in answers] == [found[0] == "allow" for _, found in checked]
    passed = [request[2:4] for request, found in checked if found[0] == "allow"]
    assert [(seen.method, seen.target) for seen in box.origin.requests] == passed
    assert 0 < len(passed) < len(requests)

    def logged():
        events = (event for event in box.sbx.events() if event["proxy_type"].startswith("forward"))
        return {(one["host"].rpartition(":")[0] if one["type"] == "network" else "", *outcome(one)) for one in events}

    # A call that a command rule decided is logged under its operation, not its host.
    expected = {
        ("" if found[2].startswith(("c", "aws_", "kubectl_")) else request[0], *found) for request, found in checked
    }
    eventually(lambda: expected <= logged())
    assert {one for one in logged() if one[1] != "allow"} <= expected

    for host in HOSTS:
        of_host = check("network", f"{host}:{box.origin.port}")
        if of_host[0] == "deny":
            assert {found for request, found in checked if request[0] == host} <= {of_host}


def compare_mounts(box, mounts):
    for mount in mounts:
        expected = check("filesystem", mount)
        done = box.run("--workspace", mount, "--", "true", check=False)
        path = mount.removesuffix(":ro")
        (event,) = [one for one in box.sbx.events() if (one["type"], one["host"]) == ("filesystem", path)]
        assert (done.returncode == 0, outcome(event)) == (expected[0] == "allow", expected), mount


def test_a_rule_that_fails_its_own_example_refuses_on_every_path(world):
    world.policy(
        allow=[CLUSTER],
        text=table("rules", id="typo", action="block", command=["npm", "pubish"], match=["npm publish"]),
    )
    call = (CLUSTER, world.origin.port, "DELETE", "/api/v1/namespaces/a?dryRun=All", "", {})
    in_shell, on_the_wire = inside(world, [("command", "npm publish"), ("request", *call)])
    refusal = ("deny", "policy-error", "")
    assert [outcome(in_shell), check("command", "npm publish"), check_request(*call)] == [refusal] * 3
    assert (on_the_wire["status"], world.origin.requests) == (403, [])
    doctor = world.sbx("doctor", check=False)
    assert doctor.returncode == 1
    assert 'the rule typo does not match its example "npm publish"' in doctor.stdout


def test_no_local_setting_lets_through_a_call_that_the_organisation_blocks(world, tmp_path):
    sbx, admin = world.sbx, Admin(tmp_path / "admin")
    rules = table("rules", id="keep", action="block", command=["aws", "ec2", "stop-instances"])
    mount = table("filesystem", id="all", decision="allow", resources=["**"])
    admin.publish(policy_toml(allow=[EC2, "localhost"], text=rules + mount))
    sbx("settings", "set", "wire.decrypt", "never")
    sbx("org", "join", admin.bundle, "--key", admin.key)
    call = (EC2, world.origin.port, "POST", "/", "Action=StopInstances", FORM)
    (answer,) = inside(world, [("request", *call)])
    assert ("blocked by sbx rule keep" in answer["text"], world.origin.requests) == (True, [])
    assert check_request(*call) == ("deny", "keep", "keep")
    for command in (("doctor",), ("settings", "ls"), ("settings", "set", "wire.decrypt", "never")):
        done = sbx(*command, check=False)
        assert "wire.decrypt = never is inactive, as acme manages this machine" in done.stdout + done.stderr


def test_the_remedy_for_a_request_opens_that_request_alone(world):
    sbx, host, port = world.sbx, HOSTS[0], world.origin.port
    world.policy(
        text=table("network", id="app", decision="allow", resources=[host], methods=["ANY"], paths=["/app.git/**"])
    )
    push, other, own = ((host, port, "POST", f"/{name}.git/git-receive-pack", "", {}) for name in ("b", "c", "app"))
    (answer,) = inside(world, [("request", *push)])
    assert f"POST {host}:{port}/b.git/git-receive-pack" in answer["text"]
    (remedy,) = re.findall("try: sbx (.*)", answer["text"])
    assert sbx(*shlex.split(remedy)).stderr == ""
    assert [one["status"] for one in inside(world, [("request", *push), ("request", *other)])] == [200, 403]

    widened = sbx("policy", "allow", "network", host, "--sandbox", "box")
    assert "warning" in widened.stderr
    (whole_host,) = re.findall(r"Added rule (\S+)", widened.stdout)
    assert [check_request(*one)[2] for one in (other, own)] == [whole_host, whole_host]
    inside(world, [("request", *other)])
    world.logged("allowed", rule_id=whole_host)
