"""Make config/aws.toml from botocore's service models: python tools/aws_catalog.py > config/aws.toml

Run it after adding a rule for another AWS service, or to learn of new services and operations.
"""

import json

import botocore
from botocore.loaders import Loader

from sbx.policy.api_guard import ApiGuard
from sbx.policy.aws_catalog import Service
from sbx.store.aws_catalog import botocore_model, route_lines
from sbx.store.packs import all_packs

HEADER = """\
# Made by tools/aws_catalog.py from the service models of botocore (Apache-2.0). Do not edit.
#
# services: the signing name, the endpoint's prefix and the protocols of every service.
# routes: the method, path and distinguishing parameters of each operation of the REST services that the packs guard.
version = 1
"""


def describe(name, model):
    facts = model["metadata"]
    protocols = tuple(facts.get("protocols") or [facts["protocol"]])
    return Service(name, facts.get("signingName", facts["endpointPrefix"]), facts["endpointPrefix"], protocols)


def without_dry_run(model):
    inputs = {name: operation.get("input", {}).get("shape") for name, operation in model["operations"].items()}
    return [name for name, shape in inputs.items() if not shape or "DryRun" not in model["shapes"][shape]["members"]]


def routed(services):
    """The REST services that are guarded, and those whose calls are signed just as a guarded one's are."""
    guard = ApiGuard(all_packs())
    guarded = {service.signing_name for service in services if guard.guards(f"aws:{service.name}")}
    return [service.name for service in services if service.is_rest and service.signing_name in guarded]


def main():
    names = Loader(include_default_search_paths=False, extra_search_paths=[Loader.BUILTIN_DATA_PATH])
    services = [describe(name, botocore_model(name)) for name in names.list_available_services("service-2")]
    print(f'{HEADER}botocore = "{botocore.__version__}"')
    print("ec2_without_dry_run =", json.dumps(without_dry_run(botocore_model("ec2")), indent=4))
    print("\n[services]")
    for service in services:
        print(f'{service.name} = "{service.signing_name} {service.endpoint} {" ".join(service.protocols)}"')
    for name in routed(services):
        print(f"\n[routes.{name}]")
        for operation, line in route_lines(botocore_model(name)).items():
            print(f"{operation} = {json.dumps(line)}")


if __name__ == "__main__":
    main()
