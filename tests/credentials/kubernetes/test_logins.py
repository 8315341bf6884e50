"""Each kind of login in a kubeconfig works from a sandbox, against a real API server, and stays on the host."""

import base64
import json
import time
from pathlib import Path

import pytest

from support.boxes import ask
from support.certificates import Authority
from support.runs import write_program
from support.waiting import eventually

WHO = ("kubectl", "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")


def store(box, kubeconfig, *contexts):
    return box.secret("set", "kubernetes", "--kubeconfig", kubeconfig, *(f"--context={name}" for name in contexts))


def exec_credential(**status):
    return json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})


def plugin_login(folder, output, **settings):
    """A plugin that prints the file `output`, and notes each run in the file `runs` beside it."""
    (folder / "output").write_text(output)
    write_program(folder / "plugin", f'echo "$1 $GREETING $KUBERNETES_EXEC_INFO" >> {folder}/runs; cat {folder}/output')
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "args": ["get-token"]}
    return {"exec": {**plugin, "env": [{"name": "GREETING", "value": "hello"}], **settings}}


def test_every_kind_of_login_works_under_its_own_context_name(box, cluster, tmp_path):
    in_file, by_plugin = cluster.certificate_login("in-file"), cluster.certificate_login("by-plugin")
    for name, key in (("user.crt", "client-certificate-data"), ("user.key", "client-key-data")):
        (tmp_path / name).write_bytes(base64.b64decode(in_file[key]))
    (tmp_path / "token").write_text(f"{cluster.token}\n")
    certificate, key = (base64.b64decode(text).decode() for text in by_plugin.values())
    users = {
        "kind-dev": cluster.certificate_login("kind-admin"),
        "files": {"client-certificate": "user.crt", "client-key": "user.key"},
        "token": {"token": cluster.token},
        "token-file": {"tokenFile": "token"},
        "arn:aws:eks:eu-west-1:111122223333:cluster/prod": plugin_login(
            tmp_path, exec_credential(clientCertificateData=certificate, clientKeyData=key)
        ),
        "narrow": {"token": cluster.token, "as": "viewer", "as-groups": ["readers"]},
    }
    box.values += [cluster.token, key.splitlines()[1], users["kind-dev"]["client-key-data"][40:80]]
    store(box, cluster.kubeconfig(tmp_path / "config", users, current="token"), *users)

    assert box.run("kubectl", "config", "get-contexts", "-o", "name").stdout.split() == sorted(users)
    assert box.run("kubectl", "config", "current-context").stdout == "token\n"
    names = [box.run(*WHO, "--context", name).stdout for name in users]
    assert names == ["kind-admin", "in-file", "admin", "admin", "by-plugin", "viewer"]
    assert box.run(*WHO, "--context", "narrow", "--as", "admin").stdout == "viewer"
    handed = Path(box.env["KUBECONFIG"]).read_text()
    assert cluster.token not in handed and "key" not in handed
    # Once when it was stored, and once by the daemon.
    runs = (tmp_path / "runs").read_text().splitlines()
    assert len(runs) == 2 and runs[1].startswith('get-token hello {"kind": "ExecCredential"')


def test_a_certificate_logs_in_only_the_requests_that_carry_its_placeholder(box, new_box, cluster, tmp_path):
    users = {name: cluster.certificate_login(name) for name in ("first", "second")}
    store(box, cluster.kubeconfig(tmp_path / "config", users), *users)
    tokens = [one["user"]["token"] for one in json.loads(Path(box.env["KUBECONFIG"]).read_text())["users"]]
    connection = box.https(cluster.port, "127.0.0.1")

    def user(**headers):
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        status, answer = ask(connection, "POST", path, "{}", Content_Type="application/json", **headers)
        return json.loads(answer)["status"]["userInfo"]["username"] if status == 201 else status

    first, second = ({"Authorization": f"Bearer {token}"} for token in tokens)
    seen = [user(), user(**first), user(), user(**second), user(**first), user(Authorization="Bearer wrong")]
    assert seen == [403, "first", 403, "second", "first", 401]
    stranger = new_box().https(cluster.port, "127.0.0.1", cluster.authority.client_context())
    assert ask(stranger, "GET", "/api", **first)[0] == 401


def test_a_plugin_is_run_again_when_its_token_expires_or_is_rejected(box, cluster, tmp_path):
    first, second = (cluster.service_account_token(f"{box.name}-{name}") for name in ("first", "second"))
    login = plugin_login(tmp_path, exec_credential(token="revoked"))
    store(box, cluster.kubeconfig(tmp_path / "config", {"eks": login}))
    assert box.run(*WHO).returncode == 1
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 6))
    (tmp_path / "output").write_text(exec_credential(token=first, expirationTimestamp=soon))
    eventually(lambda: box.run(*WHO).stdout.endswith("-first"))
    (tmp_path / "output").write_text(exec_credential(token=second))
    eventually(lambda: time.sleep(1) or box.run(*WHO).stdout.endswith("-second"))


def test_a_plugin_that_fails_later_gives_kubectl_the_cause_and_not_its_output(box, cluster, tmp_path):
    store(box, cluster.kubeconfig(tmp_path / "config", {"eks": plugin_login(tmp_path, exec_credential(token="a"))}))
    write_program(tmp_path / "plugin", "echo half-a-secret >&2; exit 3")
    box.values.append("half-a-secret")
    failed = box.run("kubectl", "get", "--raw", "/api")
    assert "sbx cannot log in" in failed.stderr and "status 3" in failed.stderr and "half-a" not in failed.stderr


def test_the_cluster_s_ca_is_trusted_for_that_server_alone_and_no_other_ca_is(box, cluster, tmp_path, closing):
    from support.origins import NAMES, HttpOrigin

    neighbour = closing(HttpOrigin(cluster.authority.server_context(*NAMES)))
    key = box.key_for("origin.test")
    store(box, cluster.kubeconfig(tmp_path / "config", {"dev": {"token": cluster.token}}))
    assert box.fetch(neighbour.url(), "-H", f"Authorization: Bearer {key}")[0] == 502
    assert neighbour.requests == []

    other_ca = {"certificate-authority": Authority(tmp_path).file}
    store(box, cluster.kubeconfig(tmp_path / "config", {"dev": {"token": cluster.token}}, **other_ca))
    assert box.run(*WHO).returncode == 1
    eventually(
        lambda: any("verify" in row["reason"] for row in box.events(1) if row["host"].endswith(str(cluster.port)))
    )


def test_a_server_by_name_may_have_another_name_in_its_certificate(box, cluster, tmp_path):
    settings = {"certificate-authority": cluster.authority.file, "tls-server-name": "origin.test"}
    server = f"https://not-in-the-certificate.test:{cluster.port}"
    store(box, cluster.kubeconfig(tmp_path / "config", {"dev": {"token": cluster.token}}, server=server, **settings))
    assert box.run(*WHO).stdout == "admin"


def test_a_gateway_s_token_goes_only_to_its_own_cluster(box, cluster, tls_origin, authority, tmp_path):
    server, ca = tls_origin.url("/k8s/clusters/c-dev"), {"certificate-authority": authority.file}
    store(box, cluster.kubeconfig(tmp_path / "config", {"dev": {"token": "rancher-token"}}, server=server, **ca))
    login = f"Bearer {json.loads(Path(box.env['KUBECONFIG']).read_text())['users'][0]['user']['token']}"
    connection = box.https(tls_origin.port)
    for cluster_path in ("c-dev", "c-prod", "c-dev/../c-prod", "c-dev%2F..%2Fc-prod", "c-dev2"):
        ask(connection, "GET", f"/k8s/clusters/{cluster_path}/api", Authorization=login)
    assert [one.headers["Authorization"] for one in tls_origin.requests] == ["Bearer rancher-token", *[login] * 4]
    refused = ask(connection, "DELETE", "/k8s/clusters/c-dev/api/v1/namespaces/web/pods/a", Authorization=login)[1]
    assert "context=dev verb=delete resource=pods namespace=web name=a" in refused


@pytest.mark.parametrize("indent", [None, 2])
def test_a_plugin_s_json_is_read_as_the_command_of_any_secret(box, tls_origin, tmp_path, indent):
    (tmp_path / "output").write_text(json.dumps(json.loads(exec_credential(token="k8s-aws-v1.abcdef")), indent=indent))
    box.secret("set-custom", "--host", "origin.test", "--env", "KUBE_TOKEN", "--command", f"cat {tmp_path}/output")
    assert box.fetch(tls_origin.url(), "-H", f"Authorization: Bearer {box.env['KUBE_TOKEN']}")[0] == 200
    assert tls_origin.requests[0].headers["Authorization"] == "Bearer k8s-aws-v1.abcdef"
