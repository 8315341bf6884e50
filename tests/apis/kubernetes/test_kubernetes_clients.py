"""kubectl and the Python client do their daily work through the proxy, against a real API server."""

import json
import socket
import subprocess
import sys

import pytest

from support.programs import Process
from support.runs import MOUNT_ALL, Box, need_sandboxes

MANIFEST = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"colour": "red"}}
PYTHON_CLIENT = """
import sys
from kubernetes import client, config, stream, watch

namespace = sys.argv[1]
config.load_kube_config(context=sys.argv[2])
api = client.CoreV1Api()
print([pod.metadata.name for pod in api.list_namespaced_pod(namespace).items])
manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": sys.argv[2]}}
api.patch_namespaced_config_map(
    sys.argv[2], namespace, manifest, field_manager="test", _content_type="application/apply-patch+yaml"
)
print(next(watch.Watch().stream(api.list_namespaced_config_map, namespace))["type"])
print(api.read_namespaced_pod_log("web", namespace, _preload_content=False).read().decode().strip())
options = dict(command=["cat"], stdin=True, stdout=True, stderr=True, _preload_content=False)
session = stream.stream(api.connect_get_namespaced_pod_exec, "web", namespace, **options)
session.write_stdin("typed\\n")
print(session.readline_stdout(timeout=30))
port = stream.portforward(api.connect_get_namespaced_pod_portforward, "web", namespace, ports="80").socket(80)
port.sendall(b"forwarded")
print(port.recv(100).decode())
try:
    api.delete_namespaced_pod("web", namespace)
except client.ApiException as error:
    print(error.status, "kubectl_delete" in error.body)
"""


def started(box, *command, env=None):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return Process(command, env={**box.sbx.env, **box.env, **(env or {})}, **pipes)


@pytest.mark.parametrize(("context", "websockets"), [("dev", "true"), ("prod", "false")])
def test_kubectl_applies_watches_and_opens_sessions(kube, cluster, namespace, kubelet, context, websockets):
    space = namespace("web")
    kubelet.run_pod(space, "web")
    kubectl = ("kubectl", "--context", context, "-n", space)
    env = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets, "KUBECTL_PORT_FORWARD_WEBSOCKETS": websockets}

    assert "created" in kube.run(*kubectl, "apply", "-f", "-", input=json.dumps(MANIFEST)).stdout
    with started(kube, *kubectl, "get", "cm", "--watch", "-o", "name") as watching:
        assert watching.stdout.readline() == "configmap/settings\n"
        cluster.create("configmaps", space, "later")
        assert watching.stdout.readline() == "configmap/later\n"
        watching.kill()
    assert kube.run(*kubectl, "logs", "web").stdout == "started\n"
    assert kube.run(*kubectl, "exec", "-i", "web", "--", "cat", input="typed", env=env).stdout == "TYPED"
    with started(kube, *kubectl, "port-forward", "--address", "127.0.0.1", "web", ":80", env=env) as forwarding:
        port = int(forwarding.stdout.readline().split()[2].partition(":")[2])
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(b"forwarded")
            assert connection.recv(100) == b"FORWARDED"
        forwarding.kill()


def test_a_cluster_on_loopback_works_in_sbx_run_with_no_restart(shared, cluster, namespace, kubelet, tmp_path):
    need_sandboxes()
    space, run = namespace("web"), Box(shared, "python-client", tmp_path / "work")
    pod = kubelet.run_pod(space, "web")
    run.policy(text=MOUNT_ALL)
    run("true")
    users = {"dev": cluster.certificate_login("dev-admin"), "prod": {"token": cluster.token}}
    kubeconfig = cluster.kubeconfig(tmp_path / "config", users)
    contexts = ("--context", "dev", "--context", "prod")
    shared("secret", "set", "kubernetes", "--kubeconfig", kubeconfig, *contexts, "--sandbox", run.name)
    (run.workspace / "client.py").write_text(PYTHON_CLIENT)

    script = f"set -e; {sys.executable} client.py {space} dev; kubectl -n {space} --context prod get pods -o name"
    # A client that knows nothing of proxies finds the server at its usual address too.
    script += f"; curl -sS --noproxy '*' https://127.0.0.1:{cluster.port}/readyz"
    lines = run(script).stdout.splitlines()
    assert lines == ["['web']", "ADDED", "started", "TYPED", "FORWARDED", "403 True", "pod/web", "ok"]
    assert cluster.has(pod)
