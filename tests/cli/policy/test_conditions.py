"""Adding, listing, publishing and removing rules that have conditions, and read-only rules."""

import pytest

from sbx.store.org import bundle as org_bundle
from sbx.store.org.first_release import NOTICE_FILE
from sbx.store.policies.parse import load_policy, parse_policy
from sbx.store.policies.render import policy_text
from support.teams import Admin, policy_toml


def command_rules(sbx):
    rules = sbx.json("policy", "ls", "--type", "command")["rules"]
    return [(rule["decision"], *rule["resources"], rule.get("conditions")) for rule in rules]


def test_rules_are_listed_with_their_conditions_and_removed_by_them(sbx):
    sbx("policy", "deny", "writes", "AWS", "--aws-account", "1111-2222-3333", "--aws-region", "EU-*,us-east-1")
    for namespace in ("a", "b", "b"):
        sbx("policy", "allow", "command", "kubectl delete", "--kube-namespace", namespace)
    path = sbx.home / "policies" / "local-policy.toml"
    conditions = {"aws_account": ["111122223333"], "aws_region": ["eu-*", "us-east-1"]}
    in_a, in_b = (("allow", "kubectl delete", {"kube_namespace": [name]}) for name in "ab")
    assert command_rules(sbx) == [("deny", "writes aws", conditions), in_a, in_b]
    assert "kubectl delete where kube_namespace=a" in sbx("policy", "ls", "--wide").stdout
    assert parse_policy(policy_text(policy := load_policy(str(path))), str(path)) == policy
    assert sbx("policy", "rm", "writes", "aws", "-f", check=False).returncode == 1
    sbx("policy", "rm", "writes", "aws", "--aws-account", "111122223333", "--aws-region", "eu-*,us-east-1", "-f")
    sbx("policy", "rm", "command", "--resource", "kubectl delete", "--kube-namespace", "a", "-f")
    assert command_rules(sbx) == [in_b]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("writes", "aws", "--aws-account", "prod"), "not the ID of an AWS account"),
        (("writes", "aws", "--aws-account", "11112222333"), "not the ID of an AWS account"),
        (("writes", "aws", "--kube-context", "prod"), "cannot narrow"),
        (("command", "kubectl delete", "--kube-namespace", ""), "is empty"),
    ],
)
def test_a_condition_that_nothing_could_meet_is_an_error(sbx, words, cause):
    assert cause in sbx("policy", "deny", *words, check=False).stderr
    assert not (sbx.home / "policies" / "local-policy.toml").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("deny", "command", "aws ec2 stop-instances --instance-ids i-1"), ""),
        (("deny", "command", "aws s3 cp"), "in a shell only"),
        (("ask", "command", "kubectl apply"), "`sbx policy ask writes kubernetes` holds on both"),
        (("deny", "command", "kubectl delete pod --force"), "in a shell only"),
        (("deny", "command", "kubectl drain node1"), "stops every eviction"),
        (("deny", "command", "kubectl"), "no cluster is guarded yet"),
        (("deny", "command", "npm publish"), "in a shell only"),
        (("deny", "writes", "kubernetes"), "no cluster is guarded yet"),
        (("allow", "command", "terraform destroy"), "while it runs"),
        (("allow", "command", "aws s3 rb", "--kube-namespace", "a"), "show no kube_namespace"),
    ],
)
def test_adding_a_rule_says_how_far_it_holds_on_the_wire(sbx, words, said):
    notes = sbx("policy", *words).stderr
    assert said in notes and bool(said) == bool(notes)


ORG_RULES = """
[kube_contexts]
prod = ["k8s.test:6443"]

[[rules]]
id = "read_only_prod"
action = "block"
writes = "kubernetes"
kube_context = "prod"
"""


def test_no_local_rule_name_or_setting_lifts_an_organisation_s_read_only_rule(sbx, tmp_path):
    admin = Admin(tmp_path / "admin")
    admin.publish(policy_toml(allow=["k8s.test"], text=ORG_RULES))
    sbx("org", "join", admin.bundle, "--key", admin.key)
    (tmp_path / "config").write_text(
        "{clusters: [{name: c, cluster: {server: 'https://k8s.test:6443'}}], users: [{name: u, user: {token: abc}}],"
        " contexts: [{name: mine, context: {cluster: c, user: u}}], current-context: mine}"
    )
    sbx("secret", "set", "kubernetes", "--kubeconfig", tmp_path / "config")
    sbx("policy", "allow", "command", "kubectl")
    sbx("settings", "set", "wire.decrypt", "never")
    url = "https://k8s.test:6443/api/v1/namespaces/a/configmaps"
    assert sbx.json("policy", "check", "http", url, "--method", "POST", check=False)["rule_id"] == "read_only_prod"
    sbx("policy", "check", "http", url)
    assert (
        "read_only_prod" in sbx("policy", "check", "command", "kubectl --context prod apply -f a", check=False).stdout
    )


def test_a_bundle_that_the_first_release_cannot_read_tells_it_to_upgrade(sbx, tmp_path):
    admin = Admin(tmp_path / "admin")
    for text, is_newer in (("", False), (ORG_RULES, True)):
        published = admin.publish(policy_toml(allow=["k8s.test"], text=text))
        assert (NOTICE_FILE in admin.bundle.read_text()) == is_newer
        assert org_bundle.decode(admin.bundle.read_bytes()) == published


def test_publishing_a_rule_on_a_context_that_has_no_server_warns(sbx, tmp_path):
    admin = Admin(tmp_path / "admin")
    (tmp_path / "base.toml").write_text(policy_toml(text=ORG_RULES.replace("prod = ", "staging = ")))
    done = sbx(
        "org", "publish", tmp_path / "base.toml", "--name", "acme", "--key", admin.key_file, "--out", admin.bundle
    )
    assert "goes by a context's name, which each user chooses" in done.stderr
