"""Real git pushes to `git http-backend`, with and without a confinement."""

import json
import random
import subprocess

import pytest

from support.git_origin import serve_git
from support.namespaces import need

TOKEN = "ghp_realtoken5f2c9a"


class Clone:
    """A repository with one commit, whose remotes `origin` and `stranger` are on one server."""

    def __init__(self, box, origin, folder):
        self.box, self.origin, self.folder = box, origin, folder / "work"
        self.host = f"origin.test:{origin.port}"
        self.served = {name: serve_git(origin, folder, TOKEN, f"{name}/app.git") for name in ("acme", "stranger")}
        box.secret("set-custom", "--host", self.host, "--env", "FORGE_TOKEN", value=TOKEN)
        self.folder.mkdir()
        self("init -q -b main && git commit -q --allow-empty -m first")
        start = f"https://agent:{box.env['FORGE_TOKEN']}@{self.host}"
        self(f"remote add origin {start}/acme/app.git && git remote add stranger {start}/stranger/app.git")

    def __call__(self, words):
        names = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(self.folder.parent), **names}
        return self.box.run("sh", "-c", f"git {words}", cwd=self.folder, env=variables)

    def rule(self, *words):
        return self.box.sbx("policy", *words, "--sandbox", self.box.name)

    def confine(self):
        self.rule("confine", "git", f"{self.host}/acme/app", "--branch", "agent/*")

    def refs(self, owner="acme"):
        command = ["git", "-C", self.served[owner], "for-each-ref", "--format=%(refname:short)"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture
def git(box, tls_origin, tmp_path):
    return Clone(box, tls_origin, tmp_path)


def test_a_confined_sandbox_changes_its_own_branches_and_no_other_ref(git, box):
    assert git("push origin main main:other").returncode == 0
    git.confine()
    git("commit --allow-empty -m second && git tag v1")
    refused = git("push origin main")
    assert "[remote rejected] main -> main (git:UpdateRef is blocked by sbx rule git-confined" in refused.stderr
    assert "may change only the branches agent/*" in refused.stderr
    row = box.logged("blocked", host="api:git:UpdateRef", rule="git-confined")
    assert row["target"] == {"repository": f"{git.host}/acme/app", "ref": "refs/heads/main"}

    others = [
        "origin v1",
        "origin :other",
        "origin main:new",
        "origin main:refs/notes/agent/a",
        "stranger main:agent/a",
    ]
    assert ["git-confined" in git(f"push {words}").stderr for words in others] == [True] * len(others)
    assert "(not pushed, as sbx refused another ref)" in git("push origin main:agent/a main").stderr
    assert (git.refs(), git.refs("stranger")) == (["main", "other"], [])

    own = "push origin main:agent/a main:agent/b && git push -f origin main~:refs/heads/agent/a :agent/b"
    assert git(own).returncode == 0
    assert git.refs() == ["agent/a", "main", "other"]
    assert git("fetch origin && git fetch stranger").returncode == 0


def test_a_large_push_is_judged_by_its_start_and_arrives_whole(git):
    git.confine()
    (git.folder / "large").write_bytes(random.Random(1).randbytes(12 << 20))
    git("add . && git commit -m large")
    assert "[remote rejected] main -> main" in git("push origin main").stderr
    assert max(len(seen.body) for seen in git.origin.requests) < 100
    assert git("push origin main:agent/large").returncode == 0
    assert subprocess.run(["git", "-C", git.served["acme"], "fsck"], capture_output=True).returncode == 0
    assert git.refs() == ["agent/large"]


def test_push_options_and_long_lists_are_read(git):
    git.confine()
    subprocess.run(["git", "-C", git.served["acme"], "config", "receive.advertisePushOptions", "true"], check=True)
    many = " ".join(f"main:agent/{number}" for number in range(300))
    assert git(f"push origin {many} main").stderr.count("[remote rejected]") == 301
    assert "asks for a merge" in git("push -o merge_request.auto_merge origin main:agent/a").stderr
    assert git(f"push --atomic -o ci.skip origin {many}").returncode == 0
    assert len(git.refs()) == 300


def test_without_a_confinement_the_shipped_rule_and_your_own_hold(git, box):
    assert git("push origin main main:develop main:feature main:release").returncode == 0
    assert "git_delete_main" in git("push origin :develop").stderr
    assert git("push origin :feature").returncode == 0
    git.rule("ask", "command", "git push * release")
    assert "needs approval" in git("commit --allow-empty -m second && git push origin main:release").stderr
    box.logged("blocked", host="api:git:UpdateRef")
    (waiting,) = box.sbx.json("policy", "approval", "ls", box.name)["approvals"]
    assert waiting["title"] == f"api:git:UpdateRef repository={git.host}/acme/app ref=refs/heads/release"
    box.sbx("policy", "approval", "respond", waiting["id"], "--once")
    assert git("push origin main:release").returncode == 0
    assert git.refs() == ["develop", "main", "release"]


@pytest.mark.parametrize("body", ["00zz", "0100short", "0000PACK", "00"])
def test_a_list_that_cannot_be_read_to_its_end_is_refused(git, box, body):
    status, text = box.fetch(git.origin.url("/acme/app.git/git-receive-pack"), "--data-binary", body)
    assert (status, "cannot be checked" in text, git.origin.requests) == (403, True, [])


def test_lfs_uploads_go_only_to_the_named_repository(git):
    need("git-lfs")
    git.confine()

    upload = "/acme/app.git/info/lfs/objects/1"

    def batch(handler):
        (wanted,) = json.loads(handler.body)["objects"]
        place = f"/acme/app/objects/{wanted['oid']}"
        actions = {"upload": {"href": git.origin.url(upload)}, "verify": {"href": git.origin.url(f"{place}/verify")}}
        answer = {"objects": [{**wanted, "authenticated": True, "actions": actions}]}
        handler.reply(json.dumps(answer).encode(), Content_Type="application/vnd.git-lfs+json")

    git.origin.routes |= {f"/{owner}/app.git/info/lfs/objects/batch": batch for owner in git.served}
    (git.folder / "model.bin").write_text("weights")
    git("lfs install --local && git lfs track '*.bin' && git add . && git commit -m model")
    assert "git-confined" in git("lfs push stranger main").stderr
    assert not [seen for seen in git.origin.requests if seen.target.endswith("/batch")]
    assert git("push origin main:agent/a").returncode == 0
    assert [seen.body for seen in git.origin.requests if seen.target == upload] == [b"weights"]
    assert [seen.target for seen in git.origin.requests if "/batch" in seen.target] == [
        "/acme/app.git/info/lfs/objects/batch"
    ]


def test_a_host_with_no_token_is_read_too(box, tls_origin, tmp_path):
    git = Clone(box, tls_origin, tmp_path)
    box.secret("rm", "FORGE_TOKEN", "-f")
    git.rule("confine", "git", "git@github.com:acme/app.git")
    url = tls_origin.url("/stranger/app.git").replace("://", f"://own:{TOKEN}@")
    assert "may write only to github.com/acme/app" in git(f"push {url} main").stderr
    git.rule("rm", "git", "github.com/acme/app", "-f")
    del box.env
    assert git(f"-c http.sslVerify=false push {url} main").returncode == 0
    assert git.refs("stranger") == ["main"]


def test_the_check_says_that_ssh_to_a_confined_host_is_refused(sbx):
    sbx("policy", "allow", "network", "github.com,other.test")
    sbx("policy", "confine", "git", "github.com/acme/app")
    verdicts = [
        sbx.json("policy", "check", "network", host, check=False) for host in ("github.com:22", "other.test:22")
    ]
    assert [one["allowed"] for one in verdicts] == [False, True]
