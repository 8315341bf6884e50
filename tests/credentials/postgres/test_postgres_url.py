import random

import pytest

from sbx.credentials.postgres.url import parse_url
from sbx.policy.errors import SbxError
from support.mangling import mutated

URL = "postgres://app:s3cret@db.test:6543/shop?sslmode=require&application_name=a%20b"


@pytest.mark.parametrize(
    "typed",
    [
        URL,
        f'"{URL}"',
        f"export DATABASE_URL='{URL}'",
        f"DATABASE_URL = {URL}",
        f"A={URL} # prod",
        f'A="{URL}"\t# "prod"',
    ],
)
def test_a_url_as_it_is_pasted(typed):
    url = parse_url(typed)
    assert (str(url.server), url.user, url.password, url.database) == ("db.test:6543", "app", "s3cret", "shop")
    assert (url.ssl_mode, url.query) == ("require", "application_name=a%20b")


def test_a_url_as_a_file_saves_it(sbx):
    sbx("secret", "set", "postgres", input=f"\ufeffDATABASE_URL={URL}\r\n")
    assert "db.test:6543" in sbx("secret", "ls").stdout


@pytest.mark.parametrize(
    ("text", "server", "password", "mode"),
    [
        ("postgresql+asyncpg://app:a@b/c#d@[::1]/shop?ssl=true", "[::1]:5432", "a@b/c#d", "verify-full"),
        ("postgres:///shop?host=db.test&port=1&user=app&password=a+b", "db.test:1", "a+b", "prefer"),
        ("postgres://app@db.test?sslMode=Verify-Full&Password=a", "db.test:5432", "a", "verify-full"),
        ("postgres://app@db.test?requiressl=1&pwd=100%25ab", "db.test:5432", "100%ab", "require"),
        ("postgres://app@db.test?sslaccept=strict", "db.test:5432", "", "verify-full"),
    ],
)
def test_other_spellings(text, server, password, mode):
    url = parse_url(text)
    assert (str(url.server), url.password, url.ssl_mode, url.query) == (server, password, mode, "")


@pytest.mark.parametrize(
    "rest",
    ["a,b/shop", "/shop", "db:0x/shop", "db?sslmode=maybe", "db?sslcrl=/a", "db?sslkey=a", "db/shop?options=a@other"],
)
def test_what_cannot_be_followed_is_refused_without_the_password(rest):
    with pytest.raises(SbxError) as caught:
        parse_url(f"postgres://app:s3cret@{rest}")
    assert "s3cret" not in f"{caught.value} {caught.value.remedy}"


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("@db/shop?channel_binding=required", "channel_binding"),
        ("@db/shop?require_auth=!md-5", "require_auth"),
        ("@db/shop?sslmode=", "sslmode"),
        ("@db/shop?sslmode=require&SSLMODE=disable", "twice"),
        ("@db/shop?sslmod=require", "TLS"),
        ("@db/shop?db_password=s3cret", "login"),
        ("@db/shop?passfile=/a", "passfile"),
        ("@db/shop;", "semicolon"),
        ("@db/shop;password=s3cret", "stray"),
        ("@db/shop?a=b?password=s3cret", "stray"),
        ("100%ab@db/shop", "%25"),
    ],
)
def test_an_error_names_the_cause(rest, cause):
    with pytest.raises(SbxError) as caught:
        parse_url(f"postgres://app:s3cret{rest}")
    said = f"{caught.value} {caught.value.remedy}"
    assert cause in said
    assert "s3cret" not in said


def test_a_damaged_url_is_read_or_refused():
    chance = random.Random(1)
    for _ in range(3000):
        try:
            said = repr(parse_url(mutated(chance, URL.encode()).decode(errors="surrogateescape")))
        except SbxError as error:
            said = f"{error} {error.remedy}"
        assert "s3cret" not in said
