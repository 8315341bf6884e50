"""The vendors' SDKs in a real `sbx run`, on a machine of namespaces where the clouds' own host names lead to mocks."""

import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

import support
from support.cloud_calls import MULTIPART, multipart
from support.namespaces import Machine, SbxOn
from support.origins import HttpOrigin
from support.resolver import Resolver
from support.runs import MOUNT_ALL, Box, need_sandboxes, write_program
from support.waiting import eventually

GRPC_HOST = "secretmanager.googleapis.com"
HOSTS = ("compute.googleapis.com", "storage.googleapis.com", "management.azure.com", "shop.blob.core.windows.net")
VM = "https://compute.googleapis.com/compute/v1/projects/p/zones/z/instances"
GROUP = "https://management.azure.com/subscriptions/s/resourcegroups"
# What each command line prints, as a here-document. The token ends in the number of the call.
PRINTED = {
    "gcloud": '{"credential": {"access_token": "$token", "token_expiry": "$(date -u -d @$end +%FT%TZ)"}}',
    "az": '{"accessToken": "$token", "expires_on": $end, "tokenType": "Bearer"}',
}
STUB = """echo "$@" >> $0.calls
token=real-${0##*/}-$(wc -l < $0.calls) end=$(($(date +%s) + $(cat $0.lifetime)))
cat <<END
"""


class Routes:
    """Answers any path with an empty object, and a batch with one for each of its requests."""

    def get(self, path, default):
        return self._answer

    def _answer(self, handler):
        if "multipart" not in handler.headers.get("Content-Type", ""):
            return handler.reply(b"{}", Content_Type="application/json")
        names = re.findall(r"(?i)Content-ID: (.*?)\r?\n", handler.body.decode()) or ["<a>", "<b>"]
        answer = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
        parts = (f"--cut\r\nContent-Type: application/http\r\nContent-ID: {name}\r\n\r\n{answer}\r\n" for name in names)
        status = 202 if "comp=batch" in handler.path else 200
        return handler.reply(f"{''.join(parts)}--cut--\r\n".encode(), status, Content_Type=MULTIPART)


class GrpcOrigin(grpc.GenericRpcHandler):
    """Answers any method with an empty message. `calls` has each one's name and login."""

    def __init__(self, authority, address):
        self.calls, leaf = [], authority.issue(GRPC_HOST)
        self._server = grpc.server(ThreadPoolExecutor(2), [self])
        identity = (leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())
        self._server.add_secure_port(address, grpc.ssl_server_credentials([identity]))
        self._server.start()

    def service(self, details):
        self.calls.append((details.method.rpartition("/")[2], dict(details.invocation_metadata)["authorization"]))
        return grpc.unary_unary_rpc_method_handler(lambda message, context: b"")

    def close(self):
        self._server.stop(0).wait()


@pytest.fixture(scope="module")
def clouds(tmp_path_factory, authority):
    need_sandboxes()
    folder = tmp_path_factory.mktemp("clouds")
    with ExitStack() as stack:
        machine = Machine()
        stack.callback(machine.close)
        with machine.network():
            resolver, origin = Resolver(), HttpOrigin(authority.server_context(*HOSTS), port=443)
            rpc = GrpcOrigin(authority, "127.0.0.2:443")
        for server in (resolver, origin, rpc):
            stack.callback(server.close)
        origin.routes = Routes()
        resolver.records = {**{host: ["127.0.0.1"] for host in HOSTS}, GRPC_HOST: ["127.0.0.2"]}
        sbx = SbxOn(machine, folder, resolver)
        for name, document in PRINTED.items():
            write_program(folder / "tools" / name, f"{STUB}{document}\nEND")
        sbx.env["PATH"] = f"{folder / 'tools'}:{sbx.env['PATH']}"
        sbx.write_policy(allow=[*HOSTS, GRPC_HOST, "localhost"], text=MOUNT_ALL)
        stack.callback(sbx.stop)
        sbx.start("--upstream-ca", authority.file)
        yield SimpleNamespace(sbx=sbx, origin=origin, rpc=rpc)
        assert not re.search("real-(gcloud|az)|Traceback|internal error", sbx.output() + json.dumps(sbx.events()))


@pytest.fixture
def agent(clouds, tmp_path):
    clouds.origin.requests.clear()
    box = Box(clouds.sbx, tmp_path.name.replace("_", "-"), tmp_path / "work")
    clouds.sbx("create", box.name)
    return box


def through_sdks(box, service):
    """The names of the calls that passed, and the error of each other one."""
    box.sbx("secret", "set", service, "--sandbox", box.name, "--command", f"echo real-{service}-token")
    shutil.copy(Path(support.__file__).with_name("cloud_sdks.py"), box.workspace)
    outcomes = json.loads(box(f"{sys.executable} cloud_sdks.py {service}").stdout)
    errors = {name: text for name, text in outcomes.items() if text != "done"}
    return [name for name in outcomes if name not in errors], errors


def class_and_rule(errors):
    pattern = r"(?s)(\w+): .*blocked by sbx rule (\w+).*"
    return {name: re.sub(pattern, r"\1 \2", text) for name, text in errors.items()}


def seen(origin):
    return [f"{one.method} {one.target.partition('?')[0].rpartition('/')[2]}" for one in origin.requests]


def test_google_s_sdks(clouds, agent):
    passed, errors = through_sdks(agent, "gcloud")
    assert class_and_rule(errors) == {
        **dict.fromkeys(("delete", "override", "post", "batch"), "HttpError gcloud_delete"),
        **dict.fromkeys(("bucket", "batch with bucket"), "Forbidden gcloud_storage_delete"),
        **dict.fromkeys(("grpc delete", "grpc destroy"), "PermissionDenied gcloud_delete"),
    }
    assert passed == ["list", "stop", "batch of reads", "object", "batch of objects", "grpc get"]
    # The storage client reads a bucket's location in the background.
    changes = [one for one in seen(clouds.origin) if one != "GET orders"]
    assert changes == ["GET instances", "POST stop", "POST v1", "DELETE a%2Fb.csv", "POST v1"]
    assert {one.headers["Authorization"] for one in clouds.origin.requests} == {"Bearer real-gcloud-token"}
    assert clouds.rpc.calls == [("GetSecret", "Bearer real-gcloud-token")]
    logged = agent.logged("blocked", host="api:gcloud:storage:DeleteBucket", rule="gcloud_storage_delete")
    assert logged["target"] == {"method": "DELETE", "resource": "/storage/v1/b/orders"}
    assert "resource=projects/p/secrets/s" in errors["grpc delete"]


def test_azure_s_sdks(clouds, agent):
    passed, errors = through_sdks(agent, "azure")
    refused = ("delete", "override", "post", "batch", "container", "batch of blobs")
    assert class_and_rule(errors) == dict.fromkeys(refused, "HttpResponseError az_delete")
    assert "(AuthorizationFailed)" in errors["delete"] and "AuthorizationFailure" in errors["container"]
    assert passed == ["get", "create", "batch of reads", "properties", "batch of tiers"]
    assert seen(clouds.origin) == ["GET prod", "PUT new", "POST batch", "GET orders", "POST orders"]
    assert clouds.origin.requests[0].headers["Authorization"] == "Bearer real-azure-token"
    agent.logged("blocked", host="api:azure:Delete", rule="az_delete")
    assert "subscription=s group=prod method=DELETE" in errors["delete"]


def fetch(box, *calls):
    """Python's own client makes the calls, as the guard would stop curl in the shell."""
    (box.workspace / "fetch.py").write_text(FETCH)
    return box.run("--", sys.executable, "fetch.py", *calls).stdout.splitlines()


FETCH = """
import os, sys, urllib.error, urllib.request
for method, url in map(str.split, sys.argv[1:]):
    token = os.environ.get("AZURE_ACCESS_TOKEN" if "azure" in url else "CLOUDSDK_AUTH_ACCESS_TOKEN")
    request = urllib.request.Request(url, method=method, headers={"Authorization": f"Bearer {token}"})
    try:
        print(urllib.request.urlopen(request).status, token)
    except urllib.error.HTTPError as error:
        print(error.code, error.read().decode().replace("\\n", " "))
"""


def test_with_no_secret_deletions_are_refused_and_a_read_only_rule_holds(clouds, agent):
    answers = fetch(agent, f"DELETE {VM}/web", f"DELETE {GROUP}/prod", "DELETE https://storage.googleapis.com/orders")
    assert [re.search(r"sbx rule (\w+)", text)[1] for text in answers] == [
        "gcloud_delete",
        "az_delete",
        "gcloud_storage_delete",
    ]
    assert "<Code>AccessDenied</Code>" in answers[2]
    for family in ("gcloud", "azure"):
        agent.sbx("policy", "deny", "writes", family, "--sandbox", agent.name)
    calls = [f"GET {VM}/web", f"POST {VM}/web/stop", f"GET {GROUP}/prod", f"PUT {GROUP}/new"]
    assert [text[:3] for text in fetch(agent, *calls)] == ["200", "403", "200", "403"]
    assert seen(clouds.origin) == ["GET web", "GET prod"]
    checks = [("--method", *call.split(), "--sandbox", agent.name) for call in calls]
    assert [agent.sbx("policy", "check", "http", *one, check=False).returncode for one in checks] == [0, 1, 0, 1]


def test_an_approval_is_for_one_target_and_is_spent(clouds, agent):
    agent.sbx("policy", "ask", "writes", "azure", "--sandbox", agent.name)
    assert "needs approval" in fetch(agent, f"PUT {GROUP}/new")[0]
    (waiting,) = eventually(lambda: agent.sbx("policy", "approval", "ls", agent.name, "-q").stdout.split())
    agent.sbx("policy", "approval", "respond", waiting, "--once")
    answers = fetch(agent, f"PUT {GROUP}/other", f"PUT {GROUP}/new", f"PUT {GROUP}/new")
    assert ([text[:3] for text in answers], seen(clouds.origin)) == (["403", "200", "403"], ["PUT new"])


@pytest.mark.parametrize(
    ("service", "program", "arguments", "url"),
    [("gcloud", "gcloud", "config config-helper", VM), ("azure", "az", "account get-access-token", GROUP)],
    ids=["gcloud", "azure"],
)
def test_the_token_comes_from_the_command_line_and_is_renewed(clouds, agent, service, program, arguments, url):
    stub = agent.sbx.folder / "tools" / program
    stub.with_suffix(".lifetime").write_text("3")
    agent.sbx("secret", "set", service, "--sandbox", agent.name)
    assert stub.with_suffix(".calls").read_text().startswith(arguments)
    answers = fetch(agent, f"GET {url}/a")
    stub.with_suffix(".lifetime").write_text("3600")
    time.sleep(3)
    answers += fetch(agent, f"GET {url}/b", f"GET {url}/c")
    assert all("sbx-proxy-managed" in text for text in answers)
    assert "real-" not in agent("env").stdout
    first, second, third = (one.headers["Authorization"] for one in clouds.origin.requests)
    assert first != second == third and second.startswith(f"Bearer real-{program}-")


def test_a_batch_that_arrives_in_pieces_is_read_whole(box, tls_origin, setting):
    setting("wire.gcloud_endpoints", f"origin.test:{tls_origin.port}")
    for size, inner, status in ((1, "b", 403), (7, "b", 403), (7, "b/o/key", 200)):
        body = multipart("GET /storage/v1/b/b", f"DELETE /storage/v1/b/{inner}").encode()
        pieces = (body[start : start + size] for start in range(0, len(body), size))
        connection = box.https(tls_origin.port)
        connection.request("POST", "/batch/storage/v1", pieces, {"Content-Type": MULTIPART})
        assert connection.getresponse().status == status
        connection.close()
    assert [one.body for one in tls_origin.requests] == [body]
