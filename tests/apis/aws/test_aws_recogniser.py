"""The recogniser of AWS calls, checked against what botocore makes of its own service models."""

import gzip
import sys
from pathlib import Path

import pytest
from botocore import xform_name
from botocore.awsrequest import HeadersDict
from botocore.parsers import create_parser

from sbx.apis.aws import hosts as aws_hosts
from sbx.apis.aws import load_catalog
from sbx.apis.aws import recognise as aws_calls
from sbx.apis.aws.denials import aws_denial
from sbx.apis.request import ApiCall
from sbx.apis.rules import ApiGuard
from sbx.policy.commands import fits
from sbx.policy.model import CommandRule, Policy
from sbx.policy.network.hosts import Target
from sbx.store.policies.packs import all_packs, load_pack
from support.aws_calls import offline_client, request_for, request_to

ROOT = Path(__file__).parents[3]
CATALOG, GUARD = load_catalog.catalog(), ApiGuard(all_packs())
RULES = load_pack("aws").commands
(CATCH_ALL,) = load_pack("aws-other").commands
BLOCKED = {operation for rule in RULES for operation in rule.api}
# The guarded services, and those whose calls are signed just as theirs are.
SIGNING_NAMES = {CATALOG.services[operation.split(":")[1]].signing_name for operation in BLOCKED}
SERVICES = [service for service in CATALOG.services.values() if service.signing_name in SIGNING_NAMES]

EC2 = "https://ec2.us-east-1.amazonaws.com/"
FORM = {"Content_Type": "application/x-www-form-urlencoded"}


def recognised(request):
    services = aws_calls.services_of(request, CATALOG)
    routes = {service.name: load_catalog.routes(service.name) for service in services if service.is_rest}
    return aws_calls.recognise(request, services, CATALOG, routes)


def names(call):
    return {name for operation in call.operations for name in operation}


def is_blocked(call, guard=GUARD):
    return any(not decision.allowed for _, decision in guard.judge(call))


def is_caught_in_the_shell(operation):
    command = xform_name(operation, "-")
    return fits(CATCH_ALL.command[2], command) and not any(fits(word, command) for word in CATCH_ALL.unless)


@pytest.mark.slow
@pytest.mark.parametrize("service", SERVICES, ids=lambda service: service.name)
def test_every_operation_is_recognised_in_every_protocol_and_only_those_in_rules_are_blocked(session, service):
    # DocumentDB and Neptune are RDS under other names.
    same_api = {service.name, "rds"} if service.signing_name == "rds" else {service.name}
    for protocol in service.protocols:
        client = offline_client(session, service.name, protocol)
        for operation in client.meta.service_model.operation_names:
            call = recognised(request_for(client, operation))
            assert (f"aws:{service.name}:{operation}" in names(call), call.doubt) == (True, ""), (protocol, operation)
            named = any(f"aws:{name}:{operation}" in BLOCKED for name in same_api)
            assert is_blocked(call) == (named or is_caught_in_the_shell(operation)), operation


@pytest.mark.parametrize(
    "service", ["appsync", "bedrock-runtime", "bedrock-agentcore", "iot", "s3vectors", "sesv2", "ses", "ssm", "athena"]
)
def test_the_catch_all_stops_just_what_it_stops_in_the_shell_and_needs_no_model(session, service):
    client = offline_client(session, service)
    assert not GUARD.guards(f"aws:{service}")
    for operation in client.meta.service_model.operation_names:
        request = request_for(client, operation)
        services = aws_calls.services_of(request, CATALOG)
        call = aws_calls.recognise(request, services, CATALOG, load_catalog.catch_all_routes(services))
        assert is_blocked(call) == is_caught_in_the_shell(operation), operation


@pytest.mark.parametrize(
    ("rule", "passes", "stopped"),
    [
        (CommandRule("mine", "allow", ("aws", "*", "delete-*")), "ec2:DeleteRoute", "ec2:TerminateInstances"),
        (CommandRule("mine", "allow", ("aws", "ec2", "delete-route")), "ec2:DeleteRoute", "ec2:DeleteRouteTable"),
        (
            CommandRule("mine", "allow", ("aws", "cloudformation", "*-instances")),
            "cloudformation:DeleteStackInstances",
            "cloudformation:DeleteStack",
        ),
        (
            CommandRule("mine", "allow", ("aws", "emr", "terminate-clusters")),
            "emr:TerminateJobFlows",
            "ec2:TerminateInstances",
        ),
        (
            CommandRule("mine", "block", ("aws", "rds", "modify-*"), unless=("modify-db-proxy",)),
            "rds:ModifyDBProxy",
            "rds:ModifyDBInstance",
        ),
    ],
)
def test_a_user_s_rule_reaches_as_far_on_the_wire_as_in_the_shell(rule, passes, stopped):
    guard = ApiGuard([*all_packs(), Policy("mine", commands=(rule,))])
    assert [is_blocked(ApiCall(((f"aws:{name}",),)), guard) for name in (passes, stopped)] == [False, True]


def test_those_services_speak_all_of_the_protocols():
    spoken = {protocol for service in SERVICES for protocol in service.protocols}
    assert spoken == {protocol for service in CATALOG.services.values() for protocol in service.protocols}


@pytest.mark.parametrize("service", ["s3outposts", "appsync", "iot"])
def test_the_routes_of_a_service_that_no_pack_guards_come_from_botocore(session, service):
    client = offline_client(session, service)
    for operation in client.meta.service_model.operation_names:
        assert f"aws:{service}:{operation}" in names(recognised(request_for(client, operation)))


def test_without_routes_a_rest_call_is_in_doubt(session):
    request = request_for(offline_client(session, "appsync"), "DeleteGraphqlApi")
    assert "botocore" in aws_calls.recognise(request, aws_calls.services_of(request, CATALOG), CATALOG, {}).doubt


@pytest.mark.slow
def test_the_shipped_catalog_is_current(sbx):
    made = sbx.run(sys.executable, ROOT / "tools" / "aws_catalog.py").stdout
    assert made == (ROOT / "config" / "aws.toml").read_text(), "run: python tools/aws_catalog.py > config/aws.toml"


# In a process of its own, as importing the AWS CLI replaces botocore with the CLI's copy.
CLI_OPERATIONS = """
import sys
from awscli.clidriver import create_clidriver
groups = create_clidriver()._get_command_table()
for group, command in map(str.split, sys.argv[1:]):
    model = groups[group]._get_command_table()[command]._operation_model
    print(f"aws:{model.service_model.service_name}:{model.name}")
"""


@pytest.mark.slow
def test_each_rule_names_the_operations_that_its_commands_call(sbx):
    commands = {
        rule: [f"{group} {command}" for _, group, choices in rule.spellings for command in choices.split("|")]
        for rule in RULES
    }
    # The CLI builds these from several calls.
    called = {
        "s3 rm": "aws:s3:DeleteObjects",
        "s3 rb": "aws:s3:DeleteBucket",
        "emr terminate-clusters": "aws:emr:TerminateJobFlows",
    }
    modelled = [command for some in commands.values() for command in some if command not in called]
    called |= zip(modelled, sbx.run(sys.executable, "-c", CLI_OPERATIONS, *modelled).stdout.split(), strict=True)
    for rule in RULES:
        assert {called[command] for command in commands[rule]} == set(rule.api), rule.id


@pytest.mark.parametrize(
    "options",
    [
        {"s3": {"addressing_style": "path"}},
        {"s3": {"addressing_style": "virtual", "use_accelerate_endpoint": True}},
        {"use_dualstack_endpoint": True, "use_fips_endpoint": True},
        {
            "endpoint": "https://bucket.vpce-0a1b-2c3d.s3.us-east-1.vpce.amazonaws.com",
            "s3": {"addressing_style": "path"},
        },
        {"endpoint": "https://bucket.vpce-0a1b.s3.us-east-1.vpce.amazonaws.com", "s3": {"addressing_style": "virtual"}},
        {"endpoint": "https://localhost:9000"},
    ],
    ids=["path", "accelerated", "fips", "interface-path", "interface-virtual", "local"],
)
def test_a_bucket_is_told_from_an_object_in_each_style_of_address(session, options):
    client = offline_client(session, "s3", **options)
    for bucket in ("sample", "ec2"):
        for operation in ("DeleteBucket", "DeleteObjects", "DeleteObject", "DeleteBucketTagging", "ListObjectsV2"):
            call = recognised(request_for(client, operation, Bucket=bucket))
            assert f"aws:s3:{operation}" in names(call)
            assert is_blocked(call) == (f"aws:s3:{operation}" in BLOCKED)


@pytest.mark.parametrize(
    ("service", "method", "parameters", "verb", "signature"),
    [
        ("ec2", "terminate_instances", {"InstanceIds": ["i-1"]}, "GET", "v4"),
        ("rds", "delete_db_instance", {"DBInstanceIdentifier": "db"}, "GET", "v4"),
        ("lambda", "delete_function", {"FunctionName": "f"}, "DELETE", "v4"),
        ("s3", "delete_bucket", {"Bucket": "sample"}, "DELETE", "s3v4"),
    ],
)
@pytest.mark.parametrize("endpoint", [None, "https://localhost:4566"], ids=["aws", "elsewhere"])
def test_a_presigned_url_is_recognised(session, service, method, parameters, verb, signature, endpoint):
    client = offline_client(session, service, endpoint=endpoint, signature_version=signature)
    call = recognised(request_to(client.generate_presigned_url(method, parameters, HttpMethod=verb), verb))
    assert f"aws:{service}:{client.meta.method_to_api_mapping[method]}" in names(call)
    assert is_blocked(call)


@pytest.mark.parametrize(
    ("query", "body", "headers"),
    [
        ("?Action=TerminateInstances", "", {}),
        ("", "Version=1&%41ction=Terminate%49nstances", FORM),
        ("", "Action=Terminateinstances", FORM),
        ("", "Action=TerminateInstances", {"Content_Type": "application/x-amz-json-1.1"}),
        ("", "Action=DescribeInstances&Action=TerminateInstances", FORM),
        ("?Action=DescribeInstances", "Action=TerminateInstances", FORM),
        ("?Action=TerminateInstances", "Action=DescribeInstances", FORM),
        ("", "Action=DescribeInstances", {**FORM, "X_Amz_Target": "AmazonEC2.TerminateInstances"}),
        ("", gzip.compress(b"Action=TerminateInstances", mtime=0), {**FORM, "Content_Encoding": "gzip"}),
    ],
)
def test_an_unsigned_call_is_blocked_wherever_it_names_the_operation(query, body, headers):
    assert is_blocked(recognised(request_to(EC2 + query, "POST", body, **headers)))


@pytest.mark.parametrize(
    ("body", "headers", "doubt"),
    [
        ("Version=1", FORM, "names no known operation"),
        ("Action=Describe+Instances", FORM, "malformed"),
        ("Action=DescribeInstances", {"Content_Type": "multipart/form-data; boundary=x"}, "not a plain form"),
        ("Action=DescribeInstances", {"Content_Type": "text/plain; charset=utf-16"}, "not a plain form"),
        ("Action=DescribeInstances", {"Content_Encoding": "br"}, "encoding"),
        ("Action=DescribeInstances", {"Content_Encoding": "gzip"}, "not valid gzip"),
        (
            gzip.compress(b"Action=DescribeInstances&x=" + bytes(2 << 20)),
            {"Content_Encoding": "gzip"},
            "over the limit",
        ),
    ],
    ids=["nameless", "malformed", "multipart", "utf-16", "brotli", "broken-gzip", "inflates"],
)
def test_a_call_that_cannot_be_read_is_in_doubt(body, headers, doubt):
    assert doubt in recognised(request_to(EC2, "POST", body, **headers)).doubt


@pytest.mark.parametrize(
    ("url", "body", "passes"),
    [
        (EC2, "Action=TerminateInstances&DryRun=true", True),
        (f"{EC2}?Action=TerminateInstances&DryRun=true", "", True),
        (EC2, "Action=TerminateInstances&DryRun=false", False),
        (EC2, "Action=TerminateInstances&DryRun=true&DryRun=false", False),
        (EC2, "Action=TerminateInstances&dryrun=true", False),
        (EC2, "Action=TerminateInstances&Note=DryRun%3Dtrue", False),
        (f"{EC2}?DryRun=true", "Action=TerminateInstances", False),
        ("https://rds.us-east-1.amazonaws.com/", "Action=DeleteDBInstance&DryRun=true", False),
    ],
)
def test_a_dry_run_passes_only_where_the_service_will_take_it_for_one(url, body, passes):
    assert is_blocked(recognised(request_to(url, "POST", body, **FORM))) != passes


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        ("ec2.cn-north-1.amazonaws.com.cn", "endpoint"),
        ("ec2.us-east-1.api.aws", "endpoint"),
        ("vpce-1.ec2.us-east-1.vpce.amazonaws.com", "endpoint"),
        ("abc.gr7.us-east-1.eks.amazonaws.com", "server"),
        ("db.abc.us-east-1.rds.amazonaws.com", "server"),
        ("abc.execute-api.us-east-1.amazonaws.com", "application"),
        ("123456789012.dkr.ecr.us-east-1.amazonaws.com", "application"),
        ("amazonaws.com.example.test", None),
    ],
)
def test_customers_own_servers_are_no_endpoints(host, kind):
    found = aws_hosts.classify(Target(host, 443))
    assert (found and found.kind) == kind


@pytest.mark.parametrize("service", SERVICES, ids=lambda service: service.name)
def test_botocore_reads_a_refusal_in_each_protocol(session, service):
    message = 'blocked by <a rule> & "named", ünïcode'
    for protocol in service.protocols:
        client = offline_client(session, service.name, protocol)
        request = request_for(client, client.meta.service_model.operation_names[-1])
        denial = aws_denial(request, aws_calls.services_of(request, CATALOG), message)
        response = {"status_code": denial.status, "headers": HeadersDict(denial.headers), "body": denial.body}
        error = create_parser(protocol).parse(response, None)["Error"]
        assert error["Code"] in ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation"), protocol
        assert error["Message"] == message
