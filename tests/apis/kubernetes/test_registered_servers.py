"""`kubectl_delete` stops DELETE calls to a registered API server."""

import json
import shutil

import pytest

from support.boxes import ask

POD = "/api/v1/namespaces/default/pods/web"
TOKEN = "real-cluster-token-6b1d"
DOCUMENTS = {
    "/version": {"major": "1", "minor": "32", "gitVersion": "v1.32.0"},
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {
        "kind": "APIResourceList",
        "groupVersion": "v1",
        "resources": [{"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["delete"]}],
    },
    POD: {"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "web", "namespace": "default"}},
}


@pytest.fixture
def server(tls_origin, setting):
    for path, document in DOCUMENTS.items():
        body = json.dumps(document).encode()
        tls_origin.routes[path] = lambda handler, body=body: handler.reply(body, Content_Type="application/json")
    setting("wire.kubernetes_servers", f"origin.test:{tls_origin.port}")
    return tls_origin


def deletes(server):
    return [request for request in server.requests if request.method == "DELETE"]


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl")
def test_kubectl_reads_and_tries_a_dry_run_but_cannot_delete(box, server):
    login = ("--token", box.key_for("origin.test", value=TOKEN), "--certificate-authority", box.env["SSL_CERT_FILE"])

    def kubectl(*arguments):
        return box.run("kubectl", "--server", server.url(""), *login, *arguments)

    assert kubectl("get", "pod", "web", "-o", "name").stdout == "pod/web\n"
    assert server.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
    refused = kubectl("delete", "pod", "web")
    assert (refused.returncode, deletes(server)) == (1, [])
    assert "Error from server (Forbidden): kubernetes:DELETE is blocked by sbx rule kubectl_delete" in refused.stderr
    row = box.logged("blocked", type="command", host="api:kubernetes:DELETE", proxy_type="forward")
    assert (row["rule"], row["count"]) == ("kubectl_delete", 1)
    assert "server dry run" in kubectl("delete", "pod", "web", "--dry-run=server").stdout
    assert [json.loads(request.body)["dryRun"] for request in deletes(server)] == [["All"]]


def test_a_delete_passes_only_if_the_server_will_take_it_for_a_dry_run(box, server):
    dry = '{"dryRun": ["All"]}'
    refused = [
        (POD, None),
        ("/api/v1/namespaces/default/pods?labelSelector=app", None),
        (f"{POD}?dryRun=All", '{"gracePeriodSeconds": 0}'),
        (f"{POD}/proxy/data?dryRun=All", None),
        (POD, '{"dryRun": ["All"], "dryRun": []}'),
        (POD, "k8s\0"),
        (POD, dry + " " * (32 << 10)),
    ]
    connection = box.https(server.port)
    for path, body in refused:
        status, answer = ask(connection, "DELETE", path, body)
        assert (status, json.loads(answer)["reason"]) == (403, "Forbidden"), path
    assert ask(connection, "POST", POD, X_HTTP_Method_Override="DELETE")[0] == 403
    assert server.requests == []
    passing = [("DELETE", f"{POD}?dryRun=All", None), ("DELETE", POD, dry), ("PATCH", POD, "{}")]
    assert [ask(connection, *request)[0] for request in passing] == [200] * 3


def test_a_server_that_is_not_registered_is_not_guarded(box, server, authority):
    assert ask(box.https(server.port, "other.test", authority.client_context()), "DELETE", POD)[0] == 200
    box.logged("allowed", proxy_type="forward-bypass")


def test_an_allow_rule_for_the_command_opens_the_call(box, server):
    box.sbx("policy", "allow", "command", "kubectl delete", "--sandbox", box.name)
    assert ask(box.https(server.port), "DELETE", POD)[0] == 200
    assert len(deletes(server)) == 1
