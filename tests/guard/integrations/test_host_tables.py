"""The host's shims pass a call by their table only while nothing that it was made from has changed."""

import os
import shutil
import time

import pytest

from sbx.guard.integrations import host_tables
from sbx.guard.policy_client import open_service
from sbx.store import files, paths
from sbx.store.org import enrolment
from support.runs import write_program

pytestmark = pytest.mark.slow

RULE = 'version = 1\n[[rules]]\nid = "own"\naction = "block"\ncommand = ["helm", "{}"]\n'


class Host:
    """A user with a shim for a stub named helm, and a policy that blocks `helm test`."""

    def __init__(self, sbx, monkeypatch):
        self.sbx, self._monkeypatch = sbx, monkeypatch
        self.policy = sbx.home / "policies" / "it's mine.toml"
        self.policy.parent.mkdir(parents=True, exist_ok=True)
        self.policy.write_text(RULE.format("test"))
        shims = sbx.folder / "shims"
        sbx.run("safebox", "setup", "--tool", "helm", "--proxy-dir", shims)
        # The guard resets a signal that its caller ignored, and sh does not. So the stub can tell who started it.
        stub = "case $(sh -c 'kill -PIPE $$; echo lived') in lived) echo directly;; *) echo through the guard;; esac"
        sbx.env["PATH"] = f"{shims}:{write_program(sbx.folder / 'tools' / 'helm', stub).parent}:{sbx.env['PATH']}"

    def make_table(self, **variables):
        """Have the guard make the table now, without waiting for the files to be old enough."""
        with self._monkeypatch.context() as patch:
            patch.setattr(os, "environ", self.sbx.env | variables)
            patch.setattr(host_tables, "_SETTLED_SECONDS", 0)
            host_tables.renew("helm", f"{self.sbx.home}/shim-tables/helm@{variables.get('SANDBOX_NAME', '')}")
        # The next change must get another time.
        time.sleep(0.02)

    def run(self, verb, **variables):
        done = self.sbx.run("sh", "-c", f"trap '' PIPE; helm {verb}", env=variables, check=False)
        return done.stdout.strip() or done.stderr.partition(":")[0]


@pytest.fixture
def host(sbx, monkeypatch):
    return Host(sbx, monkeypatch)


def test_the_guard_makes_the_table_once_the_rules_have_settled(host):
    time.sleep(2.1)
    assert [host.run(verb) for verb in ("list", "list", "history", "test", "uninstall")] == [
        *("through the guard", "directly", "directly", "BLOCK", "BLOCK")
    ]
    assert [event["host"] for event in host.sbx.events()] == ["helm list", "helm test", "helm uninstall"]


@pytest.mark.parametrize("is_current", [False, True])
def test_a_damaged_table_is_made_again(host, is_current):
    time.sleep(2.1)
    host.make_table()
    table = host.sbx.home / "shim-tables" / "helm@"
    table.write_text((table.read_text().partition("\n# The calls")[0] if is_current else "") + "\ncase 'cut short")
    assert [host.run(verb) for verb in ("list", "list", "test")] == ["through the guard", "directly", "BLOCK"]


def edit_in_place(host):
    host.policy.write_text(RULE.format("list"))


def restore_an_older_file_in_place(host):
    edit_in_place(host)
    os.utime(host.policy, (1000, 1000))


def replace_with_a_file_of_the_same_time(host):
    (other := host.sbx.folder / "other").write_text(RULE.format("list"))
    shutil.copystat(host.policy, other)
    other.rename(host.policy)


def add_by_command(host):
    host.sbx("policy", "deny", "command", "helm list")


def break_the_policy(host):
    host.policy.write_text("[[rules")


def break_a_sandbox(host):
    (host.sbx.home / "sandboxes").mkdir(exist_ok=True)
    (host.sbx.home / "sandboxes" / "build.json").write_text("{")


def enrol(host):
    with host._monkeypatch.context() as patch:
        patch.setattr(os, "environ", host.sbx.env)
        files.write_atomic(enrolment.user_file(), "{}")


@pytest.mark.parametrize(
    "change",
    [
        *(edit_in_place, restore_an_older_file_in_place, replace_with_a_file_of_the_same_time, add_by_command),
        *(break_the_policy, break_a_sandbox, enrol),
    ],
)
def test_a_change_holds_at_once(host, change):
    host.make_table()
    assert host.run("list") == "directly"
    change(host)
    assert host.run("list") == "BLOCK"


def test_a_link_that_is_pointed_at_a_file_of_the_same_time_holds_at_once(host):
    current = host.sbx.folder / "current"
    for verb in ("test", "list"):
        (host.sbx.folder / verb).write_text(RULE.format(verb))
        os.utime(host.sbx.folder / verb, (1, 1))
    current.symlink_to("test")
    host.policy.unlink()
    host.policy.symlink_to(current)
    host.make_table()
    assert host.run("list") == "directly"
    current.unlink()
    current.symlink_to("list")
    assert host.run("list") == "BLOCK"


def test_a_table_is_for_one_sandbox_and_one_state_folder(host):
    for name, *options in (["open"], ["strict"], ["watched", "--audit"]):
        host.sbx("create", name, *options)
    host.sbx("policy", "deny", "command", "helm list", "--sandbox", "strict")
    answers = {"open": "directly", "strict": "BLOCK", "watched": "through the guard"}
    for name in answers:
        host.make_table(SANDBOX_NAME=name)
    assert {name: host.run("list", SANDBOX_NAME=name) for name in answers} == answers
    assert host.run("list", SANDBOX_NAME="open", SBX_HOME=str(host.sbx.folder / "else")) == "through the guard"
    assert host.run("list", SANDBOX_NAME="open", SBX_GUARD_SOCKET=str(host.sbx.folder / "none")) == "BLOCK"


def test_a_table_watches_every_file_that_the_guard_looks_at(sbx, state, monkeypatch):
    sbx.write_policy(text=RULE.format("test").partition("\n")[2])
    sbx("create", "build")
    looked_at, real_stat = set(), os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path, **options: looked_at.add(str(path)) or real_stat(path, **options))
        open_service().policy()
    watched = host_tables.sources("helm")
    # A cache is made from the watched files, and an approval matters only to a call that a rule matches.
    harmless = tuple(paths.state_path(name) for name in ("cache", "approvals", "grants"))
    own = {path for path in looked_at if path.startswith(f"{state}/") and not path.startswith(harmless)}
    assert len(own) > 3
    assert {path for path in own if not any(f"{one}/".startswith(f"{path}/") for one in watched)} == set()
