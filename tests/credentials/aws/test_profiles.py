"""A sandbox holds several AWS identities under their profile names, each tied to its account."""

import json

from support.aws_origin import DEV, PROD, keys_of
from support.programs import BIN


def account_of(box, moto, *options, **variables):
    command = (BIN / "aws", "--endpoint-url", moto.url, "--region", "us-east-1", "sts", "get-caller-identity", *options)
    done = box.run(*command, env=variables)
    return json.loads(done.stdout)["Account"] if done.returncode == 0 else done.stderr


def test_each_profile_and_the_unnamed_keys_sign_for_their_own_account(aws, moto):
    for profile, account in (("dev", DEV), ("prod", PROD)):
        aws.box.secret("set", "aws", "--profile", profile, "--host", "origin.test", value=":".join(keys_of(account)))
    seen = [account_of(aws.box, moto, "--profile", "dev"), account_of(aws.box, moto, AWS_PROFILE="prod")]
    assert [*seen, account_of(aws.box, moto)] == [DEV, PROD, "123456789012"]


def test_a_command_that_comes_to_give_another_account_s_keys_is_refused(box, moto, tmp_path):
    (tmp_path / "keys").write_text(":".join(keys_of(DEV)))
    done = box.secret("set", "aws", "--profile", "dev", "--host", "origin.test", "--command", f"cat {tmp_path}/keys")
    assert f"tied to the account {DEV}" in done.stdout
    (tmp_path / "keys").write_text(":".join(keys_of(PROD)))
    assert f"belong to the account {PROD}, and not to {DEV}" in account_of(box, moto, "--profile", "dev")
    assert moto.calls == []


def test_an_account_is_checked_against_the_keys_and_needed_where_they_show_none(sbx):
    def store(keys, *options):
        return sbx("secret", "set", "aws", "--profile", "dev", *options, input=keys, check=False)

    assert "and not to" in store(":".join(keys_of(PROD)), "--account", DEV).stderr
    assert "no profile" in store("").stderr
    assert "add --account" in store("minio:password").stderr
    assert "is not known" in sbx("policy", "deny", "writes", "aws", "--aws-account", PROD).stderr
    store("minio:password", "--account", "4444-5555-6666")
    assert [(one["label"], one["account"]) for one in sbx.json("secret", "ls")["secrets"]] == [("dev", DEV)]
