"""Which of Google's services a host or a request is for, and the lists of config/gcloud.toml."""

from __future__ import annotations

import re
from functools import cache, lru_cache

from ...policy.commands import fits
from ...policy.network.hosts import Target
from ...store.policies.packs import shipped_table

_DOMAIN = ".googleapis.com"
# A regional or private endpoint has its region, or its own name, beside the service's.
_QUALIFIER = re.compile(r"^(?:[a-z]+-[a-z]+\d+|us|eu|content)-")
_STORAGE = re.compile(
    r"(?:(?P<bucket>.+)\.)?(?:commondata)?storage(?:-[\w-]+)?(?:\.mtls|\.p|\.[\w-]+\.rep(?:\.mtls)?)?\.googleapis\.com"
)
_VERSION = re.compile(r"v\d\w*|alpha|beta|stable|preview|\d{4}-\d\d-\d\d\S*")
_SERVICE = re.compile(r"[a-z][a-z0-9-]{0,62}")
UNKNOWN_SERVICE = "unknown"


def is_in(key: str, name: str) -> bool:
    return fits(_patterns(key), name)


def is_version(step: str) -> bool:
    return bool(_VERSION.fullmatch(step))


@lru_cache(maxsize=1024)
def service_of_host(target: Target) -> str | None:
    """None for a host that is not Google's, and an empty string for one that serves many services."""
    if not target.host.endswith(_DOMAIN):
        return None
    if _STORAGE.fullmatch(target.host):
        return "storage"
    first, *others = target.host.removesuffix(_DOMAIN).split(".")
    name = _QUALIFIER.sub("", first)
    # A Private Service Connect host is SERVICE-ENDPOINT.p.googleapis.com.
    name = name.partition("-")[0] if others == ["p"] else name
    return "" if name in ("www", "content", "private", "restricted") else name


def bucket_in(target: Target) -> str:
    """The bucket whose own host this is, as in Storage's XML API, or an empty string."""
    found = _STORAGE.fullmatch(target.host)
    return (found["bucket"] or "") if found else ""


def service_of(target: Target, steps: tuple[str, ...]) -> str:
    """`steps` are those of the path. Storage's JSON API is known by its path on any host."""
    steps = steps[1:] if steps[:1] in (("upload",), ("download",), ("resumable",), ("batch",)) else steps
    in_path = steps[0] if steps and _SERVICE.fullmatch(steps[0]) and not is_version(steps[0]) else ""
    name = service_of_host(target) or in_path
    return name if _SERVICE.fullmatch(name) else UNKNOWN_SERVICE


def command_word(service: str) -> str:
    return str(shipped_table("gcloud").values["commands"].get(service, service))


@cache
def _patterns(key: str) -> str:
    return "|".join(shipped_table("gcloud").values[key].split())
