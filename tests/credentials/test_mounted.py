"""Secrets and a CA that are mounted as files."""

import datetime
import os

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from sbx.credentials import mounted
from sbx.credentials.bindings import SecretSource
from sbx.policy.errors import SbxError
from sbx.store import ca
from support.pods import project

SHOP = '[[secrets]]\nenv = "SHOP_KEY"\nplaceholder = "sbx-shop-key"\nhosts = ["origin.test"]\nfile = "shop"\n'


def mount(state, description, **values):
    project(state / "mounted-secrets", {"secrets.toml": description, "shop": "hunter2", **values})


def mount_ca(state, authority):
    project(state / "ca", {"ca.pem": authority.cert_pem.bytes(), "ca-key.pem": authority.private_key_pem.bytes()})


def test_a_running_daemon_takes_a_new_value_and_a_new_ca(sbx, tls_origin, authority):
    sbx.write_policy(allow=["origin.test", "localhost"])
    mount(sbx.home, SHOP)
    sbx.start("--upstream-ca", authority.file)
    for value, key_type in (("hunter2", trustme.KeyType.ECDSA), ("swordfish", trustme.KeyType.RSA)):
        mount(sbx.home, SHOP, shop=f"\ufeff{value}\r\n")
        mount_ca(sbx.home, trustme.CA(key_type=key_type))
        done = sbx.curl("--cacert", sbx.home / "ca" / "ca.pem", "-H", "X-Key: sbx-shop-key", tls_origin.url())
        assert done.stdout == "hello", done.stderr
        assert tls_origin.requests[-1].headers["X-Key"] == value
        assert value not in sbx.output()


def test_a_file_saved_on_windows_describes_services_and_scopes(state):
    text = f'# Ours\n{SHOP}sandbox = "ci"\n[[secrets]]\nservice = " GitHub "\nfile = "shop"\n'
    mount(state, "\ufeff" + text.replace("\n", "\r\n"))
    index = SecretSource().current()
    assert [secret.name for secret in index.secrets_for("ci")] == ["github", "SHOP_KEY"]
    assert [secret.name for secret in index.secrets_for("agents")] == ["github"]


def test_a_description_that_stops_loading_is_reported_and_the_last_good_one_serves(state):
    mount(state, SHOP)
    source = SecretSource()
    before, stamps = source.current(), source.stamps()
    mount(state, SHOP + "host = 1\n")
    assert 'unknown key "host"' in str(source.mounted_problem())
    assert source.current() == before and source.stamps() != stamps
    project(state / "mounted-secrets", {})
    assert (source.current().secrets, source.mounted_problem()) == ((), None)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        (SHOP.replace('"shop"', '"hunter2"'), "the file of SHOP_KEY cannot be read"),
        (SHOP.replace('"shop"', '"hunter2\\u0000"'), "the file of SHOP_KEY cannot be read"),
        (SHOP.replace('"shop"', '"empty"'), "is empty"),
        (SHOP.replace("sbx-shop-key", "sbx-{rand}"), "must be fixed text"),
        (SHOP.replace("origin.test", "*.com"), "too wide"),
        (SHOP + 'value = "hunter2"\n', 'unknown key "value"'),
        (SHOP + SHOP, "given twice"),
        (SHOP + SHOP.replace("SHOP_KEY", "OTHER"), "same placeholder"),
        ('[[secrets]]\nfile = "shop"\n', '"service" or "env"'),
        ('[[secrets]]\nservice = "aws"\nfile = "shop"\n', "cannot be mounted"),
    ],
)
def test_a_bad_description_is_refused_with_its_line_and_no_value(state, description, cause):
    mount(state, description, empty="")
    with pytest.raises(SbxError, match=r"secrets\.toml:\d") as raised:
        mounted.load()
    assert cause in str(raised.value) and "hunter2" not in f"{raised.value} {raised.value.remedy}"


def test_a_servers_certificate_is_not_taken_for_a_ca(state):
    leaf = trustme.CA().issue_cert("origin.test")
    project(state / "ca", {"ca.pem": leaf.cert_chain_pems[0].bytes(), "ca-key.pem": leaf.private_key_pem.bytes()})
    with pytest.raises(SbxError, match="not the certificate of a CA"):
        ca.load()


def test_an_expired_ca_is_refused(state):
    mount_ca(state, trustme.CA())
    authority = ca.load()
    name, past = authority.certificate.subject, datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    builder = x509.CertificateBuilder(name, name, authority.key.public_key(), 1, past, past.replace(year=2021))
    expired = builder.add_extension(x509.BasicConstraints(True, None), True).sign(authority.key, hashes.SHA256())
    (state / "ca" / "ca.pem").write_bytes(expired.public_bytes(serialization.Encoding.PEM))
    with pytest.raises(SbxError, match="has expired"):
        ca.load()


def test_a_client_that_trusts_the_root_of_an_intermediate_ca_is_served(sbx, tls_origin, authority, tmp_path):
    sbx.write_policy(allow=["origin.test", "localhost"])
    mount(sbx.home, SHOP)
    (root := trustme.CA()).cert_pem.write_to_path(tmp_path / "root.pem")
    mount_ca(sbx.home, root.create_child_ca())
    sbx.start("--upstream-ca", authority.file)
    assert sbx.curl("--cacert", tmp_path / "root.pem", tls_origin.url()).stdout == "hello"


def test_a_misnamed_description_and_a_late_value_are_problems_until_they_are_mended(state):
    (folder := state / "mounted-secrets").mkdir(parents=True)
    (folder / "secret.toml").write_text(SHOP)
    source = SecretSource()
    assert "no secrets.toml" in str(source.mounted_problem())
    (folder / "secret.toml").rename(folder / "secrets.toml")
    os.utime(folder / "secrets.toml", (1, 1))
    assert "cannot be read" in str(source.mounted_problem())
    (folder / "shop").write_text("hunter2")
    assert (source.mounted_problem(), len(source.current().secrets)) == (None, 1)
