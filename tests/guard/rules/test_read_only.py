"""Read-only rules, and conditions on an account or a namespace, in a shell."""

import pytest

from support.aws_origin import DEV, PROD, keys_of

READ_ONLY = "".join(
    f'[[rules]]\nid = "{name}"\naction = "block"\nwrites = "{name}"\n' for name in ("aws", "kubernetes")
)
READS = """
aws --version
aws help
aws s3 ls s3://b
aws s3 cp s3://b/a .
aws s3 cp s3://b/a - | head
aws s3 cp --recursive "s3://b/$DAY" "./out/$DAY"
aws s3 sync s3://b out --exclude '*.tmp'
aws s3 cp a s3://b --dryrun
aws sts get-caller-identity
aws ec2 describe-instances --filters "Name=tag:a,Values=$A"
aws ec2 run-instances --dry-run
aws ec2 wait instance-running
aws dynamodb batch-get-item --request-items file://a.json
aws logs tail /app --follow
aws ssm get-parameter --name a
aws configure list-profiles
aws configure get region
aws eks update-kubeconfig --name prod
kubectl
kubectl version --client
kubectl get pods,svc -A -o wide
kubectl get pod "$POD"
kubectl get --sort-by .metadata.name pods
kubectl get --raw /apis/apps/v1/deployments
kubectl describe deploy/web
kubectl logs -f web
kubectl auth can-i delete secrets
kubectl rollout status deploy/web
kubectl diff -f app.yaml
kubectl apply -f app.yaml --dry-run=server
kubectl create secret generic a --from-literal=a=b --dry-run=client -o yaml
kubectl config use-context dev
kubectl exec --help
helm template app ./chart
terraform init
terraform plan
terraform plan -lock=false
terraform state list
brew install kubectl helm
which aws kubectl
"""
WRITES = """
aws s3 cp a s3://b
aws s3 cp s3://b/a s3://c/
aws s3 cp s3://b/a "$WHERE"
aws s3 mv s3://b/a .
aws s3 sync . s3://b
aws ec2 run-instances
aws ec2 "$WHAT"
aws lambda invoke --function-name a out
aws secretsmanager get-secret-value --secret-id a
aws ssm get-parameter --name a --with-decryption
aws ssm start-session --target i-1
aws sts assume-role --role-arn a
aws ecr get-login-password
aws eks get-token --cluster-name prod
aws configure export-credentials
aws configure get aws_secret_access_key
aws newservice frobnicate
terraform apply
kubectl apply -f app.yaml
kubectl apply -f app.yaml --dry-run=none
kubectl scale deploy web --replicas 0
kubectl rollout restart deploy/web
kubectl auth reconcile -f a.yaml
kubectl get secrets
kubectl get pod/a Secret/b
kubectl get --template '{{.data}}' secret a
kubectl get "$KIND" a
kubectl get -f secret.yaml
kubectl get --raw /api/v1/namespaces/a/secrets
kubectl patch secret a -p '{}' --dry-run=server -o yaml
kubectl create token robot
kubectl exec web -- ls
kubectl cp web:/a a
kubectl port-forward web 80
kubectl config view --raw
kubectl some-plugin go
helm upgrade app ./chart
helm get values app
"""


@pytest.mark.parametrize(("lines", "rules"), [(READS, {""}), (WRITES, {"aws", "kubernetes"})], ids=["reads", "writes"])
def test_what_is_not_known_to_be_a_read_is_a_write(judged, lines, rules):
    assert [line for line in lines.split("\n")[1:-1] if judged(line, READ_ONLY).decision.rule_id not in rules] == []


@pytest.mark.parametrize(
    ("configuration", "command", "rule"),
    [
        ('resource "aws_vpc" "a" {}', "apply", "aws"),
        ('resource "helm_release" "a" {}', "apply", "kubernetes"),
        ('resource "random_id" "a" {}', "apply", ""),
        ('terraform {\n backend "s3" {\n use_lockfile = true\n }\n}', "plan", "aws"),
        ('terraform {\n backend "s3" {\n use_lockfile = true\n }\n}', "plan -lock=false", ""),
        ('terraform {\n backend "s3" {}\n}', "plan", ""),
        ('terraform {\n backend "s3" {}\n}', "import a.b c", "aws"),
        ('resource "aws_vpc" "a" {', "apply", "aws"),
    ],
)
def test_terraform_writes_where_its_providers_and_its_backend_are(judged, project, configuration, command, rule):
    (project / "main.tf").write_text(configuration)
    assert judged(f"terraform {command}", READ_ONLY).decision.rule_id == rule


CONFIG = f"""
[profile dev]
region = eu-west-1
sso_account_id = {DEV}
[profile prod]
role_arn = arn:aws:iam::{PROD}:role/admin
[profile keys]
aws_access_key_id = {keys_of(DEV)[0]}
[profile program]
credential_process = get-keys
"""
IN_DEV = f'[[rules]]\nid = "dev"\naction = "allow"\ncommand = ["aws|terraform"]\naws_account = "{DEV}"\n'


@pytest.mark.parametrize(
    ("text", "provider", "passes"),
    [
        ("aws --profile dev s3 rb s3://a", "", True),
        ("AWS_PROFILE=keys aws s3 rb s3://a", "", True),
        ("aws --profile prod s3 rb s3://a", "", False),
        ("aws --profile program s3 rb s3://a", "", False),
        ("aws s3 rb s3://a", "", False),
        (f"AWS_PROFILE=dev AWS_ACCESS_KEY_ID={keys_of(PROD)[0]} aws s3 rb s3://a", "", False),
        (f"aws --profile dev sns delete-topic --topic-arn arn:aws:sns:eu-west-1:{PROD}:a", "", False),
        (f"aws configure set sso_account_id {PROD} --profile dev; aws --profile dev s3 rb s3://a", "", False),
        ("AWS_PROFILE=dev terraform destroy", 'region = "eu-west-1" # }', True),
        ("AWS_PROFILE=dev terraform destroy", 'profile = "prod"', False),
        ("AWS_PROFILE=dev terraform destroy", "profile = var.profile", False),
        ("AWS_PROFILE=dev terraform destroy", f'assume_role {{\n role_arn = "arn:aws:iam::{PROD}:role/a"\n }}', False),
        ("terraform destroy", f'profile = var.profile\n allowed_account_ids = ["{DEV}"]', True),
    ],
)
def test_a_command_s_account_comes_from_its_keys_its_profile_and_its_provider(judged, project, text, provider, passes):
    (project.parent / "home" / ".aws").mkdir()
    (project.parent / "home" / ".aws" / "config").write_text(CONFIG)
    (project / "main.tf").write_text(f'provider "aws" {{\n {provider}\n}}\n')
    assert judged(text, IN_DEV).decision.allowed == passes


def test_inherited_keys_show_their_account_and_a_refusal_says_what_was_not_known(judged):
    assert judged("aws s3 rb s3://a", IN_DEV, AWS_ACCESS_KEY_ID=keys_of(DEV)[0]).decision.allowed
    refused = judged("aws s3 rb s3://$AWS_ACCESS_KEY_ID", IN_DEV, AWS_ACCESS_KEY_ID=keys_of(PROD)[0])
    assert not refused.decision.allowed and keys_of(PROD)[0] not in str(refused.deciding.argv)
    assert "the exception dev needs its aws_account" in judged("aws s3 rb s3://a", IN_DEV).deciding.note


SCRATCH = '[[rules]]\nid = "scratch"\naction = "allow"\ncommand = ["kubectl", "delete"]\nkube_namespace = "scratch"\n'
TWO_KINDS = "".join(
    f'[[rules]]\nid = "{one}"\naction = "allow"\ncommand = ["kubectl", "delete", "{one}"]\n' for one in ("pod", "cm")
)


@pytest.mark.parametrize(
    ("rules", "words", "passes"),
    [
        (SCRATCH, "ns scratch", True),
        (SCRATCH, "-n scratch all --all", True),
        (SCRATCH, "-n scratch ns scratch payments", False),
        (SCRATCH, "-n scratch pod/a node/b", False),
        (SCRATCH, "-n scratch pods --all -A", False),
        (SCRATCH, "-n scratch ns --all", False),
        (SCRATCH, '-n scratch "$KIND" a', False),
        (TWO_KINDS, "pod,configmap a", True),
        (TWO_KINDS, "pod/a secret/b", False),
        (TWO_KINDS, "pods.example.com a", False),
        (TWO_KINDS, "all --all", False),
        (TWO_KINDS, "pod -f other.yaml", False),
    ],
)
def test_an_exception_must_cover_each_object_of_a_command(judged, rules, words, passes):
    assert judged(f"kubectl delete {words}", rules).decision.allowed == passes
