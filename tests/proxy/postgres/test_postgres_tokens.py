import psycopg
import pytest

from support.issuer import TokenIssuer


@pytest.mark.daemon
def test_a_login_may_carry_an_oidc_token(sbx, postgres, authority, closing):
    issuer = closing(TokenIssuer(authority))
    sbx.write_policy(allow=["localhost"], text=issuer.toml())
    sbx("secret", "set", "postgres", "--sandbox", "ci", input=postgres.url())
    placeholder = sbx.json("secret", "ls")["secrets"][0]["placeholder"]
    sbx.start()

    def connect(token):
        return psycopg.connect(f"postgresql://app:{placeholder}~oidc~{token}@127.0.0.1:{sbx.port}/postgres")

    with connect(issuer.token()) as connection:
        assert connection.execute("SELECT current_user").fetchall() == [("app",)]
    with pytest.raises(psycopg.OperationalError, match="has expired"):
        connect(issuer.token(exp=1))
    assert sbx.logged("allowed", sandbox_id="ci")
