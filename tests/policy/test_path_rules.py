"""Rules on paths: those of HTTP requests, and those of mounts."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.policy.engine import Engine
from sbx.policy.errors import SbxError
from sbx.policy.filesystem import literal_pattern, parse_file_pattern
from sbx.policy.globs import Glob
from sbx.policy.model import FilesystemRule, Governance, Policy, Subject
from sbx.policy.network.hosts import Target
from sbx.policy.network.http_rules import parse_path_pattern
from support.engines import allow, deny, view

API = Target("api.example.com", 443)
PUBLIC_ONLY = allow(API.host, methods=("GET",), paths=("/public/**",))
NO_ADMIN = deny(API.host, methods=("ANY",), paths=("/admin/**",))


@pytest.mark.parametrize("path", ["/public", "/public/a/b?next=/../x", "/PUBLIC/a", "/public/@scope%2fname"])
def test_an_http_allow_admits_its_paths_and_head_goes_with_get(path):
    verdicts = [view(PUBLIC_ONLY).request(API, method, path).allowed for method in ("GET", "HEAD", "POST")]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize(
    "path",
    [
        "/publicity",
        "/public/../admin",
        "/public/%2e%2E/admin",
        "/public/..%2fadmin",
        "/public/%252e%252e/admin",
        "/public/..;/admin",
        "/public/..\\admin",
        "/public//../admin",
        "/admin/../public/a",
        "/admin#/../public",
    ],
)
def test_an_http_allow_admits_no_path_that_an_origin_could_read_as_another(path):
    assert not view(PUBLIC_ONLY).request(API, "GET", path).allowed


@pytest.mark.parametrize(
    "path", ["/admin", "/Admin/x", "//admin/", "/./admin", "/x/../admin", "/%61dmin", "/admin;v=1", "/admin%00.png"]
)
def test_an_http_deny_holds_under_every_reading(path):
    assert view(allow(API.host), NO_ADMIN).request(API, "GET", path).rule_id == "denying"


def test_how_host_rules_and_http_rules_combine():
    assert view(allow(API.host), PUBLIC_ONLY).request(API, "POST", "/other").allowed
    assert view(allow(API.host), NO_ADMIN).request(API, "POST", "/administer").allowed
    assert not view(deny(API.host), PUBLIC_ONLY).request(API, "GET", "/public").allowed
    assert not view(NO_ADMIN).connect(API).allowed
    read = [
        view(*rules).must_read(API) for rules in ([PUBLIC_ONLY], [allow("**"), NO_ADMIN], [allow("**"), PUBLIC_ONLY])
    ]
    assert read == [True, True, False]


@pytest.mark.parametrize("path", ["v1/**", "/a?b=1", "/a#b", "/a%20b", "/a/../b", "/a//b", "/" + "{a,b}" * 7])
def test_an_http_path_that_cannot_match_is_refused(path):
    with pytest.raises(SbxError):
        parse_path_pattern(path)


@given(
    st.lists(st.sampled_from(["a", "b", "*", "**", "a*"]), max_size=5),
    st.lists(st.sampled_from(["a", "b", "ab"]), max_size=6),
)
def test_a_glob_agrees_with_a_regular_expression(globs, path):
    expression = "".join("(/[^/]+)*" if glob == "**" else "/" + glob.replace("*", "[^/]*") for glob in globs)
    assert Glob("/".join(globs)).matches(path) == bool(re.fullmatch(expression, "".join(f"/{part}" for part in path)))


def test_many_double_stars_do_not_take_exponential_time():
    assert not Glob("/**/a" * 30 + "/b").matches(["a"] * 500)


def mounts(*rules, **options):
    engine = Engine([Policy("mounts", filesystem=rules)], home="/home/[me]", **options)
    return lambda path, action="read": engine.filesystem(Subject(), path, action).allowed


@pytest.mark.parametrize(
    ("pattern", "covered", "not_covered"),
    [
        ("/data", "/data", "/data/a /database /"),
        ("/data/*", "/data/a /data/.env", "/data /data/a/b"),
        ("/data/**", "/data /data/a/b", "/database /Data"),
        ("~/src/**", "/home/[me]/src/app", "/home/m/src/app /src"),
        ("/{srv,opt}/app", "/srv/app /opt/app", "/usr/app"),
    ],
)
def test_what_a_filesystem_allow_covers(pattern, covered, not_covered):
    may = mounts(FilesystemRule("r", "allow", (pattern,)))
    assert list(filter(may, f"{covered} {not_covered}".split())) == covered.split()


def test_a_filesystem_deny_wins_and_covers_all_below_it():
    everything = FilesystemRule("all", "allow", ("**",))
    may = mounts(everything, FilesystemRule("keys", "deny", ("~/.ssh", "**/.env")))
    assert list(filter(may, ["/home/[me]/.ssh/id", "/app/.env", "/app/.envrc"])) == ["/app/.envrc"]
    may = mounts(everything, FilesystemRule("etc", "deny", ("/etc",), actions=("write",)))
    assert (may("/etc/hosts", "read"), may("/etc/hosts", "write")) == (True, False)
    assert not mounts(everything, governance=Governance("acme"))("/app")
    assert not mounts()("/app")


@pytest.mark.parametrize("pattern", ["src/**", "$HOME/src", "~other/src", "/a/../b", "", "C:\\src"])
def test_a_file_pattern_that_cannot_match_is_refused(pattern):
    with pytest.raises(SbxError, match="can never match"):
        parse_file_pattern(pattern)


@given(st.text("a*?[]{},!", min_size=1, max_size=8), st.text("a*?[]{},!", min_size=1, max_size=8))
def test_a_literal_pattern_matches_its_own_name_and_no_other(name, other):
    glob = Glob(literal_pattern(name))
    assert (glob.matches([name]), glob.matches([other])) == (True, other == name)


@pytest.mark.parametrize("name", ["{a,b}", "x{a,b}y", "{,}", "[{a,b}]"])
def test_braces_in_a_literal_pattern_are_no_choice(name):
    assert Glob(literal_pattern(name)).matches([name])
