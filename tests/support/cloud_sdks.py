"""A program for a sandbox: it makes calls with Google's and Azure's SDKs, and prints how each ended as JSON.

Every client gets a fixed token, so that none looks for a metadata server.
"""

import json
import os
import sys


def google_calls():
    from google.cloud import secretmanager, storage
    from google.oauth2.credentials import Credentials
    from googleapiclient import discovery

    login = Credentials(os.environ["GOOGLE_OAUTH_ACCESS_TOKEN"])
    client = storage.Client("p", login)
    bucket = client.bucket("orders")
    compute = discovery.build("compute", "v1", credentials=login)
    place = {"project": "p", "zone": "z"}
    vms, groups = compute.instances(), compute.instanceGroupManagers()
    rpc = secretmanager.SecretManagerServiceClient(credentials=login)
    secret = "projects/p/secrets/s"

    def storage_batch(*calls):
        with client.batch():
            for call in calls:
                call()

    def compute_batch(*requests):
        batch = compute.new_batch_http_request()
        for request in requests:
            batch.add(request)
        batch.execute()

    def overridden():
        request = vms.delete(**place, instance="web")
        request.method, request.headers["X-HTTP-Method-Override"] = "POST", "DELETE"
        request.execute()

    return {
        "list": vms.list(**place).execute,
        "stop": vms.stop(**place, instance="web").execute,
        "delete": vms.delete(**place, instance="web").execute,
        "override": overridden,
        "post": groups.deleteInstances(**place, instanceGroupManager="m", body={}).execute,
        "batch": lambda: compute_batch(vms.list(**place), vms.delete(**place, instance="web")),
        "batch of reads": lambda: compute_batch(vms.list(**place), vms.get(**place, instance="web")),
        "object": bucket.blob("a/b.csv").delete,
        "bucket": bucket.delete,
        "batch of objects": lambda: storage_batch(bucket.blob("a").delete, bucket.blob("b").delete),
        "batch with bucket": lambda: storage_batch(bucket.blob("a").delete, bucket.delete),
        "grpc get": lambda: rpc.get_secret(name=secret, timeout=30),
        "grpc delete": lambda: rpc.delete_secret(name=secret, timeout=30),
        "grpc destroy": lambda: rpc.destroy_secret_version(name=f"{secret}/versions/1", timeout=30),
    }


def azure_calls():
    from azure.core.credentials import AccessToken
    from azure.core.rest import HttpRequest
    from azure.mgmt.resource.resources import ResourceManagementClient
    from azure.storage.blob import ContainerClient

    class Login:
        def get_token(self, *scopes, **options):
            return AccessToken(os.environ["AZURE_ACCESS_TOKEN"], 4_000_000_000)

    manager = ResourceManagementClient(Login(), "s")
    container = ContainerClient("https://shop.blob.core.windows.net", "orders", "sig=fixed")
    group = "/subscriptions/s/resourcegroups/prod"

    def post(path, **options):
        manager.send_request(HttpRequest("POST", path, **options)).raise_for_status()

    def batch(method):
        post("/batch", json={"requests": [{"httpMethod": one, "url": group} for one in ("GET", method)]})

    return {
        "get": lambda: manager.resource_groups.get("prod"),
        "create": lambda: manager.resource_groups.create_or_update("new", {"location": "westeurope"}),
        "delete": lambda: manager.resource_groups.begin_delete("prod"),
        "override": lambda: post(group, headers={"X-HTTP-Method": "DELETE"}),
        "post": lambda: post(f"{group}/providers/Microsoft.Compute/virtualMachineScaleSets/web/delete"),
        "batch": lambda: batch("DELETE"),
        "batch of reads": lambda: batch("GET"),
        "properties": container.get_container_properties,
        "container": container.delete_container,
        "batch of blobs": lambda: container.delete_blobs("a", "b"),
        "batch of tiers": lambda: container.set_standard_blob_tier_blobs("Cool", "a", "b"),
    }


def outcome(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "done"


if __name__ == "__main__":
    calls = {"gcloud": google_calls, "azure": azure_calls}[sys.argv[1]]()
    print(json.dumps({name: outcome(call) for name, call in calls.items()}))
