"""A bundle with a large list: its cache never stands in for the signature, and the guard never reads the list."""

import json
import time
from concurrent.futures import Future

import pytest

import sbx as api
from sbx.policy.errors import SbxError
from sbx.policy.model import NetworkRule
from sbx.policy.network.host_table import pack
from sbx.store.org import bundle as org_bundle
from sbx.store.org import enrolment as org_enrolment
from sbx.store.org import large_policies
from sbx.store.org import sync as org_sync
from sbx.store.org.enrolment import Enrolment
from sbx.store.snapshot import PolicySource
from support.host_lists import filler
from support.teams import Admin, policy_toml

pytestmark = [pytest.mark.usefixtures("state"), pytest.mark.slow]

BLOCK = '[[rules]]\nid = "no"\naction = "block"\ncommand = ["npm", "publish"]\n[api_hosts]\naws = ["aws.test"]\n'
LISTED = filler()[7]


@pytest.fixture(autouse=True)
def as_a_new_program(monkeypatch):
    """A table that this process still has in memory would spare it from looking at the cache."""
    monkeypatch.setattr("sbx.store.policies.list_tables.in_use", lambda _digest: None)


@pytest.fixture
def admin(tmp_path, monkeypatch):
    """The organisation of this machine. Its bundle is a large one, as the limit is made lower."""
    monkeypatch.setattr(org_bundle, "MAX_BYTES", 100_000)
    admin = Admin(tmp_path / "admin")
    publish(admin)
    org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))
    return admin


def publish(admin, *more, **options):
    lists = policy_toml("first", deny=filler("first")), policy_toml("list", deny=[*filler(), *more], text=BLOCK)
    return admin.publish(policy_toml(allow=["**"]), *lists, **options)


def test_every_part_of_a_large_bundle_holds(admin):
    assert admin.bundle.read_bytes().startswith(b"sbx-large-bundle 1 ")
    assert [api.check_host(host).rule_id for host in (LISTED, "a.test")] == ["list-deny", "base-allow"]
    assert api.check_command("npm publish").source == "org"
    assert PolicySource().current().engine.governance.api_hosts == (("wire.aws_endpoints", "aws.test"),)


def test_a_bundle_that_fits_keeps_the_format_that_every_release_reads(tmp_path):
    publish(admin := Admin(tmp_path / "admin"))
    first_line, _, body = admin.bundle.read_bytes().partition(b"\n")
    assert first_line.startswith(b"sbx-bundle 1 ") and LISTED in json.loads(body)["policies"][-1]["text"]


def test_a_list_from_the_first_release_holds(tmp_path):
    bundle = publish(admin := Admin(tmp_path / "admin"))
    plain = tuple(org_bundle.PolicyText(*one[:3]) for one in bundle.policies)
    admin.bundle.write_bytes(org_bundle.encode(bundle._replace(policies=plain), admin.key_file))
    org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))
    assert (api.check_host(LISTED).rule_id, api.check_command("npm publish").rule_id) == ("list-deny", "no")


def test_a_table_that_was_put_in_the_cache_is_not_used(admin, state):
    tables = list(state.glob("cache/lists/org/*"))
    for table in tables:
        table.write_bytes(pack([NetworkRule("mine", "allow", (LISTED,))]))
    assert len(tables) == 2 and api.check_host(LISTED).rule_id == "list-deny"


def test_a_signed_table_is_not_made_again_and_an_old_one_is_removed(admin, state, monkeypatch):
    before = set(state.glob("cache/lists/org/*"))
    publish(admin, "new.test")
    org_sync.pull()
    monkeypatch.delattr(large_policies, "_from_text")
    assert api.check_host("new.test").rule_id == "list-deny"
    assert len(before - set(state.glob("cache/lists/org/*"))) == 1
    org_sync.leave()
    assert not list(state.glob("cache/lists/org/*"))


ALTERATIONS = {
    "a host": lambda data: data.replace(b"listed7.", b"listed_."),
    "a command rule": lambda data: data.replace(b'"action": "block"', b'"action": "allow"'),
    "cut short": lambda data: data[:-1],
    "added to": lambda data: data + b"\n",
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_an_altered_bundle_is_refused(admin, state, alteration):
    publish(admin, "new.test")
    admin.bundle.write_bytes(ALTERATIONS[alteration](admin.bundle.read_bytes()))
    with pytest.raises(SbxError, match="bad signature"):
        org_sync.pull()
    assert api.check_host("new.test").allowed
    stored = state / "org" / "bundle"
    stored.write_bytes(ALTERATIONS[alteration](stored.read_bytes()))
    assert api.check_host("a.test").rule == "governance-unresolved"


def test_the_guard_checks_the_signature_of_a_machines_bundle_without_its_lists(admin, state, monkeypatch):
    monkeypatch.setattr(org_enrolment, "MACHINE_FILE", org_enrolment.user_file())
    monkeypatch.delattr(org_bundle, "_checked_text")
    assert api.check_command("npm publish").rule_id == "no"
    stored = state / "org" / "bundle"
    stored.write_bytes(ALTERATIONS["a command rule"](stored.read_bytes()))
    assert api.check_command("ls").rule == "governance-unresolved"


def test_a_bundle_goes_stale_on_time_while_the_next_one_loads(admin, monkeypatch):
    bundle = publish(admin, max_age=3600)
    org_sync.pull()
    source = PolicySource(large_files="background")
    assert source.current().engine.refusal is None and not source.loading
    with monkeypatch.context() as later:
        later.setattr("sbx.store.background.call_in_thread", lambda *_: Future())
        later.setattr(time, "time", lambda: bundle.expires_at)
        assert source.current().engine.refusal.rule == "policy-stale" and source.loading


def test_a_bundle_past_the_limit_is_not_published(admin, monkeypatch):
    monkeypatch.setattr(org_bundle, "MAX_LARGE_BYTES", 200_000)
    with pytest.raises(SbxError, match="larger than the limit"):
        publish(admin)
