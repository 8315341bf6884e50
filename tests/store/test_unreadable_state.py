"""A file or folder that cannot be read may hold a deny, so it is never taken for one that is absent."""

from contextlib import contextmanager

import pytest

from sbx.policy.errors import SbxError
from sbx.policy.model import Subject
from sbx.policy.network.hosts import Target
from sbx.store import ca, sandboxes
from sbx.store.log import reader as log_reader
from sbx.store.org import sync as org_sync
from sbx.store.org.enrolment import Enrolment
from sbx.store.policies import presets
from sbx.store.sandboxes import Sandbox
from sbx.store.snapshot import PolicySource
from sbx.store.watched import Watched
from support.teams import Admin, policy_toml
from support.unprivileged import reachable_folder, with_mode


@pytest.fixture
def home(monkeypatch):
    """A state folder with something in each part, under which good.example is allowed."""
    with reachable_folder() as top:
        home = top / "state"
        monkeypatch.setenv("SBX_HOME", str(home))
        sandboxes.create(Sandbox("box"))
        for name in ("policies/mine.toml", "kits/box@kit.toml"):
            (home / name).parent.mkdir()
            (home / name).write_text(policy_toml(name[:4], deny=["bad.example"]))
        admin = Admin(top / "admin")
        admin.publish(allow=["good.example"])
        org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))
        assert decide(PolicySource()).allowed
        yield home


def decide(source):
    return source.current().engine.network(Subject()).connect(Target("good.example", 443))


@contextmanager
def broken(path, fault, top):
    if isinstance(fault, int):
        with with_mode(path, fault, top):
            yield
        return
    kept = path.rename(top / "kept")
    if fault == "a file":
        path.touch()
    else:
        path.symlink_to(path.name if fault == "a loop" else "unmounted/disk")
    yield
    path.unlink()
    kept.rename(path)


FAULTS = [pytest.param(0o000, id="closed"), pytest.param(0o400, id="names only"), "a file", "a loop", "a broken link"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("part", ["policies", "kits", "sandboxes", "org", ""])
def test_an_unreadable_folder_refuses_until_it_is_mended(home, part, fault):
    source = PolicySource()
    with broken(home / part, fault, home.parent):
        refusal = decide(source)
        assert not refusal.allowed and "cannot be read" in refusal.reason and str(home / part) in refusal.reason
        assert PolicySource(commands_only=True).current().engine.refusal
    assert decide(source).allowed


@pytest.mark.parametrize("fault", [0o000, "a file", "a loop", "a broken link"])
@pytest.mark.parametrize("part", ["policies", "kits", "sandboxes", "org"])
def test_a_folder_that_becomes_unreadable_refuses_in_a_running_process(home, part, fault):
    source = PolicySource()
    assert decide(source).allowed
    with broken(home / part, fault, home.parent):
        assert not decide(source).allowed
    assert decide(source).allowed


@pytest.mark.parametrize("name", ["policies/mine.toml", "kits/box@kit.toml", "sandboxes/box.json", "org/bundle"])
def test_an_unreadable_file_refuses_until_its_mode_is_mended(home, name):
    source = PolicySource()
    with with_mode(home / name, 0, home.parent):
        assert "Permission denied" in decide(source).reason
    assert decide(source).allowed


@pytest.mark.parametrize("fault", FAULTS)
def test_no_reader_takes_an_unreadable_state_folder_for_an_empty_one(home, fault):
    watched = Watched(str(home / "settings.toml"), dict)
    readers = (sandboxes.load_all, lambda: sandboxes.find("box"), presets.chosen, ca.certificate_path, watched.current)
    with broken(home, fault, home.parent):
        for read in (*readers, log_reader.last_event_id):
            with pytest.raises(SbxError, match="cannot be read"):
                read()
        assert org_sync.status().state == "UNRESOLVED"


def test_a_pull_does_not_replace_a_bundle_whose_serial_it_cannot_read(home):
    with with_mode(home / "org" / "bundle", 0, home.parent), pytest.raises(SbxError, match="bundle: cannot be read"):
        org_sync.pull()
