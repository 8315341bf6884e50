"""An allow that names what gcloud deletes is for that alone, in the shell and on the wire."""

import pytest

from sbx.store.policies.parse import parse_policy
from support.cloud_calls import refusing_rule, request

RULE = (
    'version = 1\n[[rules]]\nid = "mine"\naction = "allow"\n'
    'command = ["gcloud", "compute", "instances", "delete", "scratch-*"]'
)


@pytest.mark.parametrize(
    ("names", "allowed"),
    [("scratch-1 scratch-2 --zone z", True), ("web", False), ("scratch-1 web", False), ('"$(cat vm)"', False)],
)
def test_in_the_shell(judged, names, allowed):
    assert judged(f"gcloud compute instances delete {names}", RULE).decision.allowed == allowed


@pytest.mark.parametrize(("name", "rule"), [("scratch-1", None), ("web", "gcloud_delete")])
def test_on_the_wire(name, rule):
    call = request(f"DELETE compute.googleapis.com/compute/v1/projects/p/zones/z/instances/{name}")
    assert refusing_rule(call, parse_policy(RULE, "own.toml")) == rule
