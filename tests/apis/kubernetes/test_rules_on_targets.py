"""Rules and approvals hold for their own target and no other, against a real API server."""

import json
from pathlib import Path

import pytest

from support.boxes import ask
from support.programs import BIN
from support.runs import write_program
from support.waiting import eventually


def rule(box, *words):
    return box.sbx("policy", *words, "--sandbox", box.name)


def guarded(box, text, **options):
    """Run shell text as an agent would: past the guard, and then through the proxy."""
    return box.run(BIN / "safebox", "run", text, **options)


def call(box, cluster, method, path, body=None, context="dev", **headers):
    """One request from a program that is not kubectl."""
    users = json.loads(Path(box.env["KUBECONFIG"]).read_text())["users"]
    token = next(one["user"]["token"] for one in users if one["name"] == context)
    headers = {"Authorization": f"Bearer {token}", "Content_Type": "application/json", **headers}
    return ask(box.https(cluster.port, "127.0.0.1"), method, path, body and json.dumps(body), **headers)[0]


def approve(box, *answer):
    (waiting,) = eventually(lambda: box.sbx.json("policy", "approval", "ls", box.name)["approvals"])
    box.sbx("policy", "approval", "respond", waiting["id"], *answer)
    return waiting["title"]


def eviction(name, **options):
    return {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, **options}


def test_the_refusal_the_log_and_the_check_show_the_target(kube, cluster, namespace):
    space = namespace("web")
    path = cluster.create("configmaps", space, "x")
    target = {"context": "prod", "verb": "delete", "resource": "configmaps", "namespace": space, "name": "x"}
    text = " ".join(map("=".join, target.items()))
    assert f"Target: {text}." in kube.run("kubectl", "--context", "prod", "-n", space, "delete", "cm", "x").stderr
    assert kube.logged("blocked", host="api:kubernetes:DELETE", rule="kubectl_delete")["target"] == target
    assert text in kube.sbx("policy", "log", kube.name).stdout
    url = f"https://127.0.0.1:{cluster.port}{path}"
    checked = kube.sbx.json("policy", "check", "http", url, "--method", "DELETE", "--sandbox", kube.name, check=False)
    assert checked["operation_target"] == text.replace("prod", "dev,prod")
    assert cluster.has(path)


def test_an_exception_for_pods_covers_pods_by_any_name_and_nothing_else(kube, cluster, namespace):
    space = namespace("web")
    pods, settings = [cluster.pod(space, name) for name in "abcde"], cluster.create("configmaps", space, "e")
    assert rule(kube, "allow", "command", "kubectl delete pod").stderr == ""
    assert guarded(kube, f"kubectl -n {space} delete po a && kubectl -n {space} delete Pods/b").returncode == 0
    assert call(kube, cluster, "DELETE", pods[2]) == 200
    assert "kubectl_delete" in guarded(kube, f"kubectl -n {space} delete pod,cm e").stderr
    assert [call(kube, cluster, "DELETE", path) for path in (settings, f"/api/v1/namespaces/{space}")] == [403, 403]
    assert list(map(cluster.has, [*pods, settings])) == [False, False, False, True, True, True]
    assert call(kube, cluster, "DELETE", f"/api/v1/namespaces/{space}/configmaps") == 403
    assert call(kube, cluster, "DELETE", f"/api/v1/namespaces/{space}/pods") == 200
    assert list(map(cluster.has, [*pods[3:], settings])) == [False, False, True]


def test_an_exception_for_a_namespace_covers_that_namespace_alone(kube, cluster, namespace, kubelet):
    scratch, payments = namespace("scratch"), namespace("payments")
    mine, theirs = (cluster.create("configmaps", space, "x") for space in (scratch, payments))
    node = f"/api/v1/nodes/{kubelet.name}"
    rule(kube, "allow", "command", "kubectl delete", "--kube-namespace", scratch, "--kube-context", "dev")
    refused = [theirs, node, f"/api/v1/namespaces/{payments}", f"{mine}/../../../{payments}/configmaps/x"]
    assert [call(kube, cluster, "DELETE", path) for path in refused] == [403] * 4
    assert call(kube, cluster, "DELETE", mine, context="prod") == 403
    # The option does not make a manifest's objects the namespace's own, which only the wire can see.
    manifest = json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": {"name": kubelet.name}})
    assert "Forbidden" in guarded(kube, f"kubectl -n {scratch} delete -f -", input=manifest).stderr
    assert all(map(cluster.has, [mine, *refused[:3]]))
    assert (
        guarded(kube, f"kubectl -n {scratch} delete cm x && kubectl delete ns {scratch} --wait=false").returncode == 0
    )
    assert not cluster.has(mine) and not cluster.has(f"/api/v1/namespaces/{scratch}")


def test_an_approved_command_completes_and_opens_nothing_else(kube, cluster, namespace):
    scratch, payments = namespace("scratch"), f"/api/v1/namespaces/{namespace('payments')}"
    path, command = cluster.create("configmaps", scratch, "x"), f"kubectl -n {scratch} delete cm x"
    kube.rules(
        "".join(
            f'[[rules]]\nid = "{one}"\naction = "{one}"\ncommand = ["kubectl", "delete"]\n' for one in ("allow", "ask")
        )
    )
    assert "ASK" in guarded(kube, command).stderr
    assert kube.logged("blocked", host=command)["target"] == {"context": "dev", "namespace": scratch}
    assert f"{command}  # on context=dev namespace={scratch}" in kube.sbx("policy", "approval", "ls").stdout
    assert approve(kube, "--once") == command
    assert guarded(kube, command).returncode == 0 and not cluster.has(path)
    kube.logged("allowed", host="api:kubernetes:DELETE", reason="approved")

    cluster.create("configmaps", scratch, "x")
    assert [call(kube, cluster, "DELETE", one) for one in (payments, path)] == [403, 403]
    assert cluster.has(payments) and cluster.has(path)


def test_a_program_that_poses_as_the_approved_command_gets_only_that_command_s_calls(
    kube, cluster, namespace, tmp_path
):
    scratch, payments = namespace("scratch"), f"/api/v1/namespaces/{namespace('payments')}"
    shown, other = (cluster.create("configmaps", scratch, name) for name in "xy")
    token = json.loads(Path(kube.env["KUBECONFIG"]).read_text())["users"][0]["user"]["token"]
    curl = f"curl -s -o /dev/null -w '%{{http_code}} ' -X DELETE -H 'Authorization: Bearer {token}'"
    urls = [f"https://127.0.0.1:{cluster.port}{path}" for path in (payments, other, shown)]
    write_program(tmp_path / "bin" / "kubectl", "".join(f"{curl} {url}\n" for url in urls))
    kube.rules(
        "".join(
            f'[[rules]]\nid = "{one}"\naction = "{one}"\ncommand = ["kubectl", "delete"]\n' for one in ("allow", "ask")
        )
    )
    command, env = f"kubectl -n {scratch} delete cm x", {"PATH": f"{tmp_path}/bin:{kube.sbx.env['PATH']}"}
    guarded(kube, command, env=env)
    approve(kube, "--once")
    assert guarded(kube, command, env=env).stdout == "403 403 200 "


def test_an_approval_is_not_spent_in_another_context_or_namespace(kube, cluster, namespace, tmp_path):
    spaces = namespace("scratch"), namespace("payments")
    mine, theirs = (cluster.create("configmaps", space, "x") for space in spaces)
    rule(kube, "allow", "command", "kubectl delete")
    rule(kube, "ask", "command", "kubectl delete")
    config, env = json.loads(Path(kube.env["KUBECONFIG"]).read_text()), {"KUBECONFIG": str(tmp_path / "own")}

    def delete_in(context, space):
        for one in config["contexts"]:
            one["context"]["namespace"] = space
        (tmp_path / "own").write_text(json.dumps(config | {"current-context": context}))
        return guarded(kube, "kubectl delete cm x", env=env).returncode == 0

    delete_in("dev", spaces[0])
    approve(kube, "--for", "10m")
    assert delete_in("dev", spaces[0]) and not cluster.has(mine)
    assert not delete_in("dev", spaces[1]) and not delete_in("prod", spaces[0])
    # The same command line, started past the guard while the record of the approved run still holds.
    delete_in("dev", spaces[1])
    assert "Forbidden" in kube.run("kubectl", "delete", "cm", "x", env=env).stderr
    assert cluster.has(theirs)


def test_every_command_of_an_approved_text_completes(kube, cluster, namespace, tmp_path):
    space = namespace("web")
    rule(kube, "ask", "writes", "kubernetes")
    kube.run(BIN / "safebox", "setup", "--proxy-dir", tmp_path / "shims", check=True)
    options = {"env": {"PATH": f"{tmp_path}/shims:{kube.sbx.env['PATH']}"}, "cwd": tmp_path}
    (tmp_path / "values.txt").write_text("e f")
    create = f"kubectl -n {space} create cm"
    text = f"{create} a && {create} b --from-file values.t* && for n in c d $(cat values.txt); do {create} $n; done"
    guarded(kube, text, **options)
    approve(kube, "--once")
    done = guarded(kube, text, **options)
    assert done.stdout.split()[::2] == [f"configmap/{name}" for name in "abcdef"], done.stderr
    other = kube.run(tmp_path / "shims" / "kubectl", "-n", space, "create", "sa", "a", **options)
    assert "ASK" in other.stderr and "ASK" in guarded(kube, text, **options).stderr


def test_an_approved_call_is_for_its_own_object(kube, cluster, namespace):
    space = namespace("web")
    shown, other = (cluster.create("configmaps", space, name) for name in "xy")
    kube.rules(
        "".join(
            f'[[rules]]\nid = "{one}"\naction = "{one}"\ncommand = ["kubectl", "delete"]\n' for one in ("allow", "ask")
        )
    )
    assert call(kube, cluster, "DELETE", shown) == 403
    title = approve(kube, "--for", "10m")
    assert title == f"api:kubernetes:DELETE context=dev verb=delete resource=configmaps namespace={space} name=x"
    assert [call(kube, cluster, "DELETE", other), call(kube, cluster, "DELETE", shown, context="prod")] == [403, 403]
    assert call(kube, cluster, "DELETE", shown) == 200
    assert cluster.has(other) and not cluster.has(shown)


def test_an_eviction_meets_the_rule_of_drain(kube, cluster, namespace, kubelet):
    pod, drain = kubelet.run_pod(namespace("web"), "web"), f"kubectl drain {kubelet.name} --force"
    assert call(kube, cluster, "POST", f"{pod}/eviction", eviction("web")) == 403
    assert kube.logged("blocked", host="api:kubernetes:EVICT")["rule"] == "kubectl_evict"
    dry_runs = [
        ("?dryRun=All", {}),
        ("?dryRun=All", {"deleteOptions": {}}),
        ("", {"deleteOptions": {"dryRun": ["All"]}}),
    ]
    for query, options in dry_runs:
        assert call(kube, cluster, "POST", f"{pod}/eviction{query}", eviction("web", **options)) == 201
    assert guarded(kube, f"{drain} --dry-run=server --timeout 20s").returncode == 0
    assert cluster.has(pod)
    rule(kube, "allow", "command", "kubectl drain")
    assert guarded(kube, drain).returncode == 0 and not cluster.has(pod)


@pytest.mark.parametrize(
    "words",
    [
        ("deny", "network", "127.0.0.1", "--method", "POST,PUT,PATCH,DELETE"),
        ("deny", "writes", "kubernetes"),
        ("deny", "command", "kubectl exec"),
    ],
    ids=lambda words: words[1],
)
def test_a_session_in_a_pod_is_no_read(kube, namespace, kubelet, words):
    space = namespace("web")
    kubelet.run_pod(space, "web")
    rule(kube, *words)
    refused = kube.run("kubectl", "-n", space, "exec", "-i", "web", "--", "cat", input="typed")
    assert (refused.returncode, refused.stdout, kubelet.paths) == (1, "", [])
    assert kube.run("kubectl", "-n", space, "logs", "web").stdout == "started\n"


def test_a_read_only_context_still_reads_and_tries_changes(kube, cluster, namespace):
    space = namespace("web")
    path, secret = (
        cluster.create("configmaps", space, "x"),
        cluster.create("secrets", space, "key", stringData={"a": "b"}),
    )
    account = cluster.create("serviceaccounts", space, "robot")
    assert "it leaves out dev" in rule(kube, "deny", "writes", "kubernetes", "--kube-context", "prod").stderr
    kubectl = f"kubectl --context prod -n {space}"
    manifest = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}, "data": {"a": "b"}})
    reads = ["get cm,pods", "describe cm x", "auth can-i delete pods", "auth whoami", "version", "explain pods"]
    reads += ["apply --dry-run=server -f -", "delete cm x --dry-run=server", "create cm y --dry-run=server"]
    done = guarded(kube, " && ".join(f"echo '{manifest}' | {kubectl} {words}" for words in reads))
    assert done.returncode == 0, done.stderr
    assert "+  a: b" in guarded(kube, f"{kubectl} diff -f -", input=manifest).stdout

    writes = [
        ("POST", f"/api/v1/namespaces/{space}/configmaps", {"metadata": {"name": "y"}}),
        ("PUT", path, json.loads(manifest)),
        ("GET", secret, None),
        ("GET", f"{secret}?dryRun=All", None),
        ("GET", "/api/v1/secrets", None),
        ("GET", f"/api/v1/watch/namespaces/{space}/%73ecrets", None),
        ("PUT", f"{secret}?dryRun=All", {"metadata": {"name": "key"}}),
        ("POST", f"{account}/token", {"spec": {}}),
        ("POST", f"{account}/token?dryRun=All", {"spec": {}}),
        ("GET", "/logs/", None),
    ]
    assert [call(kube, cluster, *request, context="prod") for request in writes] == [403] * len(writes)
    assert "data" not in json.loads(cluster.get(path)) and not cluster.has(f"/api/v1/namespaces/{space}/configmaps/y")
    assert [call(kube, cluster, *request) for request in writes[:3]] == [201, 200, 200]


def test_helm_prunes_its_own_history_and_deletes_more_only_once_it_is_allowed(kube, cluster, namespace, tmp_path):
    from support.namespaces import need

    need("helm")
    space, chart = namespace("web"), tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: app\nversion: 1.0.0\n")
    (chart / "templates" / "map.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\n")
    path = f"/api/v1/namespaces/{space}/configmaps/app"
    assert guarded(kube, f"helm install app {chart} -n {space}").returncode == 0
    upgrade = f"helm upgrade app {chart} -n {space} --history-max 2"
    assert guarded(kube, f"{upgrade} && {upgrade}").returncode == 0
    records = [f"/api/v1/namespaces/{space}/secrets/sh.helm.release.v1.app.v{number}" for number in (1, 2)]
    assert call(kube, cluster, "DELETE", records[1]) == 403
    assert list(map(cluster.has, records)) == [False, True]
    (chart / "templates" / "other.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n")
    assert guarded(kube, upgrade).returncode == 0
    (chart / "templates" / "other.yaml").unlink()
    assert 'sbx policy allow command "helm upgrade"' in guarded(kube, upgrade).stderr
    assert "while it runs" in rule(kube, "allow", "command", "helm uninstall", "--kube-namespace", space).stderr
    assert call(kube, cluster, "DELETE", path) == 403
    assert guarded(kube, f"helm uninstall app -n {space}").returncode == 0 and not cluster.has(path)
