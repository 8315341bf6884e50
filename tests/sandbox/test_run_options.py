"""Which sandbox a run is, `create`'s options on it, and starting from nothing."""

import os
import socket
import sys
from pathlib import Path

import pytest

import sbx as package
from support.gateway import SERVER
from support.namespaces import Machine, SbxOn
from support.origins import HttpOrigin
from support.resolver import Resolver
from support.runs import MOUNT_ALL, Box, need_sandboxes, recording_stub

UNPRIVILEGED = 4242


def unnamed(box, script, *options, **settings):
    return box.sbx("run", *options, "--", "sh", "-c", script, **{"cwd": box.workspace, **settings})


def test_a_folder_keeps_its_sandbox_so_that_the_hint_in_a_refusal_works(box, origin, tmp_path):
    fetch = f"curl -sS host.docker.internal:{origin.port}"
    hint = unnamed(box, fetch).stdout.partition("try: sbx ")[2].split()
    box.sbx(*hint)
    assert unnamed(box, fetch).stdout == "hello"
    namesake = tmp_path / "elsewhere" / box.workspace.name
    namesake.mkdir(parents=True)
    assert unnamed(box, fetch, cwd=namesake).stdout.startswith("Blocked")


def test_a_named_sandbox_brings_its_workspaces(box, tmp_path):
    box.sbx("create", box.name, "--workspace", box.workspace)
    assert box("pwd; ls ..", cwd=tmp_path).stdout == f"{box.workspace}\nproject\n"


@pytest.mark.parametrize("option", [["--audit"], ["--source", "10.99.0.0/24"], ["--profile", "web"]])
def test_a_run_cannot_change_a_sandbox_that_exists(box, option):
    box.sbx("create", box.name)
    assert f"was created without this {option[0]}" in box("true", *option, check=False).stderr


def test_a_kit_lasts_as_long_as_its_sandbox(box, origin, tmp_path):
    kit = tmp_path / "spec.yaml"
    hosts = f"[kit.test, 'localhost:{origin.port}']"
    kit.write_text(f'schemaVersion: "2"\nname: web-kit\npermissions: {{network: {{allow: {hosts}}}}}\n')
    fetch = f"curl -sS {origin.url(host='kit.test')}"
    assert unnamed(box, fetch, "--kit", kit).stdout == "hello"
    assert unnamed(box, fetch).stdout.startswith("Blocked")
    assert [box(fetch, *options).stdout for options in (["--kit", kit], ["--kit", kit], [])] == ["hello"] * 3
    assert len(origin.requests) == 4
    box.logged("allowed", host=f"kit.test:{origin.port}", count=3)


def test_a_profile_applies(box, origin):
    box.sbx.write_policy("profile", text='applies_to = "profile:docs"', allow=[f"localhost:{origin.port}"])
    assert box(f"curl -sS host.docker.internal:{origin.port}", "--profile", "docs").stdout == "hello"


def test_audit_lets_through_what_no_rule_denies(lab, tmp_path):
    need_sandboxes()
    box, web = Box(lab.sbx, "learn", tmp_path / "project"), lab.serve(HttpOrigin, host=SERVER, port=80)
    lab.resolver.records |= {"www.example.test": [SERVER], "ads.example.test": [SERVER]}
    lab.sbx.write_policy(deny=["ads.example.test"], text=MOUNT_ALL)
    lab.sbx.start()
    script = "curl -sS www.example.test; curl -sS --noproxy '*' www.example.test; curl -sS ads.example.test"
    assert box(script, "--audit").stdout.startswith("hellohelloBlocked")
    assert len(web.requests) == 2
    box.logged("allowed", host="www.example.test:80", proxy_type="transparent", rule="audit-allowed")
    assert "www.example.test" in lab.sbx("policy", "suggest", "learn").stdout
    name = unnamed(box, "curl -sSfo /dev/null www.example.test && echo $SANDBOX_NAME", "--audit").stdout.strip()
    lab.sbx.logged("allowed", sandbox_id=name, rule="audit-allowed")
    assert "www.example.test" in lab.sbx("policy", "suggest", name).stdout


@pytest.mark.parametrize("port_is_taken", [False, True])
def test_an_unprivileged_user_starts_from_nothing(closing, tmp_path, port_is_taken):
    """The daemon that the run starts is on a machine with only loopback, whose resolver is the test's."""
    need_sandboxes()
    machine = closing(Machine())
    with machine.network():
        origin, resolver = closing(HttpOrigin()), closing(Resolver(port=53))
        if port_is_taken:
            closing(socket.create_server(("127.0.0.1", 3128)))
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    machine.sh('mount --bind "$1" /etc/resolv.conf', tmp_path / "resolv.conf")
    user = SbxOn(machine, tmp_path / "user", resolver, UNPRIVILEGED)
    box = Box(user, "mine", user.folder / "project")
    user.env["PATH"] = f"{recording_stub(user.folder / 'tools' / 'terraform').parent}:{user.env['PATH']}"
    user.write_policy(allow=["origin.test", "localhost"], text=MOUNT_ALL)
    for path in (user.folder, *user.folder.rglob("*")):
        os.chown(path, UNPRIVILEGED, UNPRIVILEGED)
    machine.open_to_all(sys.prefix, sys.base_prefix, Path(package.__file__).parent, user.folder)
    if machine.run("unshare", "--user", "--map-root-user", "--net", "true", uid=UNPRIVILEGED).returncode:
        pytest.skip("needs user namespaces for unprivileged users")
    script = f"""
        id -u; whoami; curl -sS {origin.url()}; curl -sS --noproxy '*' {origin.url()}; echo
        curl -sS https://denied.test | head -1; terraform plan; terraform destroy
    """
    try:
        done = box(script, check=False)
        assert done.stdout.splitlines() == [
            str(UNPRIVILEGED),
            "sandbox",
            "hellohello",
            "Blocked by network policy: denied.test:443",
        ], done.stderr
        assert "started the daemon" in done.stderr
        assert user.json("daemon", "status")["listen"].endswith(":3128") != port_is_taken
        ran = box.workspace / "ran"
        assert (ran.read_text(), ran.stat().st_uid) == ("terraform plan\n", UNPRIVILEGED)
        box.logged("allowed", host=f"origin.test:{origin.port}", proxy_type="transparent")
        box.logged("blocked", host="terraform destroy", proxy_type="guard")
    finally:
        user("daemon", "stop")


def test_a_workspace_on_pythonpath_is_warned_of(box):
    assert "warning: PYTHONPATH leads into" in box("true", env={"PYTHONPATH": str(box.workspace / "src")}).stderr


def test_a_first_run_that_fails_leaves_the_rules_that_waited_for_it(box, origin):
    box.sbx("policy", "allow", "network", f"localhost:{origin.port}", "--sandbox", box.name)
    assert "does not exist" in box("true", "--workspace", "mistyped", check=False).stderr
    assert box(f"curl -sS host.docker.internal:{origin.port}").stdout == "hello"


def test_a_current_folder_that_is_gone_matters_only_as_a_workspace(box):
    box("true")
    script = f"mkdir gone; cd gone; rmdir ../gone; sbx run --name {box.name} -- pwd; ! sbx run -- pwd"
    done = box.sbx.run("sh", "-c", script, cwd=box.workspace)
    assert done.stdout == f"{box.workspace}\n"
    assert done.stderr.startswith("error: the current folder no longer exists")
