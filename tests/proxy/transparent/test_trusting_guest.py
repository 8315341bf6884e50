"""A guest behind a gateway's firewall rules, whose sandbox was created with `--trusts-ca`."""

import json
import ssl
from contextlib import ExitStack

import pytest

from support.clients import fetcher
from support.gateway import GUEST, NEIGHBOUR, OTHER_SERVER, PORTS, SERVER, Lab
from support.origins import NAMES, HttpOrigin
from support.wire import ask

KEY = "real-key-52d8b3"
EC2 = "ec2.us-east-1.amazonaws.com"
RULES = '[[network]]\nid = "reads"\ndecision = "allow"\nresources = ["docs.example.test"]\nmethods = ["GET"]'


@pytest.fixture(scope="module", params=[(), ("--no-fast-path",)], ids=["fast-path", "addons"])
def lab(request, tmp_path_factory, authority):
    with ExitStack() as stack:
        lab = Lab(tmp_path_factory.mktemp("lab"), stack)
        lab.ca = lab.sbx("create", "guest", "--source", GUEST, "--trusts-ca").stdout.split()[-1]
        lab.sbx("create", "neighbour", "--source", NEIGHBOUR)
        lab.sbx("secret", "set-custom", "--host", "origin.test", "--env", "API_KEY", input=KEY)
        lab.placeholder = lab.sbx.json("env", "guest")["API_KEY"]
        lab.resolver.records |= {name: [SERVER] for name in ("origin.test", "other.test", "docs.example.test", EC2)}
        lab.sbx.write_policy(allow=["origin.test", "other.test", EC2, OTHER_SERVER], text=RULES)
        lab.start("--upstream-ca", authority.file, *request.param)
        lab.sbx("transparent", "apply", "--interface", "guests", *PORTS)
        yield lab
        assert "level=error" not in lab.sbx.output()


@pytest.fixture
def secure(lab, authority):
    return lab.serve(HttpOrigin, authority.server_context(*NAMES, EC2), SERVER)


def curl(lab, roots, *arguments):
    """Fetch with the placeholder, trusting only `roots`, so that success shows who ended the TLS."""
    return lab.curl("--cacert", roots, "-H", f"Authorization: Bearer {lab.placeholder}", *arguments).stdout


def keys_seen(origin):
    return [seen.headers["Authorization"] == f"Bearer {KEY}" for seen in origin.requests]


def test_a_client_that_knows_no_proxy_gets_its_secret(lab, secure, tmp_path):
    variables = f"API_KEY={lab.placeholder} NODE_EXTRA_CA_CERTS={lab.ca}"
    assert lab.guest.sh(f"{variables} {fetcher('node', tmp_path)} {secure.url()}") == "hello\n"
    assert keys_seen(secure) == [True]
    lab.sbx.logged("allowed", sandbox_id="guest", host=f"origin.test:{secure.port}", proxy_type="transparent")


def test_other_hosts_and_other_guests_stay_undecrypted(lab, secure, authority):
    assert curl(lab, authority.file, secure.url(host="other.test")) == "hello"
    assert curl(lab, authority.file, "--interface", NEIGHBOUR, secure.url()) == "hello"
    assert keys_seen(secure) == [False, False]


def test_the_secret_goes_to_the_named_host_whatever_address_was_dialled(lab, secure, authority):
    dialled = lab.serve(HttpOrigin, authority.server_context(*NAMES), OTHER_SERVER, secure.port)
    assert curl(lab, lab.ca, "--resolve", f"origin.test:{secure.port}:{OTHER_SERVER}", secure.url()) == "hello"
    # With no server name, the connection is to the address, whatever the Host header says.
    assert curl(lab, lab.ca, "-k", "-H", "Host: origin.test", dialled.url(host=OTHER_SERVER)) == "hello"
    assert (keys_seen(secure), keys_seen(dialled)) == ([True], [False])


@pytest.mark.parametrize(
    "head", ["GET / HTTP/1.1\r\nHost: other.test", "GET https://other.test/ HTTP/1.1\r\nHost: origin.test"]
)
def test_a_request_for_another_host_does_not_take_the_secret_there(lab, secure, head):
    context = ssl.create_default_context(cafile=lab.ca)
    with context.wrap_socket(lab.connect(SERVER, secure.port), server_hostname="origin.test") as sock:
        status, _ = ask(sock, f"{head}\r\nAuthorization: Bearer {lab.placeholder}\r\n\r\n")
    assert (status, secure.requests) == (403, [])


@pytest.mark.parametrize(
    ("host", "method", "body", "rule"),
    [
        ("docs.example.test", "GET", "", None),
        ("docs.example.test", "POST", "x", "domain-blocked"),
        (EC2, "POST", "Action=DescribeRegions", None),
        (EC2, "POST", "Action=TerminateInstances", "aws_ec2_terminate"),
    ],
)
def test_http_rules_and_the_wire_guard_hold_as_the_check_says(lab, secure, host, method, body, rule):
    url = secure.url(host=host)
    answer = curl(lab, lab.ca, "-X", method, "-d", body, "-w", "%{http_code}", url)
    checked = lab.sbx.json(
        "policy", "check", "http", url, "--method", method, "--data", body, "--sandbox", "guest", check=False
    )
    assert [answer == "hello200", bool(secure.requests), checked["allowed"]] == [rule is None] * 3
    if rule:
        assert (checked["rule_name"], answer[-3:]) == (rule, "403")
        lab.sbx.logged("blocked", sandbox_id="guest", rule=rule, proxy_type="transparent")


def test_the_record_has_no_name_key_so_that_the_first_release_refuses_it(lab):
    """That release skips unknown keys and the version. It would let the guest's calls past the wire guard."""
    stored = {path.stem: json.loads(path.read_text()) for path in (lab.sbx.home / "sandboxes").glob("*.json")}
    assert {name: "name" in record for name, record in stored.items()} == {"guest": False, "neighbour": True}
    listed = lab.sbx.json("ls")["sandboxes"]
    assert {one["name"]: one["trusts_ca"] for one in listed} == {"guest": True, "neighbour": False}
