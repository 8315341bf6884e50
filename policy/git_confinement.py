"""Git's confinement: the repositories and branches that a sandbox may write to. All other writes are refused."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .commands import fits
from .errors import SbxError
from .model import Decision, GitRule, Policy, Verdict
from .network.host_set import is_listed
from .network.hosts import Target
from .network.patterns import parse_pattern
from .text import printable

RULE = "git-confined"
BRANCHES = "refs/heads/"

_URL = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>\[[^]]*\]|[^/:]+)(?P<port>:\d+(?=/))?[/:]+(?P<path>.+)"
)
_HTTP = ("http", "https")
_OTHER_SCHEMES = ("git", "ssh", "git+ssh", "ssh+git")
# The host of a forge's HTTPS, for its other names.
_WEB_HOSTS = {
    **dict.fromkeys(("ssh.github.com", "www.github.com"), "github.com"),
    **{f"altssh.{host}": host for host in ("gitlab.com", "bitbucket.org")},
}
_AS_IT_SHOULD_BE = "write HOST/OWNER/REPO, as in github.com/acme/app"
_PATH = re.compile(r"[\w.*~ +-]+(/[\w.*~ +-]+)*")
# What git refuses in a ref's name. A server that let one through might take it for another ref.
_BAD_REF = re.compile(r"\.\.|//|/\.|@\{|[\x00-\x20\x7f~^:?\[\\]|[/.]$|\.lock(/|$)")


class Repository(NamedTuple):
    """A repository as a request names it. `path` is in lower case with no `.git`, and empty if it cannot be told."""

    server: Target
    path: str

    def __str__(self) -> str:
        return f"{self.server.host if self.server.port in (80, 443) else self.server}/{self.path or '?'}"


def parse_repository(text: str) -> str:
    """`HOST/OWNER/REPO`, or an HTTP or ssh URL of it, in normal form. No error quotes it, as it may hold a token."""
    from urllib.parse import unquote

    found = _URL.fullmatch(text.strip().lower())
    if not found or found["scheme"] not in (None, *_HTTP, *_OTHER_SCHEMES) or _is_two(found["path"]):
        raise SbxError("that is not one repository", _AS_IT_SHOULD_BE)
    path = unquote(found["path"]).rstrip("/").removesuffix(".git")
    if not _PATH.fullmatch(path) or {".", "..", "-"} & set(path.split("/")):
        raise SbxError("that is not the path of a repository", _AS_IT_SHOULD_BE)
    # Only an HTTP port is one that the proxy can read.
    has_own_port = found["scheme"] in (None, *_HTTP) and found["port"] not in (None, ":443", ":80")
    host = parse_pattern(_WEB_HOSTS.get(found["host"], found["host"]) + (found["port"] if has_own_port else ""))
    is_plain_name = host.kind == "name" and "." not in host.host and host.host != "localhost"
    is_ssh_alias = is_plain_name and found["scheme"] not in _HTTP and not has_own_port
    if host.kind in ("wildcard", "everything") or is_ssh_alias or host.host == "ssh.dev.azure.com":
        raise SbxError("a repository begins with the name of the one host that serves it by HTTPS", _AS_IT_SHOULD_BE)
    if host.host == "github.com" and path.count("/") != 1:
        remedy = "write github.com/OWNER/REPO, or OWNER/* for all"
        raise SbxError("a repository on GitHub has an owner and a name", remedy)
    return f"{host}/{path}"


def _is_two(path: str) -> bool:
    """Whether a second repository follows. A space alone may be part of a project's name."""
    return re.search(r"[\s,]\S*\.\S*[/:]", path) is not None


def parse_branches(text: str) -> list[str]:
    """The patterns in a text, which commas separate."""
    if "{" in text or text.strip().startswith("!"):
        raise SbxError(f'"{printable(text, 100)}" has a wildcard that is not known', "list each branch; only * is one")
    return [_parse_branch(part) for part in text.split(",")]


def _parse_branch(text: str) -> str:
    pattern = text.strip().removeprefix(BRANCHES)
    if pattern.startswith("refs/"):
        raise SbxError(f'"{printable(pattern, 100)}" is no branch, and only branches can be named')
    if not pattern or _BAD_REF.search(f"/{pattern}") or "|" in pattern or not pattern.isprintable():
        raise SbxError(f'"{printable(pattern, 100)}" cannot match a branch', "write its name, with * for any text")
    return pattern


class Confinement:
    """The entries of each policy that has some. Those of one policy add up, and every such policy must agree."""

    def __init__(self, policies: Iterable[Policy]) -> None:
        self.policies = [policy for policy in policies if policy.git]
        self._servers = tuple({rule.repository.partition("/")[0]: None for one in self.policies for rule in one.git})
        self._hosts = tuple(str(parse_pattern(server)._replace(port=None)) for server in self._servers)

    def __bool__(self) -> bool:
        return bool(self.policies)

    def names_server(self, target: Target) -> bool:
        return is_listed(self._servers, target)

    def names_host(self, target: Target) -> bool:
        """As `names_server`, on any port, so that ssh is among them."""
        return is_listed(self._hosts, target)

    def decide(self, repository: Repository, ref: str | None = None) -> Decision | None:
        """Judge a change of a ref, or with no ref any other write to a repository. None if nothing is confined."""
        allowed = None
        for policy in self.policies:
            named = [rule for rule in policy.git if _names(rule, repository)]
            fitting = [rule for rule in named if ref is None or _has_ref(rule, ref)]
            if not named:
                listed = ", ".join(dict.fromkeys(rule.repository for rule in policy.git))
                return _refusal(policy, policy.git[0], f"this sandbox may write only to {listed}")
            if not fitting:
                listed = ", ".join(branch for rule in named for branch in rule.branches)
                return _refusal(policy, named[0], f"this sandbox may change only the branches {listed}")
            allowed = allowed or Decision(Verdict.ALLOW, RULE, "", fitting[0].id, policy.name, policy.source)
        return allowed

    def refuse(self, reason: str) -> Decision | None:
        """The refusal of a write that no entry can allow. None if nothing is confined."""
        return _refusal(self.policies[0], self.policies[0].git[0], reason) if self.policies else None


def _names(rule: GitRule, repository: Repository) -> bool:
    server, _, pattern = rule.repository.partition("/")
    return bool(repository.path) and is_listed((server,), repository.server) and fits(pattern, repository.path)


def _has_ref(rule: GitRule, ref: str) -> bool:
    is_branch = ref.startswith(BRANCHES) and not _BAD_REF.search(ref)
    return is_branch and any(fits(pattern, ref.removeprefix(BRANCHES)) for pattern in rule.branches)


def _refusal(policy: Policy, rule: GitRule, reason: str) -> Decision:
    return Decision(Verdict.DENY, RULE, reason, rule.id, policy.name, policy.source)
