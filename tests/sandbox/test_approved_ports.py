"""An approval names the port that the client wanted, although the lookup before it had none."""

import pytest

from support.namespaces import need
from support.origins import TcpOrigin
from support.waiting import eventually


def waiting(box):
    listed = box.sbx.json("policy", "approval", "ls")["approvals"]
    return {one["title"]: one["id"] for one in listed if one["sandbox_name"] == box.name}


@pytest.fixture
def stand_ins(host):
    host("settings", "set", "dns.stand_ins", "true")
    yield
    host("settings", "unset", "dns.stand_ins")


def approve_psql(box, closing, host, shown_as):
    """Run psql, approve the one request that it left, and run it again."""
    need("psql")
    heard = []
    server = closing(TcpOrigin(lambda sock: heard.append(sock.recv(8))))
    psql = f"psql -w -h {host} -p {server.port}"
    box(psql, check=False)
    requests = eventually(lambda: waiting(box))
    assert (list(requests), server.connections) == ([f"{shown_as}:{server.port}"], 0)
    assert host not in box.sbx.resolver.asked
    box.sbx("policy", "approval", "respond", *requests.values(), "--once")
    box(psql, check=False)
    # Postgres's request for TLS.
    assert heard == [bytes.fromhex("0000000804d2162f")]


def test_psql_to_the_host_asks_for_its_own_port(box, closing):
    approve_psql(box, closing, "host.docker.internal", "localhost")


def test_with_stand_ins_any_name_asks_for_its_own_port(box, closing, stand_ins):
    box.policy(allow=["localhost"])
    approve_psql(box, closing, f"{box.name}.test", f"{box.name}.test")
    box.logged("blocked", host=f"{box.name}.test", reason="no rule allows this name; given a stand-in address")


def test_a_stand_in_leads_to_a_refusal_that_can_be_read_and_a_denied_name_gets_none(box, stand_ins):
    box.policy(deny=["ads.test", "localhost"])
    script = """
        for name in ads.test host.docker.internal; do getent hosts $name || echo no name; done
        curl -sS --noproxy '*' https://unlisted.test:8443 | sed -n 1p
    """
    assert box(script).stdout.splitlines() == ["no name", "no name", "Blocked by network policy: unlisted.test:8443"]
    assert not {"ads.test", "unlisted.test"} & set(box.sbx.resolver.asked)
