"""`sbx transparent`, on a gateway that the test makes."""

import re

import pytest

from support.gateway import GUEST, NEIGHBOUR, PORTS, SERVER, SERVER_6
from support.origins import HttpOrigin
from support.wire import ask, get

pytestmark = pytest.mark.slow

AGENT_UID = 4343


def rules(lab):
    saved = lab.gateway.sh("iptables-save; ip6tables-save")
    return re.findall(r"(?m)^(?:-A .*|:SBX\S+)", saved)


def test_apply_and_remove_can_be_repeated_and_leave_other_rules_alone(lab):
    lab.gateway.sh(
        "iptables -A FORWARD -p tcp --dport 9 -j DROP; iptables -t nat -A POSTROUTING -o world -j MASQUERADE"
    )
    before = rules(lab)
    lab.sbx("transparent", "apply", "--uid", AGENT_UID, *PORTS)
    with_uid = rules(lab)
    lab.sbx("transparent", "apply", "--interface", "guests", "--to", "1111")
    lab.sbx("transparent", "apply", "--interface", "guests", *PORTS)
    applied = rules(lab)
    assert set(before) < set(with_uid) < set(applied)
    assert "1111" not in "".join(applied)
    lab.sbx("transparent", "apply", "--interface", "guests", *PORTS)
    assert rules(lab) == applied
    lab.sbx("transparent", "remove", "--interface", "guests")
    assert "no rules" in lab.sbx("transparent", "remove", "--interface", "guests").stdout
    assert rules(lab) == with_uid
    lab.gateway.sh(lab.sbx("transparent", "rules", "--interface", "guests", *PORTS).stdout)
    assert rules(lab) == applied


def test_with_the_daemon_down_traffic_stops(lab):
    servers = [lab.serve(HttpOrigin, host=address) for address in (SERVER, SERVER_6)]
    urls = [servers[0].url(host=SERVER), servers[1].url(host=f"[{SERVER_6}]")]
    assert [lab.curl(url).stdout for url in urls] == ["hello", "hello"]
    open_before = lab.connect(SERVER, servers[0].port)
    assert ask(open_before, get("/", SERVER))[0] == 200
    lab.sbx("transparent", "apply", "--interface", "guests", *PORTS)
    assert [lab.curl(url).returncode for url in urls] == [7, 7]
    assert lab.curl("http://leak.test/").returncode == 6
    with pytest.raises(ConnectionError):
        ask(open_before, get("/", SERVER))
    assert ([len(server.requests) for server in servers], lab.resolver.asked) == ([2, 1], [])


@pytest.mark.parametrize("anywhere", ["0.0.0.0", "[::]"])
def test_a_source_a_user_and_a_hand_written_rule_each_take_their_own_traffic(lab, anywhere):
    web = lab.serve(HttpOrigin, host=SERVER)
    lab.resolver.records["origin.test"] = [SERVER]
    lab.sbx.write_policy(allow=["origin.test"])
    lab.sbx("create", "guest", "--source", "10.77.0.0/24")
    lab.sbx.start("--transparent", f"{anywhere}:3129", "--dns", f"{anywhere}:3153")

    def status(source):
        return ask(lab.connect(SERVER, web.port, source), get("/", "denied.test"))[0]

    lab.sbx("transparent", "apply", "--source", GUEST, *PORTS)
    assert (status(GUEST), status(NEIGHBOUR)) == (403, 200)
    lab.gateway.sh(f"iptables -t nat -A PREROUTING -s {NEIGHBOUR} -p tcp -j REDIRECT --to-ports 3129")
    assert status(NEIGHBOUR) == 403

    lab.sbx("transparent", "apply", "--uid", AGENT_UID, *PORTS)
    assert lab.gateway.run("curl", "-sS", web.url(), uid=AGENT_UID).stdout == "hello"
    assert "Blocked" in lab.gateway.run("curl", "-sS", web.url(host=SERVER), uid=AGENT_UID).stdout
    assert lab.gateway.run("curl", "-sS", web.url(host=SERVER), uid=AGENT_UID + 1).stdout == "hello"
    lab.sbx.logged("allowed", sandbox_id="default", host=f"origin.test:{web.port}", proxy_type="transparent")
    as_with_sudo = {"SBX_HOME": str(lab.sbx.folder / "other")}
    assert "own traffic" in lab.sbx("transparent", "apply", "--uid", "0", *PORTS, env=as_with_sudo, check=False).stderr


def test_a_mistyped_interface_or_port_is_pointed_out(lab):
    lab.start()
    assert [lab.sbx("transparent", "apply", "--interface", name, *PORTS).stderr for name in ("guests", "gu+")] == [
        ""
    ] * 2
    said = lab.sbx("transparent", "apply", "--interface", "guest", "--to", "3120").stderr
    assert "no interface guest," in said
    assert "nothing listens on port 3120" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "3129"], "exactly one of"),
        (["--uid", "1500", "--source", "10.0.0.0/8", "--to", "3129"], "exactly one of"),
        (["--uid", "1500"], "--to"),
        (["--uid", "no such user", "--to", "3129"], "neither a user id"),
        (["--interface", "eth0 -j ACCEPT", "--to", "3129"], "not the name of an interface"),
        (["--interface", "lo", "--to", "3129"], "--uid"),
        (["--source", "10.0.0.0/33", "--to", "3129"], "not an address"),
    ],
)
def test_bad_options_are_explained(sbx, arguments, message):
    done = sbx("transparent", "rules", *arguments, check=False)
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
