"""The list of API families. A new family is one line here, and one module under `apis/`.

The list is here, below `apis/`, because rule files and settings are checked against it without loading any family.
"""

from typing import NamedTuple


class FamilyEntry(NamedTuple):
    """What rule files, settings and the guard need to know of an API family."""

    # The module under `apis/` whose `FAMILY` is the `ApiFamily`.
    module: str
    # An operation as a rule's `api` names it. Its first part is the family's name, and all have as many parts.
    example: str
    # The setting that registers further hosts of this API, and its help.
    setting: str
    meaning: str
    # The conditions that a call's target can meet.
    conditions: tuple[str, ...] = ()
    # The programs that call this API, with `|` between them. Once one is allowed or approved, its calls pass.
    clients: str = ""
    # The commands that a read-only rule stops in a shell, where the family's module in `guard/rules/writes/` does not
    # know one for a read. With none, the family cannot be made read-only.
    writers: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.example.partition(":")[0]


_TERRAFORMS = "terraform|tofu|terragrunt"
_KUBE_TOOLS = "kubectl|oc|k|helm|helmfile"
_FOR_ANY_API = f"{_TERRAFORMS}|pulumi|cdktf|terraspace|eksctl|kops"
_POSTGRES_CLIENTS = (
    "psql|pgcli|dropdb|pg_restore|alembic|django-admin|flask|yoyo|dbt|prisma|drizzle-kit|knex|sequelize|typeorm"
    "|node-pg-migrate|rails|rake|artisan|migrate|goose|dbmate|atlas|sqitch|diesel|sqlx"
)

API_FAMILIES = [
    FamilyEntry(
        "aws.family",
        "aws:ec2:TerminateInstances",
        "wire.aws_endpoints",
        "Further hosts that speak AWS's API, always decrypted",
        conditions=("aws_account", "aws_profile", "aws_region"),
        clients=f"aws|cdk|sam|serverless|sls|sst|amplify|eb|ecs-cli|aws-nuke|cloud-nuke|s3cmd|s5cmd|rclone|{_FOR_ANY_API}",
        writers=(f"aws|{_TERRAFORMS}",),
    ),
    FamilyEntry(
        "kubernetes.family",
        "kubernetes:DELETE",
        "wire.kubernetes_servers",
        "Kubernetes API servers, always decrypted",
        conditions=("kube_context", "kube_namespace"),
        clients=f"{_KUBE_TOOLS}|flux|velero|{_FOR_ANY_API}",
        writers=(f"{_KUBE_TOOLS}|{_TERRAFORMS}",),
    ),
    FamilyEntry(
        "git.family", "git:DeleteRef", "wire.git_hosts", "Hosts of git repositories, always decrypted", clients="git"
    ),
    FamilyEntry(
        "github.family",
        "github:DeleteRepository",
        "wire.github_hosts",
        "GitHub's own hosts or Enterprise servers, always decrypted",
        clients=f"gh|git|{_TERRAFORMS}|pulumi",
        writers=("gh", "git push", _TERRAFORMS),
    ),
    FamilyEntry(
        "gcloud.family",
        "gcloud:compute:Delete",
        "wire.gcloud_endpoints",
        "Further hosts that speak Google Cloud's APIs, always decrypted",
        clients=f"gcloud|gsutil|bq|firebase|rclone|{_FOR_ANY_API}",
        writers=(f"gcloud|gsutil|bq|{_TERRAFORMS}",),
    ),
    FamilyEntry(
        "azure.family",
        "azure:Delete",
        "wire.azure_endpoints",
        "Further hosts that speak Azure's APIs, always decrypted",
        clients=f"az|azd|azcopy|rclone|{_FOR_ANY_API}",
        writers=(f"az|azd|{_TERRAFORMS}",),
    ),
    FamilyEntry(
        "postgres.family",
        "postgres:DROP",
        "wire.postgres_servers",
        "Postgres servers, which are then reached only by a stored URL",
        clients=_POSTGRES_CLIENTS,
        writers=("sql", "psql|pgcli|createdb|dropdb|createuser|dropuser|pg_restore"),
    ),
]


def entry_of(name: str) -> FamilyEntry:
    """The family of this name, or the one that an operation or a service belongs to."""
    return next(entry for entry in API_FAMILIES if entry.name == name.partition(":")[0])


def families_called_by(program: str) -> list[FamilyEntry]:
    return [entry for entry in API_FAMILIES if program in entry.clients.split("|")]


def read_only_families() -> list[str]:
    return [entry.name for entry in API_FAMILIES if entry.writers]
