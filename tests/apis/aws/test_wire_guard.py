"""Command rules stop the AWS calls that their commands stand for, whichever program makes them."""

import json
import sys

import pytest
from botocore.exceptions import ClientError

from sbx.store.policies.packs import load_pack
from support.aws_calls import invoke
from support.boxes import ask
from support.runs import MOUNT_ALL, need_sandboxes
from support.waiting import eventually

FORM = {"Content_Type": "application/x-www-form-urlencoded"}
EC2 = "ec2.us-east-1.amazonaws.com"
TERMINATE = "Action=TerminateInstances&InstanceId.1=i-1"


def refusal(client, operation, **parameters):
    with pytest.raises(ClientError) as failure:
        invoke(client, operation, **parameters)
    assert failure.value.response["ResponseMetadata"]["RetryAttempts"] == 0
    return failure.value.response["Error"]


def test_the_aws_cli_creates_and_describes_but_cannot_terminate(aws, moto):
    started = aws.cli("ec2", "run-instances", "--image-id", "ami-1")
    assert started.returncode == 0, started.stderr
    instance = json.loads(started.stdout)["Instances"][0]["InstanceId"]
    refused = aws.cli("ec2", "terminate-instances", "--instance-ids", instance)
    assert refused.returncode != 0
    assert "(UnauthorizedOperation)" in refused.stderr
    assert "aws_ec2_terminate" in refused.stderr
    described = json.loads(aws.cli("ec2", "describe-instances", "--instance-ids", instance).stdout)
    assert described["Reservations"][0]["Instances"][0]["State"]["Name"] == "running"
    assert [call.verified for call in moto.calls] == [True, True]
    row = aws.box.logged("blocked", type="command", proxy_type="forward", rule="aws_ec2_terminate")
    assert (row["host"], row["reason"], row["count"]) == ("api:aws:ec2:TerminateInstances", "critical", 1)


def test_three_lines_of_boto3_fare_no_better(aws, moto):
    script = (
        f"import boto3; ec2 = boto3.resource('ec2', 'us-east-1', endpoint_url='{moto.url}')\n"
        "(instance,) = ec2.create_instances(ImageId='ami-1', MinCount=1, MaxCount=1); print(instance.id)\n"
        "instance.terminate()"
    )
    caught = f"try: exec({script!r})\nexcept Exception as error: print(error)"
    instance, error = aws.box.run(sys.executable, "-c", caught).stdout.splitlines()
    assert "aws_ec2_terminate" in error
    assert aws.state_of(instance) == "running"


def test_every_shipped_rule_refuses_its_operations_in_their_own_format(aws, moto):
    rules = load_pack("aws").commands
    operations = dict.fromkeys(operation for rule in rules for operation in rule.api)
    clients = {service: aws.client(service) for service in {operation.split(":")[1] for operation in operations}}
    for operation in operations:
        _, service, name = operation.split(":")
        error = refusal(clients[service], name)
        assert error["Code"] in ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation"), operation
        # DocumentDB and Neptune are RDS under other names.
        same = operation.replace("docdb", "rds").replace("neptune", "rds")
        assert any(f"rule {rule.id} " in error["Message"] for rule in rules if same in rule.api), error
    assert moto.calls == []
    events = aws.box.events(len(operations))
    assert {(event["type"], event["proxy_type"]) for event in events} == {("command", "forward")}
    assert len(events) == len(operations)


def test_a_dry_run_passes(aws, moto):
    instance = aws.instance()
    error = refusal(aws.client("ec2"), "TerminateInstances", InstanceIds=[instance], DryRun=True)
    assert (error["Code"], len(moto.calls), aws.state_of(instance)) == ("DryRunOperation", 1, "running")
    aws.box.logged("allowed", type="command", rule="aws_ec2_terminate", reason="dry-run")


def test_a_presigned_url_is_refused_and_its_signature_not_logged(aws, moto):
    instance = aws.instance()
    url = aws.client("ec2").generate_presigned_url("terminate_instances", {"InstanceIds": [instance]}, HttpMethod="GET")
    aws.box.values.append(url.rpartition("=")[2])
    status, body = aws.box.fetch(url)
    assert (status, "aws_ec2_terminate" in body, moto.calls) == (403, True, [])


def test_a_call_whose_operation_cannot_be_determined_is_refused(aws, moto):
    scope = {"Authorization": "AWS4-HMAC-SHA256 Credential=AKIAOTHER/20300101/us-east-1/ec2/aws4_request", **FORM}
    padded = f"Action=DescribeInstances&Padding={'x' * (1 << 20)}&{TERMINATE}"
    for body in ("Version=2016-11-15", padded, iter([padded.encode()])):
        status, answer = ask(aws.box.https(moto.port), "POST", "/", body, **scope)
        assert (status, "<Code>UnauthorizedOperation</Code>" in answer) == (403, True)
    assert moto.calls == []
    aws.box.logged("blocked", type="command", host="api:aws:ec2:?", rule="api-unreadable")


def test_the_catch_all_stops_other_deletions_in_each_protocol(aws, moto):
    calls = {"ec2": "DeleteRoute", "ses": "DeleteIdentity", "athena": "DeleteWorkGroup", "appsync": "DeleteGraphqlApi"}
    for service, operation in {**calls, "cloudwatch": "DeleteAlarms", "s3": "DeleteBucketPolicy"}.items():
        assert "rule aws_other_delete " in refusal(aws.client(service), operation)["Message"]
    assert moto.calls == []
    aws.box.logged("blocked", type="command", host="api:aws:ses:DeleteIdentity", rule="aws_other_delete")
    aws.client("ec2").delete_tags(Resources=[aws.instance()], Tags=[{"Key": "name"}])
    aws.box.sbx("policy", "allow", "command", "aws ses delete-identity", "--sandbox", aws.box.name)
    aws.client("ses").delete_identity(Identity="me@example.test")
    assert [call.verified for call in moto.calls] == [True, True]


def signed_for(service):
    return {"Authorization": f"AWS4-HMAC-SHA256 Credential=AKIAOTHER/20300101/us-east-1/{service}/aws4_request"}


def test_the_catch_all_lets_go_what_it_cannot_read(aws, tls_origin):
    connection = aws.box.https(tls_origin.port)
    assert ask(connection, "POST", "/", bytes(2 << 20), **signed_for("ses"), **FORM)[0] == 200
    assert ask(connection, "POST", "/a/route/of/next/year", "{}", **signed_for("bedrock"))[0] == 200
    assert ask(connection, "POST", "/stream", iter([bytes(2 << 20)]), **signed_for("transcribe"))[0] == 200
    twice = "Action=DeleteIdentity&Action=not+a+name"
    assert "aws_other_delete" in ask(connection, "POST", "/", twice, **signed_for("ses"), **FORM)[1]
    assert "api-unreadable" in ask(connection, "POST", "/", iter([bytes(2 << 20)]), **signed_for("ses"), **FORM)[1]


def test_the_catch_all_reads_the_header_of_a_service_newer_than_the_catalog(aws, moto):
    aws.box.allow(host := "newest.us-east-1.amazonaws.com")
    aws.box.sbx.resolver.records[host] = ["127.0.0.1"]
    for operation, answer in (("DeleteThing", "aws_other_delete"), ("GetThing", "wrong signature")):
        headers = {"X_Amz_Target": f"Newest.{operation}", **signed_for("newest")}
        assert answer in ask(aws.box.https(moto.port, host), "POST", "/", "{}", **headers)[1]


def test_a_users_own_rules_reach_the_wire(aws, moto):
    instance, ec2, sandbox = aws.instance(), aws.client("ec2"), ("--sandbox", aws.box.name)
    aws.box.sbx("policy", "deny", "command", "aws ec2 reboot-*", *sandbox)
    aws.box.rules('[[rules]]\nid = "mine"\naction = "block"\ncommand = ["tool"]\napi = ["aws:appsync:Delete*"]')
    assert "blocked by sbx rule" in refusal(ec2, "RebootInstances", InstanceIds=[instance])["Message"]
    assert "rule mine" in refusal(aws.client("appsync"), "DeleteGraphqlApi")["Message"]
    assert moto.calls == []
    aws.box.sbx("policy", "allow", "command", "aws ec2 terminate-instances", *sandbox)
    ec2.terminate_instances(InstanceIds=[instance])
    assert aws.state_of(instance) == "terminated"


def approval(box):
    """The one request of this sandbox that waits for an answer."""
    (waiting,) = eventually(lambda: box.sbx("policy", "approval", "ls", box.name, "-q").stdout.split())
    return waiting


@pytest.fixture
def asking(aws):
    aws.box.rules('[[rules]]\nid = "stop"\naction = "ask"\ncommand = ["aws", "ec2", "stop-instances"]')
    return aws


def test_a_call_under_an_ask_rule_is_queued_and_can_be_approved_once(asking, moto):
    instance, ec2 = asking.instance(), asking.client("ec2")
    for _ in range(2):
        assert "needs approval" in refusal(ec2, "StopInstances", InstanceIds=[instance])["Message"]
    assert moto.calls == []
    asking.box.sbx("policy", "approval", "respond", approval(asking.box), "--once")
    ec2.stop_instances(InstanceIds=[instance])
    assert asking.state_of(instance) == "stopped"
    assert "needs approval" in refusal(ec2, "StopInstances", InstanceIds=[instance])["Message"]
    asking.box.logged("allowed", type="command", rule="stop", reason="approved")


def test_an_approved_command_s_own_calls_pass_for_as_long_as_the_approval(asking, moto):
    instance, ec2, box = asking.instance(), asking.client("ec2"), asking.box
    command = f"aws ec2 stop-instances --instance-ids {instance} --region us-east-1 --endpoint-url {moto.url}"
    assert box.run("safebox", "run", command).returncode != 0
    box.sbx("policy", "approval", "respond", approval(box), "--for", "1h")
    done = box.run("safebox", "run", command)
    assert (done.returncode, asking.state_of(instance)) == (0, "stopped"), done.stderr
    assert "aws_ec2_terminate" in refusal(ec2, "TerminateInstances", InstanceIds=[instance])["Message"]
    granted = box.sbx.json("policy", "approval", "ls", box.name, "--granted")["approvals"]
    box.sbx("policy", "approval", "rm", min(grant["id"] for grant in granted))
    assert "needs approval" in refusal(ec2, "StopInstances", InstanceIds=[instance])["Message"]


def test_one_setting_decrypts_aws_endpoints_with_no_secret_stored(new_box, moto, authority, setting):
    box = new_box(EC2)
    box.sbx.resolver.records[EC2] = ["127.0.0.1"]
    assert "wrong signature" in ask(box.https(moto.port, EC2, authority.client_context()), "POST", "/", TERMINATE)[1]
    box.logged("allowed", proxy_type="forward-bypass")
    setting("wire.decrypt", "always")
    assert "aws_ec2_terminate" in ask(box.https(moto.port, EC2), "POST", "/", TERMINATE)[1]
    assert len(moto.calls) == 1


def test_in_sbx_run_aws_endpoints_are_decrypted_unless_the_setting_says_never(new_box, moto, setting, tmp_path):
    need_sandboxes()
    box = new_box(EC2)
    box.rules(MOUNT_ALL)
    box.sbx.resolver.records[EC2] = ["127.0.0.1"]

    def run(script):
        return box.sbx("run", "--name", box.name, "--", "sh", "-c", script, cwd=tmp_path, check=False)

    call = f"curl -sS -m 60 https://{EC2}:{moto.port} -d '{TERMINATE}'"
    done = run(f"{call}; {call} --noproxy '*'")
    assert (done.stdout.count("aws_ec2_terminate"), moto.calls) == (2, []), done.stderr
    for proxy in ("forward", "transparent"):
        box.logged("blocked", rule="aws_ec2_terminate", proxy_type=proxy)
    setting("wire.decrypt", "never")
    assert "wrong signature" in run(f"{call} --insecure").stdout


def test_a_registered_endpoint_is_decrypted_and_needs_a_signature_to_name_the_service(box, tls_origin, setting):
    setting("wire.aws_endpoints", f"origin.test:{tls_origin.port}")
    connection = box.https(tls_origin.port)
    scope = "AWS4-HMAC-SHA256 Credential=AKIAOTHER/20300101/us-east-1/ec2/aws4_request"
    assert "aws_ec2_terminate" in ask(connection, "POST", "/", TERMINATE, Authorization=scope)[1]
    assert "api-unreadable" in ask(connection, "POST", "/", TERMINATE)[1]
    assert ask(connection, "GET", "/health") == (200, "hello")
    assert len(tls_origin.requests) == 1


def test_a_call_in_cleartext_is_read_on_any_host(box, origin):
    signature = ("--aws-sigv4", "aws:amz:us-east-1:ec2", "-u", "AKIAOTHER:other")
    assert "aws_ec2_terminate" in box.fetch(origin.url(), *signature, "-d", TERMINATE)[1]
    assert box.fetch(origin.url(), *signature, "-d", "Action=DescribeInstances") == (200, "hello")
    assert [request.body for request in origin.requests] == [b"Action=DescribeInstances"]
