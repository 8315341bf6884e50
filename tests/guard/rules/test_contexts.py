"""Rules that depend on the AWS profile, the kube context and namespace, or the Terraform workspace."""

import pytest

RULES = """
[[rules]]
id = "local"
action = "allow"
command = ["kubectl", "delete"]
kube_context = "kind-*"

[[rules]]
id = "system"
action = "block"
command = ["kubectl", "apply"]
kube_namespace = ["kube-system"]

[[rules]]
id = "production"
action = "block"
command = ["aws", "s3", "cp"]
aws_profile = ["prod*"]

[[rules]]
id = "live"
action = "ask"
command = ["terraform", "apply"]
terraform_workspace = "live"
"""
KUBECONFIG = """
current-context: {}
contexts:
- name: kind-dev
  context: {{cluster: kind, namespace: web}}
- name: prod
  context: {{cluster: prod, namespace: kube-system}}
"""


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("kubectl delete pod a", "local"),
        ("kubectl --context prod delete pod a", "kubectl_delete"),
        ("kubectl --context prod --context kind-b delete pod a", "local"),
        ('kubectl --context "$WHERE" delete pod a', "kubectl_delete"),
        ("KUBECONFIG=prod.yaml kubectl delete pod a", "kubectl_delete"),
        ("kubectl --kubeconfig missing.yaml delete pod a", "kubectl_delete"),
        ("kubectl --kubeconfig broken.yaml delete pod a", "kubectl_delete"),
        ("kubectl --server https://prod.example.com delete pod a", "kubectl_delete"),
        ("kubectl config use-context prod; kubectl delete pod a", "kubectl_delete"),
        ("cp prod.yaml ~/.kube/config; kubectl delete pod a", "kubectl_delete"),
        ("source unseen.env; kubectl delete pod a", "kubectl_delete"),
        ("ssh host kubectl delete pod a", "kubectl_delete"),
        ("sudo kubectl delete pod a", "kubectl_delete"),
        ("kubectl apply -n web -f a.yaml", ""),
        ("kubectl apply -nkube-system -f a.yaml", "system"),
        ("kubectl apply -f a.yaml", "system"),
        ("kubectl apply view-last-applied deploy/a", ""),
        ("kubectl --context prod apply view-last-applied deploy/a", "system"),
        ("aws s3 cp a s3://b", ""),
        ("aws s3 cp a s3://b --prof production", "production"),
        ("export AWS_PROFILE=prod; aws s3 cp a s3://b", "production"),
        ("AWS_PROFILE=prod aws --profile dev s3 cp a s3://b", ""),
        ("(export AWS_PROFILE=prod); aws s3 cp a s3://b", ""),
        ("aws-vault exec prod -- aws s3 cp a s3://b", "production"),
        ("AWS_PROFILE=$(pick) aws s3 cp a s3://b", "production"),
        ("AWS_ACCESS_KEY_ID=a aws s3 cp a s3://b", "production"),
        ("for p in dev prod; do aws --profile $p s3 cp a s3://b; done", "production"),
        ("terraform apply", ""),
        ("terraform -chdir=live apply", "live"),
        ("cd live && terraform apply", "live"),
        ("cd live && TF_WORKSPACE=dev terraform apply", ""),
        ("TF_WORKSPACE=live terraform apply", "live"),
        ("terraform workspace select live && terraform apply", "live"),
        ('cd "$STACK" && terraform apply', "live"),
    ],
)
def test_a_rule_holds_in_its_context_and_an_unknown_one_takes_the_stricter_verdict(judged, project, text, rule):
    (project.parent / "home" / ".kube").mkdir()
    (project.parent / "home" / ".kube" / "config").write_text(KUBECONFIG.format("kind-dev"))
    (project / "prod.yaml").write_text(KUBECONFIG.format("prod"))
    (project / "broken.yaml").write_text("current-context: [kind-dev")
    (project / "live" / ".terraform").mkdir(parents=True)
    (project / "live" / ".terraform" / "environment").write_text("live")
    assert judged(text, RULES).decision.rule_id == rule


def test_the_guards_own_environment_counts(judged):
    assert judged("aws s3 cp a s3://b", RULES, AWS_PROFILE="prod-eu").decision.rule_id == "production"
    assert judged("env -u AWS_PROFILE aws s3 cp a s3://b", RULES, AWS_PROFILE="prod-eu").decision.allowed


def test_a_context_is_unknown_where_a_hidden_option_or_inline_code_may_change_it(judged):
    rules = '[[rules]]\nid = "local"\naction = "allow"\ncommand = ["kubectl", "delete"]\nkube_context = "kind"\n'
    setup = "echo 'current-context: kind' > k; export KUBECONFIG=k; "
    inline = """python3 -c 'import os; {}os.system("kubectl delete ns a")'"""
    known = ['kubectl delete pod "$POD"', inline.format("")]
    unknown = ["kubectl $FLAGS delete ns a", "kubectl delete ns a $FLAGS", inline.format("os.environ.clear(); ")]
    assert [text for text in known + unknown if judged(setup + text, rules).decision.allowed] == known
