"""A rule gives a kubectl command and the request that it makes the same verdict."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.apis.decide import ApiPolicy
from sbx.apis.family import Setup
from sbx.apis.kubernetes import resources
from sbx.apis.kubernetes.family import FAMILY
from sbx.apis.rules import ApiGuard
from sbx.guard.command_policy import CommandPolicy
from sbx.guard.protocol import decode_policy, encode_policy
from sbx.guard.rules.judge import judge
from sbx.guard.rules.matching import rule_line
from sbx.policy.api_targets import call_text, split_call
from sbx.policy.model import CommandRule, Policy, ServerName
from sbx.store.policies.command_rules import read_only_rule
from sbx.store.policies.packs import all_packs
from sbx.store.settings import Settings
from support.aws_calls import request_to

# Each resource's path, and the ways in which people write it.
RESOURCES = {
    "/api/v1/namespaces/{}/pods": ("pod", "po", "Pods", "pods.v1."),
    "/api/v1/namespaces/{}/secrets": ("secret", "secrets"),
    "/api/v1/namespaces/{}/services": ("svc", "service"),
    "/apis/apps/v1/namespaces/{}/deployments": ("deploy", "deployment.apps", "deployments.v1.apps"),
    "/apis/serving.knative.dev/v1/namespaces/{}/services": (
        "services.serving.knative.dev",
        "service.serving.knative.dev",
    ),
    "/apis/cilium.io/v2/namespaces/{}/ciliumnetworkpolicies": (
        "CiliumNetworkPolicy.cilium.io",
        "ciliumnetworkpolicies.cilium.io",
    ),
    "/api/v1/nodes": ("no", "node"),
    "/api/v1/namespaces": ("ns", "namespace"),
}
NAMES, CONTEXTS = ("scratch", "web"), ("dev", "prod")


def on_wire(policies, method, path, context="dev", server_names=(), **headers):
    settings = Settings(api_hosts={"wire.kubernetes_servers": ("k8s.test",)})
    policy = ApiPolicy(ApiGuard([*all_packs(), *policies], rule_line), settings, server_names=server_names)
    request = request_to("https://k8s.test", method, **headers)._replace(
        path=path, identity=(("kube_context", context),)
    )
    return policy.decide(request)


def verdict(decided):
    return decided[0].decision.verdict if decided else "allow"


def some_rule(chance, number):
    when = [("kube_context", (chance.choice(CONTEXTS),)), ("kube_namespace", (chance.choice(NAMES),))]
    when = tuple(condition for condition in when if chance.random() < 0.4)
    if chance.random() < 0.15:
        return read_only_rule(f"r{number}", chance.choice(["block", "ask"]), "kubernetes")._replace(when=when)
    resource, name = chance.choice(chance.choice(list(RESOURCES.values()))), chance.choice([*NAMES, "w*"])
    operands = chance.choice([(), (resource,), (resource, name), (f"{resource}/{name}",)])
    words = ("kubectl", chance.choice(["delete", "delete", "get"]), *operands)
    return CommandRule(f"r{number}", chance.choice(["allow", "allow", "block", "ask"]), words, when=when)


def test_random_rules_give_a_command_and_its_request_one_verdict(tmp_path):
    chance, seen = random.Random(15), set()
    for _ in range(150):
        policies = [Policy("mine", commands=tuple(some_rule(chance, number) for number in range(4)))]
        for _ in range(10):
            path, spellings = chance.choice(list(RESOURCES.items()))
            verb, resource = chance.choice(["delete", "get"]), chance.choice(spellings)
            context, namespace, name = chance.choice(CONTEXTS), chance.choice(NAMES), chance.choice([*NAMES, ""])
            operands = chance.choice([(resource, name), (f"{resource}/{name}",)]) if name else (resource, "-l", "a=b")
            command = ("kubectl", "--context", context, verb, *operands, "-n", namespace)
            in_shell = judge(command, policies, folder=str(tmp_path), environment={}).decision.verdict
            url = f"{path.format(namespace)}/{name}".rstrip("/")
            assert verdict(on_wire(policies, verb.upper(), url, context)) == in_shell, (command, policies)
            seen.add((verb, in_shell))
    assert len(seen) == 6


@pytest.mark.parametrize(
    ("method", "path", "target"),
    [
        ("GET", "/apis/apps/v1/deployments?watch=1", "verb=watch group=apps resource=deployments"),
        ("DELETE", "/api/v1/namespaces/a/pods/", "verb=deletecollection resource=pods namespace=a"),
        (
            "PUT",
            "/api/v1/namespaces/a/finalize",
            "verb=update resource=namespaces subresource=finalize namespace=a name=a",
        ),
        ("GET", "/api/v1/namespaces/a/pods/b/exec", "verb=create resource=pods subresource=exec namespace=a name=b"),
        ("DELETE", "/api/v1/namespaces/a/pods/b%20name=c", "verb=delete resource=pods namespace=a name=b%20name=c"),
        ("DELETE", "/api/v1/namespaces/a/../b", "verb=delete path=/api/v1/namespaces/a/../b"),
    ],
)
def test_a_request_s_target(method, path, target):
    decided = on_wire([Policy("mine", commands=(CommandRule("all", "ask", ("kubectl",)),))], method, path)
    assert decided[0].text.partition(" ")[2] == f"context=dev {target}"


_STEPS = ["api", "v1", "namespaces", "scratch", "web", "pods", "secrets", "..", ".", "", "%2F", "%2e%2e", ";a", "watch"]


@given(st.lists(st.sampled_from(_STEPS), max_size=5))
def test_no_path_borrows_a_namespace_s_exception_by_leading_out_of_it(steps):
    allow = CommandRule("scratch", "allow", ("kubectl", "delete"), when=(("kube_namespace", ("scratch",)),))
    decided = on_wire([Policy("mine", commands=(allow,))], "DELETE", "/".join(["/api/v1/namespaces/scratch", *steps]))
    is_odd = bool({"..", ".", "%2F", "%2e%2e", ";a"} & {*steps}) or "" in steps[:-1]
    assert verdict(decided) == ("deny" if is_odd else "allow")


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from(["name", "verb"]), st.text(max_size=300)), max_size=3),
        min_size=2,
        max_size=2,
    )
)
def test_two_targets_never_share_the_text_that_an_approval_is_for(targets):
    texts = [call_text("kubernetes:DELETE", tuple(sorted(target))) for target in targets]
    assert (texts[0] == texts[1]) == (sorted(targets[0]) == sorted(targets[1]))
    assert all(
        len(text) < 500 and text.isprintable() and split_call(text)[0] == "api:kubernetes:DELETE" for text in texts
    )


def test_an_organisation_s_rules_go_by_the_names_that_it_gave_its_servers():
    read_only = read_only_rule("prod", "block", "kubernetes")._replace(when=(("kube_context", ("prod",)),))
    exception = CommandRule("dev", "allow", ("kubectl", "delete"), when=(("kube_context", ("dev",)),))
    path = "/api/v1/namespaces/a/pods/b"

    def deleting(rule, context, **hosts):
        names = [ServerName("kube_context", name, host) for name, host in hosts.items()]
        return on_wire([Policy("base", "org", commands=(rule,))], "DELETE", path, context, names)[0].decision.rule_id

    assert deleting(read_only, "renamed", prod="k8s.test") == "prod"
    assert deleting(exception, "kind-mine", dev="k8s.test") == "dev"
    assert deleting(exception, "dev", dev="other.test") == "kubectl_delete"


@pytest.mark.slow
def test_every_resource_of_the_real_server_is_known_by_all_its_names(cluster):
    groups = [f"/apis/{one['preferredVersion']['groupVersion']}" for one in json.loads(cluster.get("/apis"))["groups"]]
    for path in ("/api/v1", *groups):
        group = path.split("/")[2] if path in groups else ""
        for one in json.loads(cluster.get(path))["resources"]:
            # Events have a second group, which a bare name does not mean.
            if "list" in one["verbs"] and group != "events.k8s.io":
                names = [one["name"], one["singularName"], one["kind"], *one.get("shortNames", ())]
                assert {resources.full_name(name) for name in names} == {resources.name_in_group(one["name"], group)}
                assert (one["name"] in resources.CLUSTER_WIDE) != one["namespaced"]


@pytest.mark.parametrize(
    ("command", "meant", "not_meant"),
    [
        ("create cm x", "POST /api/v1/namespaces/a/configmaps", "GET /api/v1/secrets"),
        ("create cm x", "GET /apis", "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings"),
        ("label cm x a=b", "PATCH /api/v1/namespaces/a/configmaps/x", "POST /api/v1/namespaces/a/pods/x/exec"),
        ("label pod x a-", "PATCH /api/v1/namespaces/a/pods/x", "POST /api/v1/namespaces/a/pods/x/exec"),
        ("run x --rm", "DELETE /api/v1/namespaces/a/pods/x", "DELETE /api/v1/namespaces/payments"),
        ("auth can-i get pods", "GET /version", "DELETE /api/v1/namespaces/payments"),
        ("exec x", "GET /api/v1/namespaces/a/pods/x/exec", "DELETE /api/v1/namespaces/a/pods/x"),
        ("get secrets", "GET /api/v1/namespaces/a/secrets", "GET /api/v1/secrets"),
        ("apply -f x.yaml", "POST /api/v1/namespaces", "DELETE /api/v1/namespaces/a/pods/x"),
        ("create token x", "POST /api/v1/namespaces/a/serviceaccounts/x/token", "GET /api/v1/namespaces/a/secrets/x"),
        (
            "set image deploy/x app=b",
            "PATCH /apis/apps/v1/namespaces/a/deployments/x",
            "PATCH /apis/apps/v1/namespaces/a/deployments/y",
        ),
    ],
)
def test_a_running_command_stands_only_for_the_calls_that_it_can_mean(command, meant, not_meant):
    def may_make(line):
        method, path = line.split()
        call = FAMILY.recognise(request_to("https://k8s.test", method)._replace(path=path), Setup(True, bool))
        return FAMILY.spelling.may_make(rule_line(("kubectl", "-n", "a", *command.split())), call)

    assert (may_make(meant), may_make(not_meant)) == (True, False)


def test_a_shell_knows_a_server_by_the_organisation_s_name_too(tmp_path):
    servers = {"mine": "k8s.test:6443", "production": "other.test"}
    config = {
        "contexts": [{"name": name, "context": {"cluster": name}} for name in servers],
        "clusters": [{"name": name, "cluster": {"server": f"https://{host}"}} for name, host in servers.items()],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    allow = CommandRule("ok", "allow", ("kubectl", "delete"), when=(("kube_context", ("production",)),))
    names = (ServerName("kube_context", "production", "k8s.test:6443"),)
    sent = encode_policy(CommandPolicy([Policy("org", "org", commands=(allow,), server_names=names)], True, "", None))
    policies, environment = decode_policy(json.loads(json.dumps(sent))).policies, {"KUBECONFIG": f"{tmp_path}/config"}
    reports = [judge(f"kubectl --context {name} delete cm x", policies, environment=environment) for name in servers]
    assert [report.decision.rule_id for report in reports] == ["ok", "kubectl_delete"]


@pytest.mark.parametrize(
    ("words", "allowed"),
    [
        ("get -f map.yaml", True),
        ("get -f secret.yaml", False),
        ("get -f missing.yaml", False),
        ("label ns scratch a=b", True),
        ("label ns payments a=b", False),
        ("create secret generic x --dry-run=client", True),
        ("create secret generic x --dry-run=server", False),
    ],
)
def test_a_read_only_namespace_in_a_shell(tmp_path, words, allowed):
    (tmp_path / "map.yaml").write_text("kind: ConfigMap")
    (tmp_path / "secret.yaml").write_text("kind: Secret")
    rule = read_only_rule("r", "block", "kubernetes")._replace(when=(("kube_namespace", ("payments",)),))
    report = judge(f"kubectl -n payments {words}", [Policy("p", commands=(rule,))], folder=str(tmp_path))
    assert report.decision.allowed == allowed
