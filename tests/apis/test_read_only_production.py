"""The scenario of docs/production.md, with the commands that stand there: production is read-only, the dev account and
the scratch namespace may be destroyed, and every refused call leaves its object in place."""

import json
import re
import shlex
import sys
from pathlib import Path

from support.aws_origin import DEV, PROD, keys_of
from support.runs import MOUNT_ALL, Box, need_sandboxes
from support.terraform import provider_folder, write_stack

PAGE = Path(__file__).parents[2] / "docs" / "production.md"
SDKS = """
import sys
import boto3, botocore.exceptions
from kubernetes import client, config

def attempt(call, **arguments):
    try:
        call(**arguments)
        print("done")
    except (botocore.exceptions.ClientError, client.ApiException) as error:
        print("refused" if "sbx rule" in str(error) else error)

for profile in ("prod", "dev"):
    session = boto3.Session(profile_name=profile)
    attempt(session.client("s3").list_objects_v2, Bucket=f"orders-{profile}")
    attempt(session.client("secretsmanager").get_secret_value, SecretId="scenario")
    attempt(session.client("s3").delete_object, Bucket=f"orders-{profile}", Key="a.csv")
    attempt(session.client("s3").delete_bucket, Bucket=f"orders-{profile}")
for context, namespace in (("prod", "scratch"), ("kind-dev", "payments"), ("kind-dev", "scratch")):
    config.load_kube_config(context=context)
    attempt(client.CoreV1Api().delete_namespaced_config_map, name="settings", namespace=namespace)
"""


def documented_set_up():
    block = re.search(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("sbx ")]


def test_the_documented_scenario(sbx, authority, moto, session, cluster, tmp_path):
    need_sandboxes()
    home, box = Path(sbx.env["HOME"]), Box(sbx, "agent", tmp_path / "work")
    variables = write_stack(box.workspace, moto.url, "scenario") | {"AWS_ENDPOINT_URL": moto.url}
    (box.workspace / "sdks.py").write_text(SDKS)
    (home / ".aws").mkdir()
    for profile, account in (("dev", DEV), ("prod", PROD)):
        with (home / ".aws" / "config").open("a") as file:
            keys = "aws_access_key_id = {}\naws_secret_access_key = {}".format(*keys_of(account))
            file.write(f"[profile {profile}]\nregion = us-east-1\n{keys}\n")
        moto.direct(session, "s3", account).create_bucket(Bucket=f"orders-{profile}")
        moto.direct(session, "s3", account).put_object(Bucket=f"orders-{profile}", Key="a.csv", Body=b"1,2")
        moto.direct(session, "secretsmanager", account).create_secret(Name="scenario", SecretString="hunter2")
    users = {"kind-dev": cluster.certificate_login("kind-admin"), "prod": {"token": cluster.token}}
    cluster.kubeconfig(home / ".kube" / "config", users)
    spaces = [cluster.create("namespaces", "", name) for name in ("scratch", "payments")]
    maps = [cluster.create("configmaps", name, "settings") for name in ("scratch", "payments")]
    sbx.write_policy(allow=["origin.test", f"localhost:{moto.port}"], text=MOUNT_ALL)
    sbx.start("--upstream-ca", authority.file)

    for words in documented_set_up():
        # The emulator is not one of AWS's own hosts, and AWS's are not to be allowed here.
        is_aws = words[:3] == ["secret", "set", "aws"]
        sbx(*(word for word in words if not (is_aws and word == "--allow")), *(["--host", "origin.test"] * is_aws))

    options = [f"--env={name}={value}" for name, value in variables.items()]
    options += ["--workspace", box.workspace, "--workspace", f"{provider_folder()}:ro"]

    def run(script):
        return box(script, *options, check=False, timeout=170)

    reads = "aws --version && aws --profile prod s3 cp --quiet s3://orders-prod/a.csv . && cat a.csv"
    reads += " && AWS_PROFILE=prod terraform plan -lock=false && kubectl --context prod auth can-i delete pods"
    done = run(reads)
    assert done.returncode == 0 and "1,2" in done.stdout and "2 to add" in done.stdout, done.stderr

    refused = [
        "aws --profile prod s3 cp a.csv s3://orders-prod/b.csv",
        "AWS_PROFILE=prod terraform destroy -auto-approve",
        "kubectl --context prod delete ns scratch",
        "kubectl --context kind-dev delete ns payments",
    ]
    assert run("\n".join(refused)).stderr.count("BLOCK: ") == len(refused)

    outcomes = run(f"{sys.executable} sdks.py").stdout.split("\n")[:-1]
    assert outcomes == ["done", *["refused"] * 3, *["done"] * 4, "refused", "refused", "done"]

    destroy = "export AWS_PROFILE=dev; terraform apply -auto-approve && terraform destroy -auto-approve"
    done = run(f"{destroy} && kubectl --context kind-dev delete ns scratch --wait=false")
    assert done.returncode == 0 and "Resources: 2 destroyed" in done.stdout, done.stderr

    in_prod = moto.direct(session, "s3", PROD).list_objects_v2(Bucket="orders-prod")["Contents"]
    assert [one["Key"] for one in in_prod] == ["a.csv"]
    assert moto.direct(session, "s3", DEV).list_buckets()["Buckets"] == []
    assert moto.direct(session, "iam", DEV).list_users()["Users"] == []
    assert list(map(cluster.has, [*spaces, *maps])) == [False, True, False, True]
    target = box.logged("blocked", host="api:aws:secretsmanager:GetSecretValue")["target"]
    assert target == {"account": PROD, "profile": "prod", "region": "us-east-1", "resource": "scenario"}
    assert keys_of(PROD)[1] not in run("env; cat ~/.aws/*").stdout + json.dumps(sbx.events())
