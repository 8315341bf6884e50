"""The manifests on a real API server, and three replicas of their Deployment behind haproxy."""

import json
import os
import subprocess
import threading
from base64 import b64encode
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection
from itertools import count
from urllib.parse import urlsplit

import pytest
import trustme

from support.namespaces import PATH, Machine, need
from support.origins import NAMES, HttpOrigin
from support.pods import ROOT, Pod
from support.teams import Admin, Collector, policy_toml
from support.waiting import eventually

pytestmark = pytest.mark.daemon

NODE, REPLICAS = "10.88.0.1", ["10.88.1.2", "10.88.2.2", "10.88.3.2"]
IDENTITY = """
[[identities]]
issuer = "https://origin.test"
keys = "kubernetes"
audience = "sbx"
subject = "system:serviceaccount:sbx-agents:*"
sandbox = "agents"
"""
SECRETS = """
[[secrets]]
env = "SHOP_KEY"
placeholder = "sbx-shop-key"
hosts = ["api.origin.test"]
file = "shop"
"""
# It tries nothing twice, so each connection that a replica fails is a failed request.
HAPROXY = """
global
    maxconn 200
defaults
    mode tcp
    retries 0
    timeout connect 30s
    timeout check 30s
    timeout client 2m
    timeout server 2m
listen collector
    bind {node}:4318
    server collector 127.0.0.1:{collector}
listen gateway
    bind {node}:3128
    balance roundrobin
    option httpchk GET /readyz
    default-server check port 8080 inter 500ms fall 1 rise 1
"""


@pytest.fixture(scope="module")
def kubectl(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubectl")
    config = cluster.kubeconfig(folder / "config", {"admin": {"token": cluster.token}})

    def run(*arguments, input=None):
        command = list(map(str, ["kubectl", "--kubeconfig", config, "--warnings-as-errors", *arguments]))
        env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        done = subprocess.run(command, env=env, input=input, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("apply", "--server-side", "--validate=strict", "-k", ROOT / "deploy/kubernetes")
    run("apply", "--server-side", "--validate=strict", "-f", ROOT / "deploy/agent.yaml")
    return run


def test_the_objects_fit_together_and_agents_may_reach_only_the_proxy_port(cluster, kubectl):
    kinds = "deployment,service,poddisruptionbudget,horizontalpodautoscaler,networkpolicy"
    found = {one["kind"]: one["spec"] for one in json.loads(kubectl("get", kinds, "-n", "sbx", "-o", "json"))["items"]}
    template = found["Deployment"]["template"]
    labels, (container,) = template["metadata"]["labels"], template["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert found["Service"]["selector"] == found["PodDisruptionBudget"]["selector"]["matchLabels"] == labels
    assert found["NetworkPolicy"]["podSelector"]["matchLabels"] == labels
    assert [port["targetPort"] for port in found["Service"]["ports"]] == ["proxy"]
    assert found["HorizontalPodAutoscaler"]["scaleTargetRef"]["name"] == "sbx-gateway"

    (policy,) = json.loads(kubectl("get", "networkpolicy", "-n", "sbx-agents", "-o", "json"))["items"]
    gateway = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "sbx"}},
        "podSelector": {"matchLabels": labels},
    }
    assert policy["spec"] == {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "egress": [{"to": [gateway], "ports": [{"port": ports["proxy"], "protocol": "TCP"}]}],
    }
    # The namespace enforces the restricted Pod Security Standard, on pods and not on Deployments.
    cluster.send("POST", "/api/v1/namespaces/sbx/pods?dryRun=All", {**template, "metadata": {"name": "one"}})


class Gateway:
    """A node with haproxy, the origins and a collector, and a machine for each replica."""

    def __init__(self, cluster, kubectl, authority, folder, stack):
        need("haproxy")
        self.cluster, self.kubectl, self.folder = cluster, kubectl, folder
        self.admin, self.ca, self.authority = Admin(folder), trustme.CA(), authority
        self.node = stack.enter_context(closing(Machine()))
        self.node.sh(f"ip address add {NODE} dev lo")
        with self.node.network():
            self.plain = stack.enter_context(closing(HttpOrigin(host=NODE)))
            self.tls = stack.enter_context(closing(HttpOrigin(authority.server_context(*NAMES), NODE)))
            self.collector = stack.enter_context(closing(Collector()))
        self.pods = []
        self.publish()
        self.put("secret generic", "sbx-otlp", {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{NODE}:4318"})
        self.put("secret generic", "sbx-secrets", {"secrets.toml": SECRETS, "shop": "first-value\n"})
        pair = {"tls.crt": self.ca.cert_pem.bytes(), "tls.key": self.ca.private_key_pem.bytes()}
        self.put("secret generic", "sbx-ca", pair)

        spec = json.loads(cluster.get("/apis/apps/v1/namespaces/sbx/deployments/sbx-gateway"))["spec"]["template"][
            "spec"
        ]
        # What an overlay would add for origins with a private CA.
        spec["containers"][0]["env"].append({"name": "SSL_CERT_FILE", "value": "/etc/sbx-policy/origins.pem"})
        hosts = f"{NODE} origin.test other.test api.origin.test\n"
        for number, address in enumerate(REPLICAS):
            pod = Pod(cluster, "sbx", spec, self.machine(stack, address), folder / f"replica{number}", hosts)
            self.pods.append(stack.enter_context(closing(pod)))
            pod.start()
        for pod in self.pods:
            eventually(lambda pod=pod: pod.passes("readinessProbe"), 120)

        servers = "".join(f"    server replica{number} {address}:3128\n" for number, address in enumerate(REPLICAS))
        (folder / "haproxy.cfg").write_text(HAPROXY.format(node=NODE, collector=self.collector.port) + servers)
        balancer = subprocess.Popen(
            [*self.node.prefix(), "haproxy", "-db", "-f", folder / "haproxy.cfg"], env={"PATH": PATH}
        )
        stack.callback(balancer.wait)
        stack.callback(balancer.kill)
        eventually(lambda: self.node.sh("ss -Hltn sport = :3128"), 60)
        self.token = kubectl("create", "token", "coder", "-n", "sbx-agents", "--audience", "sbx").strip()

    def machine(self, stack, address):
        machine, router = stack.enter_context(closing(Machine())), address[:-1] + "1"
        self.node.plug(f"pod{address.split('.')[2]}", [f"{router}/24"], machine, [f"{address}/24"])
        machine.sh(f"ip route add default via {router}")
        return machine

    def put(self, kind, name, contents, namespace="sbx"):
        """Make or replace a ConfigMap or a Secret as the manual does, and let it reach the pods."""
        for key, content in contents.items():
            (self.folder / key).write_bytes(content.encode() if isinstance(content, str) else content)
        sources = [f"--from-file={self.folder / key}" for key in contents]
        made = self.kubectl("create", *kind.split(), name, "-n", namespace, *sources, "--dry-run=client", "-o", "json")
        self.kubectl("apply", "--server-side", "-f", "-", input=made)
        for pod in self.pods:
            pod.sync()

    def publish(self, deny=()):
        self.admin.publish(policy_toml(allow=["**.origin.test", "other.test", NODE], deny=deny, text=IDENTITY))
        enrolment = f'url = "file:///etc/sbx-policy/acme.bundle"\nkeys = ["{self.admin.key}"]\n'
        with open(self.authority.file) as roots:
            files = {"org.toml": enrolment, "acme.bundle": self.admin.bundle.read_bytes(), "origins.pem": roots.read()}
        self.put("configmap", "sbx-policy", files)

    def login(self, token=None):
        return {"Proxy-Authorization": "Basic " + b64encode(f"oidc:{token or self.token}".encode()).decode()}

    def status(self, url, via=NODE, token=None):
        with self.node.network(), closing(HTTPConnection(via, 3128, timeout=60)) as connection:
            connection.request("GET", url, headers=self.login(token))
            return connection.getresponse().status

    def tunnel(self):
        connection = HTTPSConnection(NODE, 3128, timeout=60, context=self.authority.client_context())
        connection.set_tunnel("origin.test", self.tls.port, self.login())
        return connection

    def stop(self):
        for pod in self.pods:
            pod.terminate()
        assert [pod.wait() for pod in self.pods] == [0, 0, 0]


class Load:
    """Two clients that never retry: one opens a tunnel for each request, and one keeps its connection alive."""

    def __init__(self, gateway):
        self.failures, self.tunnels, self.paths = [], [], []
        self._gateway, self._done = gateway, threading.Event()
        self._kept = HTTPConnection(NODE, 3128, timeout=60)
        self._threads = [threading.Thread(target=self._repeat, args=[one]) for one in (self._tunnel, self._plain)]
        # A thread begins in the network of the one that starts it.
        with gateway.node.network():
            for thread in self._threads:
                thread.start()

    def _repeat(self, request):
        for number in count():
            if self._done.wait(0.04):
                return
            try:
                request(f"/load/{number}")
            except Exception as error:
                self.failures.append(repr(error))

    def _tunnel(self, path):
        with closing(self._gateway.tunnel()) as connection:
            connection.request("GET", path)
            assert connection.getresponse().read() == b"hello"
        self.tunnels.append(path)

    def _plain(self, path):
        self._kept.request("GET", self._gateway.plain.url(path), headers=self._gateway.login())
        assert self._kept.getresponse().read() == b"hello"
        self.paths.append(path)

    def close(self):
        self._done.set()
        for thread in self._threads:
            thread.join()
        self._kept.close()


def tunnels_served(pod):
    return pod.output().count('"forward-bypass"')


@pytest.mark.timeout(400)
def test_three_replicas_lose_no_request_and_no_decision_through_restarts(cluster, kubectl, authority, tmp_path):
    with ExitStack() as stack:
        gateway = Gateway(cluster, kubectl, authority, tmp_path, stack)
        load = stack.enter_context(closing(Load(gateway)))
        eventually(lambda: all(map(tunnels_served, gateway.pods)), 60)
        for pod in gateway.pods:
            pod.terminate()
            assert pod.wait() == 0
            before = tunnels_served(pod)
            pod.start()
            # The next one stops only once haproxy sends this one clients again.
            eventually(lambda pod=pod, before=before: tunnels_served(pod) > before, 120)

        denied = gateway.plain.url("/denied", "other.test")
        assert [gateway.status(denied, via) for via in REPLICAS] == [200, 200, 200]
        gateway.publish(deny=["other.test"])
        for via in REPLICAS:
            eventually(lambda via=via: gateway.status(denied, via) == 403, 30)

        for_the_cluster = kubectl("create", "token", "coder", "-n", "sbx-agents").strip()
        of_another_namespace = kubectl("create", "token", "sbx-gateway", "-n", "sbx", "--audience", "sbx").strip()
        for token in (for_the_cluster, of_another_namespace):
            assert gateway.status(gateway.plain.url("/stranger"), token=token) == 407

        run_the_example_agent(gateway, stack)
        load.close()
        gateway.stop()

    assert load.failures == []
    assert [seen.target for seen in gateway.plain.requests if seen.target.startswith("/load/")] == load.paths
    assert [seen.target for seen in gateway.tls.requests if seen.target.startswith("/load/")] == load.tunnels
    assert "/stranger" not in [seen.target for seen in gateway.plain.requests]

    records = gateway.collector.unique()
    printed = [json.loads(line) for pod in gateway.pods for line in pod.output().splitlines()]
    assert sorted(line["uid"] for line in printed) == sorted(record["log.record.uid"] for record in records)
    assert sorted(one["url.path"] for one in records if "/load/" in one.get("url.path", "")) == sorted(load.paths)
    tunnels = [one for one in records if one["sbx.resource"] == urlsplit(gateway.tls.url()).netloc]
    assert len(tunnels) == len(load.tunnels) > 50
    assert {one["sbx.sandbox"] for one in tunnels} == {"agents"}
    assert len({one["log.record.uid"].rpartition("-")[0] for one in tunnels}) == 6
    assert sum(one["sbx.verdict"] == "deny" and one.get("url.path") == "/denied" for one in records) == 3
    for pod in gateway.pods:
        said = pod.output() + pod.output("stderr")
        assert "level=error" not in said and "are cut" not in said, pod.output("stderr")
        assert gateway.token not in said and "-value" not in said


def run_the_example_agent(gateway, stack):
    """Whichever replicas haproxy picks, they have the mounted CA and the secret's new value."""
    gateway.put("secret generic", "sbx-secrets", {"secrets.toml": SECRETS, "shop": "second-value\n"})
    shared = {"address": f"{NODE}:3128", "ca.pem": gateway.ca.cert_pem.bytes()}
    gateway.put("configmap", "sbx-gateway", shared, "sbx-agents")
    spec = json.loads(gateway.cluster.get("/api/v1/namespaces/sbx-agents/pods/coder"))["spec"]
    machine = gateway.machine(stack, "10.88.9.2")
    agent = stack.enter_context(closing(Pod(gateway.cluster, "sbx-agents", spec, machine, gateway.folder / "agent")))
    urls = [gateway.tls.url("/orders", "api.origin.test")] * 3
    agent.start("curl", "-sS", "-H", "Connection: close", "-H", "X-Key: sbx-shop-key", *urls, scratch=["/tmp"])
    assert (agent.wait(), agent.output()) == (0, "hello" * 3), agent.output("stderr")
    assert [seen.headers["X-Key"] for seen in gateway.tls.requests if seen.target == "/orders"] == ["second-value"] * 3
