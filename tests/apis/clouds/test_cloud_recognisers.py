"""Which requests to Google Cloud and Azure the rules refuse, beside the commands that make them."""

import pytest

from sbx.guard.rules.judge import judge
from sbx.policy.model import CommandRule, Policy
from sbx.store.policies.command_rules import read_only_rule
from support.cloud_calls import MULTIPART, json_batch, multipart, refusing_rule, request

GOOGLE, BUCKET, AZURE, UNREADABLE = "gcloud_delete", "gcloud_storage_delete", "az_delete", "api-unreadable"
VMS = "compute.googleapis.com/compute/v1/projects/p/zones/z/instances"
SECRET = "secretmanager.googleapis.com/v1/projects/p/secrets/s"
RPC = "secretmanager.googleapis.com/google.cloud.secretmanager.v1.SecretManagerService"
STORAGE = "storage.googleapis.com/storage/v1/b"
GROUPS = "management.azure.com/subscriptions/s/resourceGroups"
COMPUTE = f"{GROUPS}/g/providers/Microsoft.Compute"
GRAPH = "graph.microsoft.com/v1.0"
READ_ONLY = Policy("mine", commands=tuple(read_only_rule(name, "block", name) for name in ("gcloud", "azure")))


def in_shell(command, folder, *policies):
    report = judge(command, list(policies), folder=str(folder), environment={"HOME": str(folder), "PATH": "/bin"})
    return None if report.decision.allowed else report.decision.rule_id


@pytest.mark.parametrize(
    ("command", "line", "rule"),
    [
        ("gcloud compute instances delete web", f"DELETE {VMS}/web", GOOGLE),
        ("gcloud compute instances delete unenroll", f"DELETE {VMS}/unenroll", GOOGLE),
        ("gcloud compute instances delete-access-config web", f"POST {VMS}/web/deleteAccessConfig", GOOGLE),
        ("gcloud compute instances describe delete", f"GET {VMS}/delete", None),
        ("gcloud compute instances stop web", f"POST {VMS}/web/stop", None),
        ("gcloud secrets versions destroy 1", f"POST {SECRET}/versions/1:destroy", GOOGLE),
        ("gcloud secrets delete s", f"POST {RPC}/DeleteSecret", GOOGLE),
        ("gcloud secrets create s", f"POST {RPC}/CreateSecret", None),
        ("gcloud projects undelete p", "POST cloudresourcemanager.googleapis.com/v3/projects/p:undelete", None),
        ("gcloud compute os-login ssh-keys remove", "DELETE oslogin.googleapis.com/v1/users/u/sshPublicKeys/k", None),
        ("bq rm d", "DELETE bigquery.googleapis.com/bigquery/v2/projects/p/datasets/d", GOOGLE),
        ("gsutil rb gs://b", f"DELETE {STORAGE}/b", BUCKET),
        ("gcloud storage rm -r gs://b/f", f"POST {STORAGE}/b/folders/f/deleteRecursive", BUCKET),
        ("gcloud storage rm gs://b/a/key", f"DELETE {STORAGE}/b/o/a%2Fkey", None),
        ("gsutil acl ch -d u gs://b", f"DELETE {STORAGE}/b/acl/user-u", None),
        ("az group delete -n g", f"DELETE {GROUPS}/g", AZURE),
        ("az group show -n delete", f"GET {GROUPS}/delete", None),
        ("az vm stop -n web", f"POST {COMPUTE}/virtualMachines/web/powerOff", None),
        ("az vmss delete-instances -n web", f"POST {COMPUTE}/virtualMachineScaleSets/web/delete", AZURE),
        ("az keyvault secret purge -n s", "DELETE v.vault.azure.net/deletedsecrets/s", AZURE),
        ("az storage blob delete -n b", "DELETE a.blob.core.windows.net/c/messages/b", AZURE),
        ("az storage queue delete -n q", "DELETE a.queue.core.windows.net/q", AZURE),
        ("az storage message delete -q q", "DELETE a.queue.core.windows.net/q/messages/1?popreceipt=r", None),
        ("az storage entity insert -t batch", "POST a.table.core.windows.net/batch", None),
        ("az ad app delete --id a", f"DELETE {GRAPH}/applications/a", AZURE),
        ("az ad app credential delete --id a", f"POST {GRAPH}/applications/a/removePassword", AZURE),
        (
            "az ad app federated-credential delete",
            f"DELETE {GRAPH}/applications/a/federatedIdentityCredentials/f",
            AZURE,
        ),
        ("az ad group member remove -g g", f"DELETE {GRAPH}/groups/g/members/u/$ref", None),
    ],
)
def test_a_command_and_its_request_meet_the_same_rule(command, line, rule, tmp_path):
    assert (in_shell(command, tmp_path), refusing_rule(request(line))) == (rule, rule)


@pytest.mark.parametrize(
    "host", ["storage", "storage.mtls", "storage.us-central1.rep", "storage-vpc.p", "commondatastorage"]
)
def test_storage_s_xml_api_tells_a_bucket_from_an_object_on_every_host(host):
    host += ".googleapis.com"
    for bucket in (f"{host}/drive", f"drive.{host}", f"{host}/www.example.com"):
        assert refusing_rule(request(f"DELETE {bucket}/")) == BUCKET
        assert refusing_rule(request(f"POST {bucket}/?delete")) == BUCKET
        assert refusing_rule(request(f"DELETE {bucket}/delete-me")) is None
        assert refusing_rule(request(f"PUT {bucket}/list"), READ_ONLY) == "gcloud"


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        (f"POST {SECRET}?$httpMethod=delete", GOOGLE),
        (f"POST {SECRET}?%24httpHeaders=X-HTTP-Method-Override%3ADELETE%0D%0A", GOOGLE),
        (f"POST {SECRET}/versions/1%3Adestroy/", GOOGLE),
        (f"POST {RPC}/DeleteSecret?$httpMethod=GET", GOOGLE),
        ("POST containeranalysis.googleapis.com/grafeas.v1.Grafeas/DeleteNote", GOOGLE),
        (
            "POST compute-vpc.p.googleapis.com/compute/v1/projects/p/zones/z/instanceGroupManagers/m/deleteInstances",
            GOOGLE,
        ),
        ("DELETE www.googleapis.com/storage/v1/b/b", BUCKET),
        ("DELETE www.googleapis.com/drive/../compute/v1/projects/p/global/networks/n", GOOGLE),
        (f"DELETE {STORAGE}/b/o/..", BUCKET),
        ("POST storage.googleapis.com/google.storage.v2.Storage/DeleteBucket", BUCKET),
        ("POST storage.googleapis.com/google.storage.v2.Storage/DeleteObject", None),
        ("POST spanner.googleapis.com/google.spanner.v1.Spanner/DeleteSession", None),
        ("DELETE storage.googleapis.com/upload/storage/v1/b/b/o?upload_id=1", None),
        ("DELETE firebasestorage.googleapis.com/v0/b/b/o/key", None),
        ("DELETE bigquery.googleapis.com/mcp", None),
        ("DELETE www.googleapis.com/drive/v3/files/f", None),
        ("DELETE a.queue.core.windows.net/q/messages/..", AZURE),
        ("DELETE management.usgovcloudapi.net/subscriptions/s/resourcegroups/g", AZURE),
        (f"DELETE {GRAPH}/myorganization/applications(appId='a')", AZURE),
        (f"DELETE {GRAPH}/users/u/messages/m", None),
    ],
)
def test_other_spellings(line, rule):
    assert refusing_rule(request(line)) == rule


@pytest.mark.parametrize("header", ["X_HTTP_Method_Override", "X_HTTP_Method", "X_Method_Override"])
def test_a_method_override_counts_and_hides_nothing(header):
    for url, rule in ((SECRET, GOOGLE), (f"{STORAGE}/b", BUCKET), (f"{GROUPS}/g", AZURE)):
        assert refusing_rule(request(f"POST {url}", **{header: " delete"})) == rule
        assert refusing_rule(request(f"DELETE {url}", **{header: "GET"})) == rule


@pytest.mark.parametrize(
    ("part", "rule"),
    [
        ("DELETE /storage/v1/b/b/o/key HTTP/1.1", None),
        ("DELETE /storage/v1/b/b HTTP/1.1", BUCKET),
        ("delete https://storage.googleapis.com/storage/v1/b/b?x=1", BUCKET),
        ("POST /storage/v1/b/b\r\nX-HTTP-Method-Override: DELETE", BUCKET),
        ("POST /storage/v1/b/b\r\nX-HTTP-Method-Override:\r\n DELETE", UNREADABLE),
        ("DELETE //storage/v1/b/b", UNREADABLE),
        ("POST /batch/storage/v1", UNREADABLE),
        ("GET /storage/v1/b/b\r\n\r\n--cutx\r\n\r\nDELETE /storage/v1/b/b", UNREADABLE),
        ('PATCH /storage/v1/b/b/o/k\r\n\r\n{"contentType": "message/rfc822", "name": "é"}', None),
    ],
)
def test_each_request_of_a_multipart_batch_is_judged(part, rule):
    body = multipart("GET /storage/v1/b/b HTTP/1.1", *[part] * 6)
    assert refusing_rule(request("POST storage.googleapis.com/batch/storage/v1", body, content_type=MULTIPART)) == rule


@pytest.mark.parametrize(
    ("url", "entry", "rule"),
    [
        ("management.azure.com/batch", {"httpMethod": "GET", "url": "/subscriptions/s"}, None),
        ("management.azure.com/batch", {"HttpMethod": "delete", "relativeUrl": "/subscriptions/s/x/y"}, AZURE),
        ("management.azure.com/batch", {"httpMethod": "POST", "url": f"https://{COMPUTE}/x/y/delete"}, AZURE),
        ("management.azure.com/batch", {"httpMethod": "POST", "url": "/batch"}, UNREADABLE),
        ("management.azure.com/batch", {"httpMethod": "GET", "HTTPMETHOD": "DELETE", "url": "/x"}, UNREADABLE),
        (f"{GRAPH}/$batch", {"method": "DELETE", "url": "/me/messages/m"}, None),
        (f"{GRAPH}/$batch/", {"method": "DELETE", "url": "users/u?from=https://x"}, AZURE),
        (f"{GRAPH}/%24batch", {"method": "POST", "url": "/users/u", "headers": {"X-HTTP-Method": "DELETE"}}, AZURE),
    ],
)
def test_each_request_of_a_json_batch_is_judged(url, entry, rule):
    assert refusing_rule(request(f"POST {url}", json_batch(entry))) == rule


@pytest.mark.parametrize(
    ("command", "line", "rule"),
    [
        ("gcloud compute instances list", f"GET {VMS}", None),
        ("gcloud compute instances stop web", f"POST {VMS}/web/stop", "gcloud"),
        (
            "gcloud compute operations wait o",
            "POST compute.googleapis.com/compute/v1/projects/p/global/operations/o/wait",
            None,
        ),
        ("gcloud logging read x", "POST logging.googleapis.com/v2/entries:list", None),
        ("gcloud secrets list", f"POST {RPC}/ListSecrets", None),
        ("gcloud secrets versions access 1", f"GET {SECRET}/versions/1:access", "gcloud"),
        ("gcloud secrets versions access 1", f"POST {RPC}/AccessSecretVersion", "gcloud"),
        ("bq show access", "GET bigquery.googleapis.com/bigquery/v2/projects/p/datasets/access", None),
        ("bq query x", "POST bigquery.googleapis.com/bigquery/v2/projects/p/queries", "gcloud"),
        ("gsutil cp gs://b/key .", f"GET {STORAGE}/b/o/key?alt=media", None),
        ("gcloud storage cp gs://b/key .", f"GET {STORAGE}/b/o/key?alt=media", None),
        ("gcloud storage cp key gs://b/", "POST storage.googleapis.com/upload/storage/v1/b/b/o", "gcloud"),
        ("az group list", f"GET {GROUPS}", None),
        ("az group create -n g", f"PUT {GROUPS}/g", "azure"),
        ("az deployment group what-if", f"POST {GROUPS}/g/providers/Microsoft.Resources/deployments/d/whatIf", None),
        (
            "az storage account keys list",
            f"POST {GROUPS}/g/providers/Microsoft.Storage/storageAccounts/a/listKeys",
            "azure",
        ),
        ("az keyvault secret list", "GET v.vault.azure.net/secrets", None),
        ("az keyvault secret show -n s", "GET v.vault.azure.net/secrets/s", "azure"),
    ],
)
def test_a_read_only_rule_treats_a_command_and_its_request_alike(command, line, rule, tmp_path):
    assert (in_shell(command, tmp_path, READ_ONLY), refusing_rule(request(line), READ_ONLY)) == (rule, rule)


@pytest.mark.parametrize(
    ("allowed", "opened", "closed"),
    [
        ("gcloud compute instances delete", f"DELETE {VMS}/web", f"DELETE {SECRET}"),
        ("gcloud secrets versions destroy", f"POST {SECRET}/versions/1:destroy", f"DELETE {SECRET}"),
        ("gcloud secrets delete", f"DELETE {SECRET}", f"POST {SECRET}/versions/1:destroy"),
        ("gcloud secrets delete --project p", f"DELETE {SECRET}", f"DELETE {SECRET.replace('/p/', '/prod/')}"),
        ("gsutil rb gs://scratch", f"DELETE {STORAGE}/scratch", f"DELETE {STORAGE}/orders"),
        ("az group delete -n Scratch", f"DELETE {GROUPS}/scratch", f"DELETE {GROUPS}/prod"),
        ("az vm delete -g g", f"DELETE {COMPUTE}/virtualMachines/web", f"DELETE {COMPUTE}/disks/web"),
    ],
)
def test_an_allow_opens_its_own_deletion_and_no_other(allowed, opened, closed):
    policy = Policy("mine", commands=(CommandRule("mine", "allow", tuple(allowed.split())),))
    assert refusing_rule(request(opened), policy) is None
    assert refusing_rule(request(closed), policy) in (GOOGLE, BUCKET, AZURE)
