"""Telling a domain with one owner from one below which anyone can get a name."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from publicsuffixlist import PSLFILE, PublicSuffixList  # type: ignore[import-untyped,unused-ignore]

from ..policy.network.hosts import to_ascii
from ..policy.network.patterns import HostPattern
from . import files, paths
from .toml_reader import read_toml


def has_one_owner(domain: str) -> bool:
    """False for a public suffix, and anywhere in a registered domain that is known to host others."""
    registered = _registries().privatesuffix(domain)
    return registered is not None and registered not in _hosting_domains()


def fits_strangers(pattern: HostPattern) -> bool:
    """Whether a wildcard covers names that anyone can get."""
    fixed = re.split(r"[*?\]]", pattern.host)[-1].partition(".")[2]
    return pattern.kind == "everything" or (pattern.kind == "wildcard" and not has_one_owner(fixed))


@cache
def _registries() -> Any:
    return PublicSuffixList(only_icann=True)


@cache
def _hosting_domains() -> frozenset[str]:
    """Ours, and each registered domain with a part in the list's private section, as s3.amazonaws.com is."""
    path = paths.shipped("shared-hosting.toml")
    ours = read_toml(files.read_text(path), path).texts("domains")
    private = files.read_text(PSLFILE).partition("===BEGIN PRIVATE DOMAINS===")[2].splitlines()
    listed = (to_ascii(line.split()[0].lstrip("*!.")) for line in private if line.strip() and not line.startswith("//"))
    return frozenset(_registries().privatesuffix(domain) for domain in (*ours, *listed))
