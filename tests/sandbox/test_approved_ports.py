"""An approval names the port that the client wanted, although the lookup before it had none."""

from support.namespaces import need
from support.origins import TcpOrigin
from support.waiting import eventually


def waiting(box):
    listed = box.sbx.json("policy", "approval", "ls")["approvals"]
    return {one["title"]: one["id"] for one in listed if one["sandbox_name"] == box.name}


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
