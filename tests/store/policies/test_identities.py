import pytest

from sbx.policy.errors import SbxError
from sbx.policy.identities import Claims, Issuer, SigningKey
from sbx.policy.identity_map import Identities
from sbx.store.policies.parse import parse_policy
from support.issuer import identity_toml


def sandbox_of(subject, text):
    claims = Claims(Issuer("https://issuer.test"), SigningKey(None, ""), ("sbx",), subject, 0, 0)
    return Identities([parse_policy(text, "p.toml")]).find(claims).sandbox


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"issuer": "http://issuer.test"}, "not an https URL"),
        ({"issuer": "https://issuer.test/.well-known/openid-configuration"}, "address of a document"),
        ({"keys": "http://issuer.test/keys"}, "where the keys are"),
        ({"keys": "https://me:secret@issuer.test/keys"}, "where the keys are"),
        ({"keys": "keys.json"}, "where the keys are"),
        ({"token_file": "/token"}, 'needs "keys"'),
        ({"ca_file": "ca.crt"}, "absolute path"),
        ({"ca_file": "/ca.crt", "keys": "kubernetes"}, "only for keys"),
        ({"audience": " "}, "is empty"),
        ({"subject": []}, "is empty"),
        *(({"subject": open_}, "strangers") for open_ in ("*", "repo:*", "repo:acme*", "*:ref:refs/heads/main", "re*")),
        ({"subject": "repository_owner:*"}, "strangers"),
        ({"subject": "repo:acme/a:*, repo:acme/b:*"}, "several subjects"),
        ({"sandbox": "Default"}, "no token"),
        ({"sandbox": "../x"}, "not a valid sandbox name"),
        ({"subjects": "x"}, "subjects"),
    ],
)
def test_a_mistake_is_named(values, message):
    with pytest.raises(SbxError, match=message) as error:
        parse_policy(identity_toml(**values), "p.toml")
    assert "secret" not in str(error.value)


def test_a_kit_or_a_scoped_policy_has_none():
    with pytest.raises(SbxError, match="a kit cannot"):
        parse_policy(identity_toml(), "p.toml", "kit")
    with pytest.raises(SbxError, match="whole daemon"):
        parse_policy('applies_to = "sandbox:ci"\n' + identity_toml(), "p.toml")


def test_the_closest_subject_wins_in_any_order():
    named = {"repo:acme/*": "all", "repo:acme/shop:*": "shop", "repo:acme/shop:[a]?": "odd"}
    tables = [identity_toml(subject=subject, sandbox=sandbox) for subject, sandbox in named.items()]
    for text in ("".join(tables), "".join(tables[::-1])):
        found = [sandbox_of(f"repo:acme/{rest}", text) for rest in ("site", "shop:ab", "shop:[a]?")]
        assert found == ["all", "shop", "odd"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (identity_toml() + identity_toml(sandbox="other"), "equally"),
        (identity_toml(profile="missing"), "no policy defines"),
        (identity_toml() + identity_toml(subject="repo:other/*", profile="strict"), "different profiles"),
    ],
)
def test_an_unclear_mapping_admits_nobody(text, message):
    with pytest.raises(SbxError, match=message):
        sandbox_of("repo:acme/shop", text)
