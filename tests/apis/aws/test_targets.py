"""A call to AWS shows its target, and rules on operands, conditions and writes hold for it as for its command."""

import pytest
from botocore import xform_name

from sbx.apis.aws.key_ids import encoded_account
from sbx.apis.decide import ApiPolicy
from sbx.apis.rules import ApiGuard
from sbx.guard.rules.judge import judge
from sbx.guard.rules.matching import rule_line
from sbx.policy.model import CommandRule, Policy
from sbx.store.policies.command_rules import read_only_rule
from sbx.store.policies.packs import all_packs
from sbx.store.settings import Settings
from support.aws_calls import offline_client, request_for, request_to
from support.aws_origin import DEV, PROD, keys_of

READ_ONLY = read_only_rule("read_only", "block", "aws")
IN_PROD = READ_ONLY._replace(when=(("aws_account", (PROD,)),))


def decide(request, *rules, account=DEV):
    guard = ApiGuard([*all_packs(), Policy("mine", commands=rules)], rule_line)
    length = (("content-length", str(len(request.body))),) if request.body else ()
    request = request._replace(
        headers=request.headers + length, identity=(("aws_account", account),) if account else ()
    )
    return ApiPolicy(guard, Settings()).decide(request)


def rule_of(decided):
    return decided[0].decision.rule_id if decided and not decided[0].decision.allowed else ""


def in_shell(text, *rules):
    decision = judge(text, [Policy("mine", commands=rules)], environment={"HOME": "/nonexistent"}).decision
    return "" if decision.allowed else decision.rule_id


@pytest.mark.parametrize(
    ("service", "operation", "given", "target"),
    [
        ("ec2", "TerminateInstances", {"InstanceIds": ["i-1", "i-2"]}, "resource=i-1,i-2"),
        ("dynamodb", "DeleteTable", {"TableName": "orders"}, "resource=orders"),
        ("s3", "DeleteObject", {"Bucket": "logs", "Key": "a/b c"}, "resource=logs/a/b%20c"),
        ("lambda", "DeleteFunction", {"FunctionName": "resize"}, "resource=resize"),
        ("iam", "DeleteRole", {"RoleName": "admin"}, "resource=admin"),
        ("secretsmanager", "PutSecretValue", {"SecretId": "db", "SecretString": "hunter2"}, "resource=db"),
    ],
)
def test_a_call_shows_its_account_region_and_resource(session, service, operation, given, target):
    decided = decide(request_for(offline_client(session, service), operation, **given), READ_ONLY)
    assert decided[0].text == f"api:aws:{service}:{operation} account={DEV} region=us-east-1 {target}"


def test_a_key_that_is_not_stored_shows_its_account_in_its_id():
    # The second is the example in AWS's own manual, which has the older form.
    assert [encoded_account(one) for one in ("ASIAY34FZKBOKMUTVV7A", "AKIAIOSFODNN7EXAMPLE")] == ["609629065308", ""]

    def sending(key_id):
        login = f"AWS4-HMAC-SHA256 Credential={key_id}/20260101/eu-west-1/sns/aws4_request, Signature=0"
        request = request_to("https://sns.eu-west-1.amazonaws.com", "POST", "Action=Publish", Authorization=login)
        return rule_of(decide(request, IN_PROD, account=""))

    assert list(map(sending, (keys_of(DEV)[0], keys_of(PROD)[0], "AKIAIOSFODNN7EXAMPLE"))) == ["", *["read_only"] * 2]


def test_a_resource_of_production_is_production_s_whoever_signs(session):
    topic, queue = f"arn:aws:sns:us-east-1:{PROD}:alerts", f"https://sqs.us-east-1.amazonaws.com/{PROD}/jobs"
    sns, sqs = offline_client(session, "sns"), offline_client(session, "sqs")
    requests = [request_for(sns, "Publish", TopicArn=topic), request_for(sqs, "SendMessage", QueueUrl=queue)]
    requests.append(request_for(sns, "Publish", TopicArn=topic.replace(PROD, DEV), Message=topic))
    assert [rule_of(decide(request, IN_PROD)) for request in requests] == ["read_only", "read_only", ""]


@pytest.mark.parametrize(
    ("words", "command", "call", "passes"),
    [
        (
            "aws dynamodb delete-table --table-name tmp-*",
            "--table-name tmp-1",
            ("dynamodb", "DeleteTable", {"TableName": "tmp-1"}),
            True,
        ),
        (
            "aws dynamodb delete-table --table-name tmp-*",
            "--table-name orders",
            ("dynamodb", "DeleteTable", {"TableName": "orders"}),
            False,
        ),
        (
            "aws ec2 terminate-instances --instance-ids i-1 i-2",
            "--instance-ids i-2",
            ("ec2", "TerminateInstances", {"InstanceIds": ["i-2"]}),
            True,
        ),
        (
            "aws ec2 terminate-instances --instance-ids i-1",
            "--instance-ids i-1 i-3",
            ("ec2", "TerminateInstances", {"InstanceIds": ["i-1", "i-3"]}),
            False,
        ),
        (
            "aws lambda delete-function --function-name tmp-*",
            "--function-name tmp-a",
            ("lambda", "DeleteFunction", {"FunctionName": "tmp-a"}),
            True,
        ),
        (
            "aws lambda delete-function --function-name tmp-*",
            "--function-name live",
            ("lambda", "DeleteFunction", {"FunctionName": "live"}),
            False,
        ),
        ("aws s3 rb s3://tmp-*", "s3://tmp-a", ("s3", "DeleteBucket", {"Bucket": "tmp-a"}), True),
        ("aws s3 rb s3://tmp-*", "s3://logs", ("s3", "DeleteBucket", {"Bucket": "logs"}), False),
        (
            "aws s3 rm s3://tmp/* --recursive",
            "s3://tmp/a --recursive",
            ("s3", "DeleteObjects", {"Bucket": "tmp"}),
            True,
        ),
        (
            "aws s3 rm s3://tmp/a/* --recursive",
            "s3://tmp/b --recursive",
            ("s3", "DeleteObjects", {"Bucket": "tmp"}),
            False,
        ),
        ("aws iam delete-role --region eu-west-1", "--region us-east-1", ("iam", "DeleteRole", {}), False),
    ],
)
def test_an_exception_with_operands_reaches_as_far_on_the_wire_as_in_the_shell(session, words, command, call, passes):
    rule, (service, operation, given) = CommandRule("mine", "allow", tuple(words.split())), call
    on_wire = rule_of(decide(request_for(offline_client(session, service), operation, **given), rule))
    assert [not on_wire, not in_shell(f"{' '.join(rule.command[:3])} {command}", rule)] == [passes] * 2


def test_a_block_covers_any_one_value_of_a_list(session):
    rule = CommandRule("mine", "block", ("aws", "ec2", "stop-instances", "--instance-ids", "i-2"))
    for ids, expected in ((["i-1", "i-2"], "mine"), (["i-1"], "")):
        request = request_for(offline_client(session, "ec2"), "StopInstances", InstanceIds=ids)
        assert rule_of(decide(request, rule)) == expected
        assert in_shell(f"aws ec2 stop-instances --instance-ids {' '.join(ids)}", rule) == expected


@pytest.mark.parametrize("service", ["s3", "sts", "lambda", "secretsmanager", "ecr", "sns", "kms"])
def test_every_operation_is_a_read_in_both_places_or_in_neither(session, service):
    client, reads = offline_client(session, service), set()
    for operation in client.meta.service_model.operation_names:
        command = f"aws {service.replace('s3', 's3api')} {xform_name(operation, '-')}"
        is_read = not rule_of(decide(request_for(client, operation), READ_ONLY))
        assert is_read == (not in_shell(command, READ_ONLY)), operation
        reads |= {operation} if is_read else set()
    assert reads and not reads & {"GetSecretValue", "GetSessionToken", "GetAuthorizationToken", "Decrypt", "Invoke"}


def test_what_cannot_be_told_is_a_write_only_where_the_rule_holds(session):
    ssm, ec2 = offline_client(session, "ssm"), offline_client(session, "ec2")
    login = "AWS4-HMAC-SHA256 Credential=A/20260101/us-east-1/{}/aws4_request"
    writes = [
        request_for(ssm, "GetParameter", WithDecryption=True),
        request_to("https://appsync.us-east-1.amazonaws.com/v9/new", Authorization=login.format("appsync")),
        request_to("https://a.execute-api.us-east-1.amazonaws.com", "POST", Authorization=login.format("execute-api")),
    ]
    reads = [
        request_for(ssm, "GetParameter"),
        request_for(ec2, "RunInstances", DryRun=True),
        request_to("https://bucket.s3.amazonaws.com/tool.tar.gz"),
        request_to("https://a.execute-api.us-east-1.amazonaws.com", "POST"),
    ]
    assert [rule_of(decide(one, IN_PROD, account=PROD)) for one in writes + reads] == ["read_only"] * 3 + [""] * 4
    assert [decide(one, IN_PROD) for one in writes] == [[]] * 3
