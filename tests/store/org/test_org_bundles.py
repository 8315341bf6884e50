"""Publishing, joining and pulling, and all that can go wrong with a bundle."""

import base64
import json
import shutil
import stat
import sys
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.policy.errors import SbxError
from sbx.policy.model import Subject
from sbx.policy.network.hosts import Target
from sbx.proxy import org_poller
from sbx.store.org import bundle as org_bundle
from sbx.store.org import enrolment as org_enrolment
from sbx.store.org import fetch as org_fetch
from sbx.store.org import keys as org_keys
from sbx.store.org import sync as org_sync
from sbx.store.org.enrolment import Enrolment
from sbx.store.snapshot import PolicySource
from support.teams import Admin, FileHost, policy_toml

pytestmark = [pytest.mark.usefixtures("state"), pytest.mark.slow]


@pytest.fixture
def admin(tmp_path):
    return Admin(tmp_path / "admin")


@pytest.fixture
def host(admin, closing, state, monkeypatch):
    """A file host whose bundle this machine has joined."""
    monkeypatch.setenv("no_proxy", "*")
    admin.publish(allow=["good.example"], support="Write to the platform team.")
    host = closing(FileHost(admin.bundle))
    org_sync.join(Enrolment(host.address, (admin.key,)))
    return host


def decide(name, source=None):
    return (source or PolicySource()).current().engine.network(Subject()).connect(Target(name, 443))


def signed(admin, body):
    opening = b"sbx-bundle 1 "
    return opening + org_keys.sign(admin.key_file, opening + body).hex().encode() + b"\n" + body


def resigned(admin, **changes):
    content = json.loads(admin.bundle.read_bytes().partition(b"\n")[2])
    return signed(admin, json.dumps({**content, "serial": content["serial"] + 1, **changes}).encode())


def test_from_keygen_to_leave(sbx):
    key = sbx("org", "keygen", "acme.key").stdout.strip()
    (sbx.folder / "base.toml").write_text(policy_toml(allow=["good.example"], deny=["bad.example"]))
    sbx("org", "publish", "base.toml", "--name", "acme", "--key", "acme.key", "--out", "site/acme.bundle")
    sbx.write_policy("mine", allow=["mine.example"], deny=["ads.example"])
    sbx("org", "join", "site/acme.bundle", "--key", key)

    assert stat.S_IMODE((sbx.folder / "acme.key").stat().st_mode) == 0o600
    first, blank, _, *rows = sbx("policy", "ls", "--type", "network").stdout.splitlines()
    assert first.startswith("Governance: Managed by acme | Sync: OK, last synced ") and not blank
    assert first.endswith(" | Hidden: 1 inactive rules. Show with: sbx policy ls --include-inactive")
    assert [" ".join(row.split()) for row in rows] == [
        "base org all network: 1 allow, 1 deny",
        "mine local all network: 1 deny",
    ]
    listed = sbx.json("policy", "ls", "--include-inactive", "--source", "local")
    assert {rule["id"]: rule["status"] for rule in listed["rules"]} == {"mine-allow": "inactive", "mine-deny": "active"}
    assert listed["governance"]["last_synced_status"] == "ok"
    assert "has no effect" in sbx("policy", "allow", "network", "more.example").stderr
    assert [decide(name).allowed for name in ("good.example", "mine.example", "more.example")] == [True, False, False]

    assert "own enrolment stays" in sbx("org", "leave", "--machine").stderr
    sbx("org", "leave")
    assert [decide(name).allowed for name in ("good.example", "mine.example")] == [False, True]
    assert sbx.json("org", "status") == {"active": False}


def test_refresh_and_reset_pull(sbx, admin, host):
    admin.publish(allow=["second.example"])
    sbx("policy", "refresh")
    assert decide("second.example").allowed
    admin.publish(allow=["third.example"])
    sbx("policy", "reset", "-f")
    assert decide("third.example").allowed and not decide("second.example").allowed
    admin.bundle.write_text("<html>Sign in</html>")
    assert sbx("policy", "refresh", check=False).stderr.startswith("error: not a policy bundle")
    assert "Sync: FAILED (not a policy bundle), last synced" in sbx("policy", "ls").stdout


def other_key(admin):
    stranger = Admin(admin.folder / "stranger")
    stranger.publish(allow=["evil.example"])
    return stranger.bundle.read_bytes()


BAD_POLICY = [{"file": "a.toml", "text": "[[network]]\ndecision = 'permit'", "has_commands": False}]
FAULTS = {
    "altered": (lambda admin: admin.bundle.read_bytes().replace(b"good.example", b"evil.example"), "bad signature"),
    "cut short": (lambda admin: admin.bundle.read_bytes()[:-20], "bad signature"),
    "other key": (other_key, "bad signature"),
    "empty": (lambda admin: b"", "not a policy bundle"),
    "line endings": (lambda admin: admin.bundle.read_bytes().replace(b"\n", b"\r\n"), "line endings"),
    "newer format": (lambda admin: admin.bundle.read_bytes().replace(b"bundle 1", b"bundle 2"), "format 2"),
    "oversized": (lambda admin: admin.bundle.read_bytes() + b" " * org_bundle.MAX_BYTES, "limit of 8 MiB"),
    "older": (lambda admin: resigned(admin, serial=5, policies=[]), "older serial 5"),
    "same serial": (lambda admin: resigned(admin, serial=org_sync.status().serial, policies=[]), "older serial"),
    "bad policy": (lambda admin: resigned(admin, policies=BAD_POLICY), "a.toml:1"),
    "wrong type": (lambda admin: resigned(admin, max_age="never"), "broken"),
    "endless age": (lambda admin: resigned(admin, max_age=10**12), "broken"),
    "nested": (lambda admin: signed(admin, b"[" * 200_000), "broken"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_bundle_keeps_the_last_good_policy(admin, host, fault):
    make, cause = FAULTS[fault]
    good = admin.bundle.read_bytes()
    admin.bundle.write_bytes(make(admin))
    with pytest.raises(SbxError, match=cause):
        org_sync.pull()
    assert decide("good.example").allowed and not decide("evil.example").allowed
    assert org_sync.status().state == "FAILED" and cause in org_sync.status().message
    admin.bundle.write_bytes(good)
    org_sync.pull(conditional=True)
    assert org_sync.status().ok


def test_no_changed_byte_is_accepted(admin):
    admin.publish(allow=["good.example"])
    data, enrolment = admin.bundle.read_bytes(), Enrolment("", (admin.key,))

    @given(st.integers(0, len(data) - 1), st.integers(1, 255))
    def check(place, flip):
        with pytest.raises(SbxError):
            org_bundle.decode(data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :], enrolment)

    check()


def drip(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    for _ in range(200):
        handler.wfile.write(b".")
        time.sleep(0.05)


def drip_headers(handler):
    handler.wfile.write(b"HTTP/1.1 304 Not Modified\r\nX: ")
    for _ in range(40):
        handler.wfile.write(b".")
        time.sleep(0.05)


def cut_short(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\nsbx-bundle")
    handler.close_connection = True


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "Connection refused"),
        (lambda handler: handler.reply(b"", 404), "answered 404"),
        (lambda handler: handler.reply(b"", 304), "answered 304"),
        (lambda handler: handler.wfile.write(b"nonsense\r\n"), "cannot fetch"),
        (drip, "timed out"),
        (drip_headers, "timed out"),
        (cut_short, "cut short"),
    ],
)
def test_a_failing_server_keeps_the_last_good_policy(host, monkeypatch, answer, cause):
    if cause == "timed out":
        monkeypatch.setattr(org_fetch, "TIMEOUT_SECONDS", 0.3)
    host.routes["/acme.bundle"] = answer
    if answer is None:
        host.close()
    with pytest.raises(SbxError, match=cause):
        org_sync.pull()
    assert decide("good.example").allowed and org_sync.status().state == "FAILED"


def test_only_a_poll_is_conditional(host):
    org_sync.pull(conditional=True)
    org_sync.pull()
    assert host.statuses == [200, 304, 200] and org_sync.status().ok


def test_a_bundle_goes_stale_with_no_file_changing(admin, host, monkeypatch):
    admin.publish(allow=["good.example"], max_age=3600)
    org_sync.pull()
    source = PolicySource()
    assert decide("good.example", source).allowed
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    org_sync.pull()
    assert decide("good.example", source).rule == "policy-stale"
    assert source.current().engine.filesystem(Subject(), "/srv", "read").rule == "policy-stale"
    assert PolicySource(commands_only=True).current().engine.refusal.rule == "policy-stale"
    assert org_sync.status().state == "STALE"
    admin.publish(allow=["good.example"], max_age=3600)
    org_sync.pull()
    assert decide("good.example", source).allowed


def test_losing_or_altering_the_stored_bundle_refuses_everything(sbx, host):
    sbx.write_policy(allow=["**"])
    stored = sbx.home / "org" / "bundle"
    stored.write_bytes(stored.read_bytes().replace(b"good.example", b"evil.example"))
    assert decide("evil.example").rule == "governance-unresolved"
    stored.unlink()
    assert "has no policy bundle" in decide("good.example").reason and org_sync.status().state == "UNRESOLVED"
    assert "has no policy bundle" in sbx("policy", "export", "default", check=False).stderr
    org_sync.pull(conditional=True)
    assert decide("good.example").allowed


def test_governance_covers_mounts_and_commands(sbx, admin, host):
    def rules(folder, program):
        return (
            f'[[filesystem]]\ndecision = "allow"\nresources = ["{folder}/**"]\n'
            f'[[rules]]\nid = "{program}-no"\naction = "block"\ncommand = ["{program}", "wipe"]\n'
            f'[[rules]]\nid = "{program}-yes"\naction = "allow"\ncommand = ["{program}", "look"]\n'
        )

    admin.publish(text=rules("/srv", "theirs"), support="Write to the platform team.")
    org_sync.pull()
    sbx.write_policy(text=rules("/opt", "mine") + '[[filesystem]]\ndecision = "deny"\nresources = ["/srv/keys"]')
    engine = PolicySource().current().engine
    mounts = [engine.filesystem(Subject(), path, "read").allowed for path in ("/srv/app", "/opt/app", "/srv/keys")]
    assert mounts == [True, False, False]
    policies = PolicySource(commands_only=True).current().engine.command_policies(Subject())
    assert [rule.id for policy in policies for rule in policy.commands] == ["theirs-no", "theirs-yes", "mine-no"]
    assert "Write to the platform team." in sbx("policy", "check", "filesystem", "/opt/app", check=False).stdout


def test_a_failed_join_changes_nothing(sbx, admin):
    admin.publish(allow=["good.example"])
    stranger = Admin(admin.folder / "stranger")
    assert "bad signature" in sbx("org", "join", admin.bundle, "--key", stranger.key, check=False).stderr
    private = (admin.folder / "acme.key").read_text()
    refused = sbx("org", "join", admin.bundle, f"--key={private}", check=False).stderr
    assert "not a public key" in refused and private.splitlines()[1] not in refused
    assert "$(cat FILE)" in sbx("org", "join", admin.bundle, "--key=acme.pub", check=False).stderr
    assert org_sync.status() is None


def test_a_stale_bundle_is_not_joined(admin):
    admin.publish(allow=["good.example"])
    admin.bundle.write_bytes(resigned(admin, issued_at=1000, max_age=60))
    with pytest.raises(SbxError, match="stale"):
        org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))
    assert org_sync.status() is None


def test_the_daemon_looks_for_a_fresh_bundle_before_its_own_runs_out(admin, host):
    admin.publish(allow=["good.example"], max_age=3600, poll=86400)
    org_sync.pull()
    assert 60 < org_poller._wait() < 3600


def test_refresh_takes_the_running_daemon_s_way_out(sbx, admin, closing, authority):
    admin.publish()
    host = closing(FileHost(admin.bundle, authority.server_context("127.0.0.1")))
    sbx("org", "join", host.address, "--key", admin.key, env={"SSL_CERT_FILE": authority.file})
    sbx.start("--upstream-ca", authority.file)
    serial = admin.publish(allow=["second.example"]).serial
    assert str(serial) in sbx("policy", "refresh").stdout and decide("second.example").allowed
    admin.bundle.write_text("<html>Sign in</html>")
    assert sbx("policy", "refresh", check=False).stderr.startswith("error: not a policy bundle\n  try: ")


@pytest.mark.parametrize("flags", [("--out", "new/"), ("--out", "."), ("--out", "new", "--max-age", "999999w")])
def test_publish_refuses_a_folder_and_an_endless_age(sbx, admin, flags):
    admin.publish()
    done = sbx("org", "publish", admin.folder / "0.toml", "--name=acme", "--key", admin.key_file, *flags, check=False)
    assert done.stderr.startswith("error: --") and not (sbx.folder / "new").exists()


def test_keys_change_only_with_an_overlap(admin, host):
    successor = Admin(admin.folder / "next")
    successor.publish(allow=["next.example"])
    with pytest.raises(SbxError, match="another key"):
        org_sync.join(Enrolment(str(successor.bundle), (successor.key,)))
    org_sync.join(Enrolment(host.address, (admin.key, successor.key)))
    host.file = successor.bundle
    org_sync.pull()
    assert decide("next.example").allowed


def test_a_password_in_the_url_is_sent_but_never_shown(sbx, admin, closing, authority):
    admin.publish(allow=["good.example"])
    host = closing(FileHost(admin.bundle, authority.server_context("127.0.0.1")))
    url = host.address.replace("://", "://reader:hunter2@") + "?token=swordfish"
    untrusted = sbx("org", "join", url, "--key", admin.key, check=False).stderr
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted and not host.requests
    sbx("org", "join", url, "--key", admin.key, env={"SSL_CERT_FILE": authority.file})
    assert host.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"reader:hunter2").decode()
    assert org_sync.status().url == host.address and "hunter2" not in untrusted


def test_a_pull_takes_a_company_proxy_but_not_a_sandbox_s(host, origin, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", origin.url("", "127.0.0.1"))
    with pytest.raises(SbxError, match="not a policy bundle"):
        org_sync.pull()
    monkeypatch.setenv("SANDBOX_NAME", "build")
    org_sync.pull()
    assert [seen.target for seen in origin.requests] == [host.address]


def test_publish_refuses_mistakes_and_keeps_its_files(sbx, admin):
    first = admin.publish(allow=["good.example"])
    published, key = admin.bundle.read_bytes(), (admin.folder / "acme.key").read_bytes()
    with pytest.raises(SbxError, match=r"0\.toml:\d+: .* is not a host pattern"):
        admin.publish(allow=["*"])
    with pytest.raises(SbxError, match='both named "base"'):
        admin.publish(policy_toml(), policy_toml())
    flags = ("--name", "acme", "--key", admin.key_file, "--out", admin.key_file)
    assert "would overwrite" in sbx("org", "publish", admin.folder / "0.toml", *flags, check=False).stderr
    wrong = admin.folder / "wrong.toml"
    wrong.write_text('[[rules]]\nid = "no"\naction = "block"\ncommand = ["wipe"]\nmatch = ["look"]')
    assert "does not match its example" in sbx("org", "publish", wrong, *flags[:-1], admin.bundle, check=False).stderr
    with pytest.raises(SbxError, match="already exists"):
        org_keys.generate(admin.key_file)
    assert (admin.bundle.read_bytes(), (admin.folder / "acme.key").read_bytes()) == (published, key)
    admin.bundle.write_bytes(resigned(admin, serial=first.serial * 2))
    assert admin.publish().serial == first.serial * 2 + 1


@pytest.mark.parametrize("enrolled", [False, True])
def test_the_guard_s_path_imports_no_cryptography(sbx, admin, enrolled):
    admin.publish(text='[[rules]]\nid = "no"\naction = "block"\ncommand = ["wipe"]')
    if enrolled:
        org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))
    script = (
        "import sys; from sbx.store.snapshot import PolicySource;"
        "print(len(PolicySource(commands_only=True).current().engine.policies), 'cryptography' in sys.modules)"
    )
    assert sbx.run(sys.executable, "-c", script).stdout.split() == [str(int(enrolled)), "False"]


def test_the_installed_program_finds_the_machine_s_file_whatever_the_environment(sbx, admin, tmp_path):
    etc = tmp_path / "etc"
    etc.mkdir()
    with suppress(FileNotFoundError):
        shutil.copy("/etc/ld.so.cache", etc)
    private_etc = ("unshare", "-rm", "sh", "-c", 'mount --bind "$0" /etc && umask 077 && exec "$@"', etc)
    if not shutil.which("unshare") or sbx.run(*private_etc, "sbx", "--version", check=False).returncode:
        pytest.skip("needs unshare and user namespaces")
    admin.publish(allow=["good.example"])
    joined = sbx.run(*private_etc, "sbx", "org", "join", f"file://{admin.bundle}?k=v", "--key", admin.key, "--machine")
    assert "every user can read" in joined.stderr
    assert [stat.S_IMODE(path.stat().st_mode) for path in (etc / "sbx-policy", etc / "sbx-policy/org.toml")] == [
        0o755,
        0o644,
    ]

    def elsewhere(*arguments):
        return sbx.run(*private_etc, "sbx", *arguments, env={"SBX_HOME": str(tmp_path / "elsewhere")}, check=False)

    assert "an administrator enrolled" in elsewhere("org", "leave").stderr
    assert "has no policy bundle" in elsewhere("policy", "check", "network", "good.example").stdout
    elsewhere("policy", "refresh")
    assert elsewhere("policy", "check", "network", "good.example").returncode == 0


class TestMachineEnrolment:
    @pytest.fixture(autouse=True)
    def enrolled(self, admin, state, tmp_path, monkeypatch):
        self.file = tmp_path / "etc" / "sbx-policy" / "org.toml"
        monkeypatch.setattr(org_enrolment, "MACHINE_FILE", str(self.file))
        admin.publish(allow=["old.example"])
        self.old = admin.bundle.read_bytes()
        admin.publish(allow=["good.example"], text='[[rules]]\nid = "no"\naction = "block"\ncommand = ["wipe"]')
        org_sync.join(Enrolment(str(admin.bundle), (admin.key,), machine=True))

    def test_a_user_can_neither_leave_nor_join_another(self, admin):
        assert stat.S_IMODE(self.file.stat().st_mode) == 0o644
        for attempt in (org_sync.leave, lambda: org_sync.join(Enrolment(str(admin.bundle), (admin.key,)))):
            with pytest.raises(SbxError, match="an administrator enrolled"):
                attempt()
        assert decide("good.example").allowed
        assert org_sync.leave(machine=True) and org_sync.status() is None

    def test_a_user_who_is_not_root_is_told_so(self, monkeypatch):
        def refuse(*_):
            raise PermissionError

        monkeypatch.setattr(org_sync.os, "unlink", refuse)
        with pytest.raises(SbxError, match="only root"):
            org_sync.leave(machine=True)

    def test_another_state_folder_is_governed_too(self, tmp_path, monkeypatch):
        monkeypatch.setenv("SBX_HOME", str(tmp_path / "elsewhere"))
        assert decide("good.example").rule == "governance-unresolved"
        org_sync.pull()
        assert decide("good.example").allowed

    @pytest.mark.parametrize("commands_only", [False, True])
    def test_an_altered_or_earlier_copy_refuses_everything(self, state, commands_only):
        stored = state / "org" / "bundle"
        for data, cause in ((stored.read_bytes().replace(b"wipe", b"wipx"), "signature"), (self.old, "older serial")):
            stored.write_bytes(data)
            assert cause in PolicySource(commands_only=commands_only).current().engine.refusal.reason

    def test_a_broken_file_refuses_everything_and_names_its_line(self):
        self.file.write_text('version = 1\nurl = "x"\nkey = "y"\n')
        assert 'org.toml:3: unknown key "key"' in decide("good.example").reason
        assert org_sync.status().state == "UNRESOLVED"
