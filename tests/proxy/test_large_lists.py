"""Nobody waits while the daemon reads a large list. The tests hold the load by taking the lock of its cache."""

import select
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from sbx.store import files
from sbx.store.policies import list_packing
from sbx.store.policies.list_cache import ListCache
from support.host_lists import filler, many_rules, one_rule
from support.origins import TcpOrigin, echo
from support.programs import BIN, Process
from support.teams import Admin, is_open, open_tunnel, policy_toml
from support.waiting import eventually

BLOCK = '[[rules]]\nid = "no"\naction = "block"\ncommand = ["npm", "publish"]\n'


@pytest.fixture
def machine(sbx, state):
    sbx.write_policy(allow=["**.test", "localhost"], text='[[filesystem]]\ndecision = "allow"\nresources = ["**"]')
    return sbx


def holding(machine, name="list"):
    return files.locked(ListCache(str(machine.home / "policies" / f"{name}.toml"), "local").folder)


def loading(machine):
    return [path.rpartition("/")[2] for path in machine.json("daemon", "status")["policy_loading"]]


def status(machine, origin, host="origin.test"):
    return int(machine.curl("-o", "/dev/null", "-w", "%{http_code}", origin.url(host=host)).stdout)


def guard(machine, command):
    return machine.run(BIN / "safebox", "check", command, check=False).returncode


def test_all_goes_on_while_a_list_loads(machine, origin, closing):
    machine.start()
    tunnel = closing(open_tunnel(machine, f"origin.test:{closing(TcpOrigin(echo)).port}"))
    with holding(machine):
        machine.write_policy("list", deny=[*filler(), "origin.test"], text=BLOCK)
        assert loading(machine) == ["list.toml"] and status(machine, origin) == 200 and is_open(tunnel)
        assert (guard(machine, "ls"), guard(machine, "npm publish")) == (0, 1)
        machine("policy", "deny", "network", "other.test")
        assert status(machine, origin, "other.test") == 403
        machine("policy", "rm", "network", "--resource", "other.test", "-f")
        assert status(machine, origin, "other.test") == 200 and loading(machine) == ["list.toml"]
    eventually(lambda: not is_open(tunnel))
    assert status(machine, origin) == 403 and not loading(machine)
    assert machine.logged("blocked", host=f"origin.test:{origin.port}")["rule_id"] == "list-deny"


def test_a_sandboxs_guard_answers_while_a_list_loads(machine, tmp_path):
    machine.start()
    (workspace := tmp_path / "project").mkdir()
    script = 'echo ready; while read -r line; do safebox check "$line" > /dev/null; echo $?; done'
    options = {"env": machine.env, "cwd": workspace, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Process([BIN / "sbx", "run", "--", "sh", "-c", script], **options) as run:
        assert run.stdout.readline() == "ready\n"

        def guard_inside(command):
            print(command, file=run.stdin, flush=True)
            return int(run.stdout.readline())

        with holding(machine):
            machine.write_policy("list", deny=filler(), text=BLOCK)
            assert guard_inside("ls") == 0
            machine("policy", "deny", "command", "make deploy")
            assert guard_inside("make deploy") == 1 and loading(machine) == ["list.toml"]
        eventually(lambda: not loading(machine))
        assert guard_inside("npm publish") == 1


def test_a_run_starts_only_once_the_daemon_has_the_list(machine, origin, tmp_path):
    machine.start()
    (workspace := tmp_path / "project").mkdir()
    curl = ["curl", "-so", "/dev/null", "-w", "%{http_code}", origin.url(host="origin.test")]
    options = {"env": machine.env, "cwd": workspace, "stdout": subprocess.PIPE, "text": True}
    began = time.monotonic()
    assert subprocess.run([BIN / "sbx", "run", "--", *curl], **options, check=True).stdout == "200"
    usual_seconds = time.monotonic() - began
    with ExitStack() as stack:
        with holding(machine):
            path = machine.write_policy("list", deny=[*filler(), "origin.test"])
            assert loading(machine) == ["list.toml"]
            # Another command's reader got the lock first, so the cache is ready before the daemon is.
            list_packing.pack_file(ListCache(str(path), "local"), "local")
            run = stack.enter_context(Process([BIN / "sbx", "run", "--", *curl], **options))
            # This is time enough for a run that does not wait to make its request.
            select.select([run.stdout], [], [], 2 * usual_seconds)
        assert run.stdout.read() == "403"


@pytest.mark.parametrize("shape", [one_rule, many_rules])
def test_an_edit_of_a_large_file_holds_when_its_command_returns(machine, origin, shape):
    hosts = filler()
    hosts.insert(1000, "origin.test")
    (machine.home / "policies" / "local-policy.toml").write_text(shape(hosts))
    machine.start()
    assert status(machine, origin) == 403
    machine("policy", "rm", "network", "--resource", "origin.test", "-f")
    assert status(machine, origin) == 200
    machine("policy", "deny", "network", "origin.test")
    assert status(machine, origin) == 403


def test_a_daemon_never_serves_without_its_list(machine, origin):
    machine.write_policy("list", deny=[*filler(), "origin.test"])
    machine.start()
    assert status(machine, origin) == 403
    # What it has in memory does not depend on the cache.
    for file in machine.home.glob("cache/lists/*/*"):
        file.write_bytes(b"")
    shutil.rmtree(machine.home / "cache")
    assert (status(machine, origin, filler()[3]), status(machine, origin, "other.test")) == (403, 200)


def test_a_list_that_moves_or_is_emptied_keeps_its_denies(machine, origin):
    path = machine.write_policy("list", deny=[*filler(), "origin.test"])
    machine.start()
    with holding(machine, "moved"):
        path = path.rename(path.with_name("moved.toml"))
        assert status(machine, origin) == 403 and loading(machine) == ["moved.toml"]
    eventually(lambda: not loading(machine))
    path.write_text("")
    assert status(machine, origin) == 403
    path.unlink()
    assert status(machine, origin) == 200


def test_a_broken_list_behaves_as_a_broken_small_file(machine, origin):
    machine.write_policy("list", deny=[*filler(), "origin.test"])
    machine.start()
    broken = [*filler(), "a b", *filler("more")]
    machine.write_policy("list", deny=broken)
    (error,) = eventually(lambda: machine.json("daemon", "status")["policy_errors"])
    assert '"a b" holds a space' in error and guard(machine, "ls") == 1
    assert (status(machine, origin), status(machine, origin, "other.test")) == (403, 200)
    # With no good version a deny may be missing, so all is refused, also while the mended file loads.
    machine.write_policy("new", deny=broken)
    eventually(lambda: status(machine, origin, "other.test") != 200)
    with holding(machine, "new"):
        machine.write_policy("new", deny=filler())
        assert loading(machine) == ["new.toml"] and status(machine, origin, "other.test") != 200
    eventually(lambda: status(machine, origin, "other.test") == 200)


def test_an_organisations_list_holds_when_join_and_refresh_return(machine, origin, tmp_path):
    admin = Admin(tmp_path / "admin")
    machine.start()
    for denied, allowed in (("origin.test", "other.test"), ("other.test", "origin.test")):
        admin.publish(policy_toml(allow=["**.test", "localhost"], deny=[*filler(), denied]))
        if denied == "origin.test":
            machine("org", "join", admin.bundle, "--key", admin.key)
        else:
            machine("policy", "refresh")
        assert (status(machine, origin, denied), status(machine, origin, allowed)) == (403, 200)


def test_a_kits_list_holds_when_its_sandbox_is_made(machine, origin, tmp_path):
    hosts = "".join(f"      - {host}\n" for host in [*filler(), "origin.test"])
    (kit := tmp_path / "kit.yaml").write_text(f'schemaVersion: "2"\npermissions:\n  network:\n    deny:\n{hosts}')
    machine.start()
    machine("create", "box", "--kit", kit)
    assert files.is_large(files.stamp(str(next((machine.home / "kits").iterdir())))) and not loading(machine)
    proxy = machine.json("env", "box")["HTTP_PROXY"]
    assert machine.curl(origin.url(), proxy=proxy).stdout.startswith("Blocked")
    assert machine.curl(origin.url(host="other.test"), proxy=proxy).stdout == "hello"
