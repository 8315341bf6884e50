import time

import pytest

from sbx.authoring.outside_changes import OutsideChanges
from sbx.cli.policy.log import shown_hosts
from sbx.store import sandboxes
from sbx.store.log.changes import record_answer
from sbx.store.log.totals import Stretch
from sbx.store.log.writer import append
from support.decisions import ALLOWED, command, connection
from support.terminal import on_terminal, plain

HOUR = 3600


@pytest.fixture
def day(sbx, state):
    sandboxes.create(sandboxes.Sandbox("build"))
    append([connection("old.test:443", ALLOWED, time=time.time() - 50 * HOUR)])
    append([command("rm -rf /srv", time=time.time() - 30 * HOUR)])
    append([connection("new.test:443", ALLOWED, time=time.time() - 2 * HOUR), connection("old.test:80", ALLOWED)])
    append([*[connection("ads.test:443")] * 3, command("terraform destroy"), command("ls -l", ALLOWED)])
    append([command("git push origin fix", ALLOWED), connection("[2001:db8::1]:443", ALLOWED, "docs")])
    append([connection("new.test:443", ALLOWED, method=method, path="/a") for method in ("GET", "PUT")])
    record_answer("build", "cdn.test:443", "allowed once", allowed=True, approver="reviewer")


def hosts(part):
    return [entry["host"] for entry in part["entries"]]


def test_a_day_in_json_for_all_for_one_sandbox_and_for_a_shorter_time(sbx, day):
    summary = sbx.json("policy", "log", "--summary")
    assert summary["decisions"] == {"allowed": 7, "refused": 4}
    assert [(one["host"], one["count"]) for one in summary["refused"]["entries"]] == [
        ("terraform destroy", 1),
        ("ads.test:443", 3),
    ]
    assert hosts(summary["waiting"]) == ["ads.test:443"]
    assert hosts(summary["new_hosts"]) == ["[2001:db8::1]", "new.test", "ads.test"]
    assert hosts(summary["changed_outside"]) == ["git push origin fix", "PUT new.test:443"]
    assert [(one["host"], one["user"]) for one in summary["changes"]["entries"]] == [
        ("allowed once: cdn.test:443", "reviewer")
    ]
    docs = sbx.json("policy", "log", "docs", "--summary")
    assert [part for part, found in docs.items() if isinstance(found, dict) and found.get("total")] == ["new_hosts"]
    assert "new.test" not in hosts(sbx.json("policy", "log", "--summary", "--since", "1h")["new_hosts"])


def test_a_flood_fits_one_screen_and_says_how_much_is_left_out(sbx, day):
    append([connection(f"{number}.{'x' * 60}.flood.test:443") for number in range(300)])
    lines = plain(on_terminal(sbx, "policy", "log", "--summary")).splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    text = "\n".join(lines)
    assert " of 302" in text and "terraform destroy" in text and "git push origin fix" in text and "reviewer" in text


def test_no_log_and_options_that_do_not_apply(sbx):
    assert sbx("policy", "log", "--summary").stdout.count(": none") == 5
    assert "--summary goes only with" in sbx("policy", "log", "--summary", "--follow", check=False).stderr


def test_which_allowed_commands_and_calls_changed_something_outside(state):
    writes = [
        "cd app && git push -u origin fix",
        "gh pr create --fill",
        "kubectl -n web apply -f app.yaml",
        "aws s3 cp a.txt s3://bucket/",
        "terraform apply -auto-approve",
        "npm publish",
        "psql -c 'update users set a = 1'",
        "api:aws:ec2:StopInstances region=eu-west-1",
    ]
    reads = [
        "git status",
        "git push --dry-run",
        "git commit -m 'git push later'",
        "gh pr list",
        "kubectl get pods",
        "aws s3 ls",
        "npm test",
        "psql -c 'select 1'",
        "api:aws:ec2:DescribeInstances",
        "api:kubernetes:GET",
    ]
    append([command(text, ALLOWED) for text in writes + reads])
    append([command("api:kubernetes:DELETE", ALLOWED, reason="dry-run"), command("kubectl delete ns web")])
    writes.append("deploytool apply")
    append([command(writes[-1], ALLOWED, reason="approved")])
    outside = OutsideChanges()
    candidates = Stretch(0).allowed_commands(outside.programs, 100).first
    assert sorted(one.what for one in candidates if outside.includes(one)) == sorted(writes)


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        (["a.test:443", "a.test:443", "b.test:80"], ["a.test", "b.test"]),
        (["a.test:443", "a.test:80"], ["a.test:443", "a.test:80"]),
        (["a.test:443", "a.test:8443"], ["a.test:443", "a.test:8443"]),
        (["a.test:443", "a.test"], ["a.test:443", "a.test"]),
        (["[::1]:443", "[::1]:80", "[::2]:80"], ["[::1]:443", "[::1]:80", "[::2]"]),
    ],
)
def test_a_usual_port_is_shown_where_it_tells_rows_apart(logged, shown):
    assert list(shown_hosts(map(connection, logged)).values()) == shown


def test_the_table_shows_both_ports(sbx, state):
    append([connection("a.test:80"), connection("a.test:443", ALLOWED)])
    table = sbx("policy", "log").stdout
    assert "a.test:80 " in table and "a.test:443 " in table
