"""Make config/aws.toml from botocore's service models: python tools/aws_catalog.py > config/aws.toml

Run it after adding a rule for another AWS service, or to learn of new services and operations.
"""

import json

import botocore
from botocore.loaders import Loader

from sbx.apis.aws.catalog import AwsService, Route
from sbx.apis.aws.load_catalog import botocore_model, route_lines
from sbx.apis.request import ApiCall
from sbx.apis.rules import ApiGuard
from sbx.store.policies.packs import all_packs

HEADER = """\
# Made by tools/aws_catalog.py from the service models of botocore (Apache-2.0). Do not edit.
#
# services: the signing name, the endpoint's prefix and the protocols of every service.
# routes: the method, path and distinguishing parameters of each operation of the REST services that the packs guard.
# catch_all_routes: of the other REST services, those that a catch-all rule stops, and those that look like them.
version = 1
"""
GUARD = ApiGuard(all_packs())


def describe(name, model):
    facts = model["metadata"]
    protocols = tuple(facts.get("protocols") or [facts["protocol"]])
    return AwsService(name, facts.get("signingName", facts["endpointPrefix"]), facts["endpointPrefix"], protocols)


def without_dry_run(model):
    inputs = {name: operation.get("input", {}).get("shape") for name, operation in model["operations"].items()}
    return [name for name, shape in inputs.items() if not shape or "DryRun" not in model["shapes"][shape]["members"]]


def routed(services):
    """The REST services that are guarded, and those whose calls are signed just as a guarded one's are."""
    guarded = {service.signing_name for service in services if GUARD.guards(f"aws:{service.name}")}
    return [service.name for service in services if service.is_rest and service.signing_name in guarded]


def caught(name, lines):
    """The routes that a rule bears on, and those that an origin would prefer to one of them."""
    routes = [Route.parse(*pair) for pair in lines.items()]
    ruled = [route for route in routes if GUARD.judge(ApiCall(((f"aws:{name}:{route.operation}",),)))]
    return {
        route.operation: lines[route.operation]
        for route in routes
        if route in ruled or any(one.method == route.method and one.yields_to(route) for one in ruled)
    }


def print_table(title, lines):
    if lines:
        print(f"\n[{title}]")
    for operation, line in lines.items():
        print(f"{operation} = {json.dumps(line)}")


def main():
    names = Loader(include_default_search_paths=False, extra_search_paths=[Loader.BUILTIN_DATA_PATH])
    services = [describe(name, botocore_model(name)) for name in names.list_available_services("service-2")]
    print(f'{HEADER}botocore = "{botocore.__version__}"')
    print("ec2_without_dry_run =", json.dumps(without_dry_run(botocore_model("ec2")), indent=4))
    print("\n[services]")
    for service in services:
        print(f'{service.name} = "{service.signing_name} {service.endpoint} {" ".join(service.protocols)}"')
    for name in (whole := routed(services)):
        print_table(f"routes.{name}", route_lines(botocore_model(name)))
    for name in (service.name for service in services if service.is_rest and service.name not in whole):
        print_table(f"catch_all_routes.{name}", caught(name, route_lines(botocore_model(name))))


if __name__ == "__main__":
    main()
