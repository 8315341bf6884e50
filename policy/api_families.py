"""The list of API families. A new family is one line here, and one module under `apis/`.

The list is here, below `apis/`, because rule files and settings are checked against it without loading any family.
"""

from typing import NamedTuple


class FamilyEntry(NamedTuple):
    """What rule files and settings need to know of an API family."""

    # The module under `apis/` whose `FAMILY` is the `ApiFamily`.
    module: str
    # An operation as a rule's `api` names it. Its first part is the family's name, and all have as many parts.
    example: str
    # The setting that registers further hosts of this API, and its help.
    setting: str
    meaning: str

    @property
    def name(self) -> str:
        return self.example.partition(":")[0]


API_FAMILIES = [
    FamilyEntry("aws.family", "aws:ec2:TerminateInstances", "wire.aws_endpoints", "Further hosts that speak AWS's API"),
    FamilyEntry("kubernetes", "kubernetes:DELETE", "wire.kubernetes_servers", "Kubernetes API servers"),
]
