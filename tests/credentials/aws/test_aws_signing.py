"""Requests that were signed with the placeholder keys reach the origin signed with the real ones."""

import io
import json
import random
import zipfile
from urllib.parse import unquote

import pytest
from botocore.exceptions import ClientError

from support.aws_origin import KEY_ID, SECRET_KEY, TOKEN, is_verified
from support.boxes import ask
from support.h2_origin import H2Origin
from support.runs import MOUNT_ALL, need_sandboxes
from support.wire import read_head


def refusal(call, **parameters):
    with pytest.raises(ClientError) as failure:
        call(**parameters)
    assert failure.value.response["ResponseMetadata"]["RetryAttempts"] == 0
    return failure.value.response["Error"]


@pytest.fixture
def bucket(aws):
    aws.client("s3").create_bucket(Bucket=aws.box.name)
    return aws.box.name


def test_calls_in_each_protocol_are_signed_again(aws, moto):
    name = aws.box.name
    assert aws.client("sts").get_caller_identity()["Account"] == "123456789012"
    queue = aws.client("sqs").create_queue(QueueName=name)["QueueUrl"]
    assert aws.client("sqs").list_queues(QueueNamePrefix=name)["QueueUrls"] == [queue]
    assert aws.client("route53").list_hosted_zones_by_name(DNSName="a b+c.example.test")["HostedZones"] == []
    # Outside S3, a path's escapes are escaped again for the signature.
    function = "arn:aws:lambda:us-east-1:123456789012:function:missing"
    assert refusal(aws.client("lambda").get_function, FunctionName=function)["Code"] == "ResourceNotFoundException"
    assert [call.verified for call in moto.calls] == [True] * 5
    assert not [value for value in (KEY_ID, SECRET_KEY, TOKEN) if value in str(aws.box.env)]


def test_a_request_that_was_signed_with_other_keys_is_left_alone(aws, moto):
    client = aws.client("s3", key_id="AKIAOTHER", secret_key="other")
    assert refusal(client.list_buckets)["Code"] == "SignatureDoesNotMatch"
    (call,) = moto.calls
    assert "Credential=AKIAOTHER/" in call.headers["authorization"]
    assert "x-amz-security-token" not in call.headers


@pytest.mark.parametrize(
    ("options", "payload"),
    [
        ({}, "STREAMING-UNSIGNED-PAYLOAD-TRAILER"),
        ({"request_checksum_calculation": "when_required", "s3": {"payload_signing_enabled": False}}, "UNSIGNED"),
        ({"request_checksum_calculation": "when_required", "s3": {"payload_signing_enabled": True}}, ""),
    ],
    ids=["trailer", "unsigned", "hashed"],
)
def test_s3_uploads_and_downloads(aws, moto, bucket, options, payload):
    s3, content, key = aws.client("s3", **options), random.Random(1).randbytes(3 << 20), "a b/ü+%2F&=//c"
    s3.put_object(Bucket=bucket, Key=key, Body=content, Metadata={"note": "two  spaces"})
    assert moto.calls[-1].headers["x-amz-content-sha256"].startswith(payload)
    assert s3.get_object(Bucket=bucket, Key=key)["Body"].read() == content
    assert s3.list_objects_v2(Bucket=bucket, Prefix="a b/ü+")["KeyCount"] == 1
    s3.delete_object(Bucket=bucket, Key=key)
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0


def test_the_aws_cli_uploads_a_file_in_parts(aws, moto, bucket, session, tmp_path):
    content = random.Random(2).randbytes(9 << 20)
    (tmp_path / "large").write_bytes(content)
    done = aws.cli("s3", "cp", tmp_path / "large", f"s3://{bucket}/large")
    assert done.returncode == 0, done.stderr
    assert sum("partNumber" in call.target for call in moto.calls) == 2
    assert moto.direct(session, "s3").get_object(Bucket=bucket, Key="large")["Body"].read() == content


def test_a_large_body_outside_s3_is_held_and_signed(aws, moto, session):
    trust = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = aws.client("iam").create_role(RoleName=aws.box.name, AssumeRolePolicyDocument=document)["Role"]["Arn"]
    with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
        archive.writestr("data", random.Random(3).randbytes(3 << 20))
    function = {"FunctionName": aws.box.name, "Role": role, "Runtime": "python3.12", "Handler": "main.main"}
    made = aws.client("lambda").create_function(**function, Code={"ZipFile": code.getvalue()})
    assert made["CodeSize"] == len(code.getvalue())


def test_a_presigned_url_is_signed_again_on_its_way_out(aws, bucket):
    s3, parameters = aws.client("s3", signature_version="s3v4"), {"Bucket": bucket, "Key": "a b"}
    upload, download = (s3.generate_presigned_url(method, parameters) for method in ("put_object", "get_object"))
    assert aws.box.fetch(upload, "-X", "PUT", "-H", "Content-Type: text/plain", "-d", "text")[0] == 200
    assert aws.box.fetch(download) == (200, "text")


def test_curl_s_own_signature_is_made_again(aws, moto):
    login = f"{aws.box.env['AWS_ACCESS_KEY_ID']}:{aws.box.env['AWS_SECRET_ACCESS_KEY']}"
    form = "Action=GetCallerIdentity&Version=2011-06-15"
    status, body = aws.box.fetch(moto.url, "--aws-sigv4", "aws:amz:us-east-1:sts", "-u", login, "-d", form)
    assert (status, "123456789012" in body) == (200, True)


def test_calls_over_http2_are_signed_and_guarded(aws, closing, authority, tmp_path):
    origin, body = closing(H2Origin(authority)), b"x" * (3 << 20)
    (tmp_path / "body").write_bytes(body)

    def call(service, *data):
        login = f"{aws.box.env['AWS_ACCESS_KEY_ID']}:{aws.box.env['AWS_SECRET_ACCESS_KEY']}"
        return aws.box.fetch(origin.url(), "--http2", "--aws-sigv4", f"aws:amz:us-east-1:{service}", "-u", login, *data)

    assert call("bedrock", "--data-binary", f"@{tmp_path}/body") == (200, f"{len(body)}\n")
    assert "aws_ec2_terminate" in call("ec2", "-d", "Action=TerminateInstances")[1]
    (headers,) = origin.requests
    assert is_verified("POST", "/", {**headers, "host": headers[":authority"]}, body)


def test_aws_s_own_hosts_need_not_be_named(aws, moto, bucket):
    aws.box.allow("**.amazonaws.com")
    for host in ("sts", f"{bucket}.s3"):
        aws.box.sbx.resolver.records[f"{host}.us-east-1.amazonaws.com"] = ["127.0.0.1"]
    sts = aws.client("sts", endpoint=f"https://sts.us-east-1.amazonaws.com:{moto.port}")
    assert sts.get_caller_identity()["Account"] == "123456789012"
    options = {"endpoint": f"https://s3.us-east-1.amazonaws.com:{moto.port}", "s3": {"addressing_style": "virtual"}}
    aws.client("s3", **options).put_object(Bucket=bucket, Key="key", Body=b"x")
    assert (moto.calls[-1].target, moto.calls[-1].verified) == ("/key", True)


def test_inside_sbx_run_a_call_is_signed_whether_or_not_it_uses_the_proxy(aws, moto, tmp_path):
    need_sandboxes()
    aws.box.rules(MOUNT_ALL)
    aws.box.allow("**.amazonaws.com")
    aws.box.sbx.resolver.records[host := "sts.us-east-1.amazonaws.com"] = ["127.0.0.1"]
    login = '--aws-sigv4 aws:amz:us-east-1:sts -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
    call = f"curl -sS -m 60 {login} https://{host}:{moto.port} -d 'Action=GetCallerIdentity&Version=2011-06-15'"
    script = f"{call}; {call} --noproxy '*'; env; grep -rs '' {aws.box.sbx.home}/secrets"
    done = aws.box.sbx("run", "--name", aws.box.name, "--", "sh", "-c", script, cwd=tmp_path, check=False)
    assert [call.verified for call in moto.calls] == [True, True], done.stderr
    assert not [value for value in (KEY_ID, SECRET_KEY, TOKEN) if value in done.stdout]


def signed(aws, service, **headers):
    scope = f"{aws.box.env['AWS_ACCESS_KEY_ID']}/20300101/us-east-1/{service}/aws4_request"
    authorization = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"
    return {"Authorization": authorization, "X_Amz_Date": "20300101T000000Z", **headers}


def test_what_cannot_be_signed_again_is_refused_with_the_cause(aws, moto):
    assert "Signature Version 4" in refusal(aws.client("s3", signature_version="s3").list_buckets)["Message"]
    cases = {
        "each chunk": signed(aws, "s3", X_Amz_Content_Sha256="STREAMING-AWS4-HMAC-SHA256-PAYLOAD"),
        "malformed": signed(aws, "s3", X_Amz_Date="yesterday"),
        "over the limit": signed(aws, "bedrock", Content_Length=str(1 << 30)),
    }
    for cause, headers in cases.items():
        status, body = ask(aws.box.https(moto.port), "PUT", "/bucket/key", **headers)
        assert (status, cause in body) == (403, True), body
    assert moto.calls == []
    aws.box.logged("blocked", rule="cannot-sign", proxy_type="forward")


def test_a_sandbox_can_have_only_so_many_large_bodies_waiting(aws, tls_origin):
    def begin():
        connection = aws.box.https(tls_origin.port)
        connection.putrequest("POST", "/")
        for name, value in signed(aws, "bedrock", Transfer_Encoding="chunked", Expect="100-continue").items():
            connection.putheader(name.replace("_", "-"), value)
        connection.endheaders()
        return connection, int(read_head(connection.sock).split()[1])

    waiting, statuses = zip(*(begin() for _ in range(5)), strict=True)
    assert statuses == (100, 100, 100, 100, 503)
    assert ask(aws.box.https(tls_origin.port), "DELETE", **signed(aws, "bedrock"))[0] == 200
    waiting[0].send(b"4\r\nbody\r\n0\r\n\r\n")
    assert (waiting[0].getresponse().status, tls_origin.requests[-1].body) == (200, b"body")
    assert begin()[1] == 100


def test_cleartext_is_not_signed(aws, origin):
    headers = [f"-H{name.replace('_', '-')}: {value}" for name, value in signed(aws, "sts").items()]
    assert aws.box.fetch(origin.url(), *headers) == (200, "hello")
    assert origin.requests[0].headers["Authorization"] == signed(aws, "sts")["Authorization"]


def test_keys_that_an_error_quotes_are_masked(aws, tls_origin):
    """S3 explains a wrong signature by quoting the key id and the request as it was signed, token and all."""

    def explain(handler):
        quoted = f"{handler.headers['Authorization']} x-amz-security-token:{handler.headers['X-Amz-Security-Token']}"
        handler.reply(f"<Error>{quoted}</Error>".encode(), 403, X_Quoted=quoted)

    tls_origin.routes["/"] = explain
    connection = aws.box.https(tls_origin.port)
    for _ in range(2):
        connection.request("GET", "/", headers={k.replace("_", "-"): v for k, v in signed(aws, "sts").items()})
        response = connection.getresponse()
        shown = f"{response.headers}{response.read().decode()}"
        assert (KEY_ID in shown, TOKEN in shown, shown.endswith("</Error>")) == (False, False, True)
    assert KEY_ID in tls_origin.requests[0].headers["Authorization"]


def test_a_redirect_of_a_presigned_url_shows_no_token_and_can_be_followed(aws, moto, bucket, tls_origin):
    aws.client("s3").put_object(Bucket=bucket, Key="key", Body=b"text")
    tls_origin.routes[f"/{bucket}/key"] = lambda handler: handler.reply(b"", 307, Location=moto.url + handler.path)
    s3 = aws.client("s3", signature_version="s3v4", endpoint=tls_origin.url(""))
    shown = aws.box.curl("-iL", s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "key"})).stdout
    assert (KEY_ID in shown, TOKEN in unquote(shown), shown.endswith("text")) == (False, False, True)


def test_what_is_left_of_a_real_session_in_the_shell_does_no_harm(aws, moto):
    left = {"AWS_SECURITY_TOKEN": TOKEN, "AWS_CREDENTIAL_EXPIRATION": "2001-01-01T00:00:00Z"}
    call = f"aws --endpoint-url {moto.url} --region us-east-1 sts get-caller-identity"
    shown = aws.box.sbx.run("sh", "-c", f'eval "$(sbx env {aws.box.name})"; env; {call}', env=left).stdout
    assert ("123456789012" in shown, TOKEN in shown) == (True, False)


def test_keys_from_a_command_are_refused_once_they_have_expired(aws, moto, tmp_path):
    def export(expiration):
        keys = {"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "SessionToken": TOKEN, "Expiration": expiration}
        (tmp_path / "keys").write_text(json.dumps(keys))
        aws.box.secret("set", "aws", "--host", "origin.test", "--command", f"cat {tmp_path}/keys", "--no-verify")

    export("2001-01-01T00:00:00Z")
    assert "have expired" in refusal(aws.client("sts").get_caller_identity)["Message"]
    assert moto.calls == []
    aws.box.logged("blocked", rule="secret-unavailable")
    export("2999-01-01T00:00:00Z")
    assert aws.client("sts").get_caller_identity()["Account"] == "123456789012"
