"""Real git, against a real git server, with only a placeholder."""

import random

import pytest

from support.git_origin import serve_git

TOKEN = "ghp_realtoken5f2c9a"


@pytest.fixture
def remote(tls_origin, tmp_path):
    return serve_git(tls_origin, tmp_path, TOKEN)


@pytest.fixture
def git(box, tls_origin, tmp_path):
    box.secret("set", "github", "--host", f"origin.test:{tls_origin.port}", value=TOKEN)
    (tmp_path / "work").mkdir()

    def run(*arguments, check=True):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.test")
        variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(tmp_path)}
        return box.run("git", *identity, *arguments, cwd=tmp_path / "work", env=variables, check=check)

    run("init", "-q", "-b", "main")
    run("commit", "--allow-empty", "-m", "first")
    return run


def test_git_pushes_and_fetches_with_only_a_placeholder(box, git, remote, tls_origin, tmp_path):
    url = tls_origin.url("/repo.git")
    # Past git's buffer of 1 MiB, a push is sent in chunks.
    content = random.Random(1).randbytes(2 << 20)
    (tmp_path / "work" / "large").write_bytes(content)
    git("add", ".")
    git("commit", "-m", "second")
    git("push", url, "main")
    git("clone", url, tmp_path / "copy")
    assert (tmp_path / "copy" / "large").read_bytes() == content
    assert (remote / "refs/heads/main").read_text() == git("rev-parse", "HEAD").stdout
    assert TOKEN not in str(box.env)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_the_users_own_credential_helper_never_saves_the_placeholder(box, git, remote, tls_origin, tmp_path):
    git("config", "--global", "credential.helper", "store")
    git("push", tls_origin.url("/repo.git"), "main")
    # Git does save the login of the proxy, which shows that the helper was in use.
    saved = (tmp_path / ".git-credentials").read_text()
    assert (box.name in saved, box.env["GH_TOKEN"] in saved) == (True, False)


def test_a_placeholder_works_in_the_url(box, git, remote, tls_origin):
    git("push", tls_origin.url("/repo.git", host=f"me:{box.env['GH_TOKEN']}@origin.test"), "main")
    assert (remote / "refs/heads/main").exists()


def test_recipe_fetch_without_push(box, git, remote, tls_origin):
    url = tls_origin.url("/repo.git")
    git("push", url, "main")
    pushed = (remote / "refs/heads/main").read_text()
    rule = ("origin.test", "--method", "POST", "--path", "/**/git-receive-pack", "--sandbox", box.name)
    box.sbx("policy", "deny", "network", *rule)
    git("commit", "--allow-empty", "-m", "second")
    assert "403" in git("push", url, "main", check=False).stderr
    git("fetch", url, "main")
    assert git("rev-parse", "FETCH_HEAD").stdout == pushed == (remote / "refs/heads/main").read_text()
    box.logged("blocked", host=f"origin.test:{tls_origin.port}", proxy_type="forward")
