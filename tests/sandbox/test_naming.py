"""Which sandbox a run is, and the rules that an unnamed one leaves behind."""

import pytest

from sbx.policy.errors import SbxError
from sbx.sandbox import naming, registration
from sbx.sandbox.registration import CreateOptions
from sbx.store.snapshot import load_snapshot

PLAIN = CreateOptions()


def register(name, workspaces, options):
    return registration.create(registration.describe(name, workspaces, options), options.denied_hosts)


def name_of(*workspaces, name=None, options=PLAIN):
    with naming.sandbox_for(name, workspaces, options, register) as sandbox:
        return sandbox.name


def left_behind(*workspaces):
    with naming.sandbox_for(None, workspaces, PLAIN, register) as sandbox:
        return naming.stricter_neighbours(load_snapshot(), sandbox)


@pytest.mark.parametrize("rule", [("network", "a.test"), ("filesystem", "**/.env"), ("command", "npm publish")])
def test_other_workspaces_leave_a_deny_behind(sbx, state, rule):
    first = name_of("/srv/shop")
    sbx("policy", "deny", *rule, "--sandbox", first)
    for workspaces in (["/srv/shop", "/srv/data"], ["/srv/shop:ro"], ["/srv/shop/web"], ["/srv"]):
        assert left_behind(*workspaces) == [first]
    assert left_behind("/srv/shop") == left_behind("/srv/shop-2") == []
    sbx("policy", "deny", *rule)
    assert left_behind("/srv/shop", "/srv/data") == []


def test_a_named_sandbox_cannot_seem_to_gain_a_deny(state):
    denying = CreateOptions(denied_hosts=["a.test"])
    assert [name_of("/srv/shop", name="build", options=denying) for _ in range(2)] == ["build", "build"]
    with pytest.raises(SbxError, match="created without this --deny-network"):
        name_of(name="build", options=CreateOptions(denied_hosts=["b.test"]))


def test_a_run_warns_of_the_deny_that_it_leaves_behind(box):
    box.sbx("run", "--", "true", cwd=box.workspace)
    (first,) = (one["name"] for one in box.sbx.json("ls")["sandboxes"] if one["workspaces"] == [str(box.workspace)])
    box.sbx("policy", "deny", "network", "a.test", "--sandbox", first)
    assert f"--name {first}" not in box.sbx("run", "--", "true", cwd=box.workspace).stderr
    for options in (("--workspace", ".:ro"), ("--audit",), ("--deny-network", "b.test")):
        assert f"--name {first}" in box.sbx("run", *options, "--", "true", cwd=box.workspace).stderr
    box.sbx("rm", first)
