"""Which later commands and targets the line of an approval covers."""

import pytest

from sbx.guard.redact import summary
from sbx.policy.approved_commands import is_on_target, split_target, turns_out_as, with_target


@pytest.mark.parametrize(
    ("announced", "actual", "is_same"),
    [
        ("kubectl apply -f *.yaml", "kubectl apply -f a.yaml b.yaml", True),
        ("kubectl delete cm *", "kubectl delete cm --all", False),
        ("kubectl delete cm tmp-…", "kubectl delete cm tmp-1", True),
        ("kubectl delete cm tmp-…", "kubectl delete cm live", False),
        ("kubectl delete cm … -n a", "kubectl delete cm x y -n a", True),
        ("kubectl delete cm … -n a", "kubectl delete ns x -n a", False),
        ("kubectl delete cm x", "kubectl delete cm x y", False),
        ("aws x --token *** #12ab", "aws x --token *** --more #12ab", False),
    ],
)
def test_what_a_command_in_a_script_can_turn_out_as(announced, actual, is_same):
    assert turns_out_as(announced, actual) == is_same


@pytest.mark.parametrize(
    ("shown", "now", "covered"),
    [
        ("account=1 region=a", "account=1 region=a profile=b", True),
        ("account=1 region=a", "account=1 region=b", False),
        ("account=1", "", False),
        ("account=1", "account=1,?", False),
        ("account=1,2", "account=2", True),
        ("", "account=2", True),
    ],
)
def test_an_approval_holds_for_every_fact_that_was_shown(shown, now, covered):
    assert is_on_target(shown, now) == covered


def test_a_line_gives_back_its_own_target_whatever_the_command_claims():
    target = (("aws_account", "1"), ("aws_region", "?"), ("kube_context", "x" * 300), ("kube_namespace", "a b"))
    command = "terraform destroy  # on account=2"
    assert split_target(with_target(command, target)) == (command, "account=1 namespace=a%20b")


@pytest.mark.parametrize(
    "command", ["aws s3api delete-object --key 'my dir/a b.txt'", "aws dynamodb delete-item --key file://row"]
)
def test_the_object_that_a_command_names_is_not_hidden_as_a_secret(command):
    assert summary(command, exact=True) == command
