"""Google's recogniser, against every method in the discovery documents that google-api-python-client ships."""

import json
import re
from collections import Counter
from pathlib import Path

import googleapiclient
import pytest

from sbx.apis.family import Setup
from sbx.apis.gcloud.family import FAMILY
from support.cloud_calls import request

DOCUMENTS = Path(googleapiclient.__file__).parent / "discovery_cache" / "documents"
SETUP = Setup(registered=False, guards=lambda service: True)
# The recogniser sees a URL. This test goes by the method's id, which no request shows.
DELETION = re.compile(r"(batch|bulk|initiate)?delete|destroy|dropDatabase|clearOrgPolicy|.*DeletionNow", re.IGNORECASE)
# No gcloud command that the shell's rules block makes these calls.
SPARED = re.compile(
    r"storage\.(objects|\w+AccessControls)\.delete|firestore\..*\.documents\.delete|spanner\..*\.sessions\.delete"
    r"|oslogin\.users\.sshPublicKeys\.delete|compute\.routers\.delete(RoutePolicy|NamedSet)|gkeonprem\..*\.unenroll"
    r"|apigee\..*\.(undeploy|detachSharedFlowFromFlowHook)"
)


def methods_in(resource):
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from methods_in(inner)


@pytest.mark.slow
def test_every_deletion_is_recognised_and_nothing_else_is_taken_for_one():
    counts, wrong = Counter(), []
    for file in sorted(DOCUMENTS.glob("*.*.json")):
        document = json.loads(file.read_bytes())
        start = document["rootUrl"].removeprefix("https://") + document["servicePath"]
        for method in methods_in(document):
            path = re.sub(r"\{[^}]*\}", "x1", method.get("flatPath", method["path"]))
            one = request(f"{method['httpMethod']} {start}{path}")
            calls = FAMILY.recognise(one, SETUP).parts if FAMILY.claims(one, SETUP) else ()
            if not calls:
                counts["of other APIs"] += 1
                wrong += [method["id"] for scope in method.get("scopes", ()) if "cloud-platform" in scope]
                continue
            deletes = one.method == "DELETE" or DELETION.match(method["id"].rpartition(".")[2])
            kind = "other" if not deletes else "spared" if SPARED.fullmatch(method["id"]) else "deletion"
            counts[kind] += 1
            is_caught = any(":Delete" in call.operations[0][0] for call in calls)
            is_missed_write = one.method in ("PUT", "PATCH", "DELETE") and not any(call.writes for call in calls)
            if is_caught != (kind == "deletion") or is_missed_write:
                wrong.append(method["id"])
    print(dict(counts))
    assert wrong == []
    assert counts["deletion"] > 2000 and counts["other"] > 15000
