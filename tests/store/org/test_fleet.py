"""Three daemons with separate state, one static file host and one collector."""

from collections import Counter

from sbx.store.org import sync as org_sync
from sbx.store.org.enrolment import Enrolment
from support.origins import TcpOrigin, echo
from support.programs import Sbx
from support.teams import Admin, Collector, FileHost, is_open, open_tunnel
from support.waiting import eventually


def test_a_fleet_follows_one_bundle_and_exports_every_decision(
    tmp_path, resolver, origin, closing, request, monkeypatch
):
    admin, collector, echoing = Admin(tmp_path / "admin"), closing(Collector()), closing(TcpOrigin(echo))
    allowed = ["origin.test", "other.test", "localhost"]
    admin.publish(allow=allowed, poll=1)
    first = admin.bundle.read_bytes()
    host = closing(FileHost(admin.bundle))
    fleet = [Sbx(tmp_path / f"machine-{number}", resolver) for number in range(3)]
    monkeypatch.setenv("no_proxy", "*")

    def sync(machine):
        monkeypatch.setenv("SBX_HOME", str(machine.home))
        return org_sync.status()

    def decisions():
        return [record for record in collector.unique() if record["sbx.type"] != "change"]

    def statuses(name):
        return [
            machine.curl("-o", "/dev/null", "-w", "%{http_code}", origin.url(host=name)).stdout for machine in fleet
        ]

    for machine in fleet:
        request.addfinalizer(machine.stop)
        machine.start(env={**collector.env, "OTEL_RESOURCE_ATTRIBUTES": f"host.name={machine.folder.name}"})
        assert sync(machine) is None
        org_sync.join(Enrolment(host.address, (admin.key,)))
    doomed = [closing(open_tunnel(machine, f"origin.test:{echoing.port}")) for machine in fleet]
    spared = [closing(open_tunnel(machine, f"other.test:{echoing.port}")) for machine in fleet]
    assert statuses("origin.test") == ["200"] * 3
    eventually(lambda: 304 in host.statuses and collector.records, 60)

    collector.status = 503
    serial = admin.publish(allow=allowed, deny=["origin.test"], poll=1, support="Write to the platform team.").serial
    eventually(lambda: not any(map(is_open, doomed)), 60)
    assert all(map(is_open, spared))
    refusal = fleet[0].curl(origin.url()).stdout
    assert refusal.startswith("Blocked by org policy") and "Write to the platform team." in refusal

    tampered = admin.bundle.read_bytes().replace(b'[\\"origin.test\\"]', b'[\\"nobody.test\\"]')
    assert tampered != admin.bundle.read_bytes()
    for data, cause in ((tampered, "bad signature"), (first, "older serial")):
        admin.bundle.write_bytes(data)
        eventually(lambda cause=cause: all(cause in sync(machine).message for machine in fleet), 60)
        assert statuses("origin.test") == ["403"] * 3 and statuses("other.test") == ["200"] * 3
        assert [sync(machine).serial for machine in fleet] == [serial] * 3
    assert "Managed by acme | Sync: FAILED (older serial" in fleet[0]("daemon", "status").stdout
    assert len(origin.requests) == 3 + 2 * 3

    during_outage = len(decisions())
    collector.status = 200
    # Each machine: two tunnels, a request, a cut, and two requests for each bad bundle. One more showed the refusal.
    eventually(lambda: len(decisions()) >= 3 * 8 + 1, 90)
    assert during_outage <= 3 * 3
    for machine in fleet:
        exported = [record for record in decisions() if record["host.name"] == machine.folder.name]
        assert Counter((record["sbx.resource"], record["sbx.verdict"]) for record in exported) == Counter(
            (event["host"], event["verdict"]) for event in machine.events()
        )


def test_a_daemon_started_from_a_shell_that_points_at_it_still_pulls(sbx, tmp_path, closing):
    admin = Admin(tmp_path / "admin")
    admin.publish(poll=1)
    host = closing(FileHost(admin.bundle))
    sbx.start()
    pointed = {"http_proxy": sbx.proxy}
    sbx("org", "join", host.address, "--key", admin.key, env=pointed)
    sbx.stop()
    serial = admin.publish(poll=1).serial
    sbx.start("--listen", f"127.0.0.1:{sbx.port}", env=pointed)
    eventually(lambda: sbx.json("daemon", "status")["governance"]["serial"] == serial, 60)
    assert sbx.events() == []
