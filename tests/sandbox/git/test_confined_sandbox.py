"""The real git and gh in `sbx run`, on a machine of their own where github.com is a test origin."""

import shutil
from contextlib import ExitStack

import pytest

from support.developer import SshForge
from support.gateway import SERVER
from support.git_origin import serve_git
from support.github_origin import GitHubApi
from support.namespaces import need
from support.origins import HttpOrigin

TOKEN = "gho_therealtoken5b1c"
HOSTS = ("github.com", "api.github.com", "forge.test")
# Each line of a script, with its exit status and the end of what it printed.
TRY = 'try() { if out=$("$@" 2>&1); then echo ok; else echo "refused $out" | tr -d "\\n"; echo; fi; }\n'


@pytest.fixture
def github(dev, authority, closing):
    need("gh")
    dev.sbx.resolver.records["api.github.com"] = [SERVER]
    with dev.workstation.machine.network():
        origin = closing(HttpOrigin(authority.server_context(*HOSTS), SERVER, 443))
    origin.routes = GitHubApi(TOKEN)
    # Under another name and with no shim before it, gh is stopped by the wire alone.
    shutil.copy(shutil.which("gh"), dev.project / "client")
    dev.policy(allow=[f"{host}:443" for host in HOSTS])
    dev.sbx("create", dev.name)
    return origin


def outcomes(dev, *commands):
    script = TRY + "export GH_TELEMETRY=0\n" + "".join(f"try {command}\n" for command in commands)
    return dev.inside(script).stdout.splitlines()


@pytest.mark.parametrize("host", ["github.com", "forge.test"])
def test_a_confined_agent_opens_a_pull_request_and_can_do_no_more(dev, github, tmp_path, host):
    served = serve_git(github, tmp_path, TOKEN, "acme/app.git")
    dev.sbx("secret", "set", "github", "--sandbox", dev.name, *["--host", host] * (host != "github.com"), input=TOKEN)
    dev.sbx("policy", "confine", "git", f"{host}/acme/app", "--branch", "agent/*", "--sandbox", dev.name)
    dev.host(f"git remote add origin git@{host}:acme/app.git")
    gh = f"env GH_HOST={host} ./client"
    own = [
        "git push origin main:agent/fix",
        f"{gh} pr create --head agent/fix --base main --title Fix --body ''",
        f"{gh} pr comment 7 --body Done",
        f"{gh} api repos/acme/app/issues -f title=Found",
        f"{gh} api repos/stranger/loot",
    ]
    others = [
        "git push origin main",
        f"{gh} pr merge 7 --squash",
        f"{gh} pr review 7 --approve",
        f"{gh} repo delete acme/app --yes",
        f"{gh} repo edit acme/app --default-branch agent/fix",
        f"{gh} gist create README",
        f"{gh} pr create --repo stranger/loot --head a --base main --title Code --body ''",
        f"{gh} pr comment 7 --repo stranger/loot --body Code",
    ]
    printed = outcomes(dev, *own, *others)
    assert printed[: len(own)] == ["ok"] * len(own)
    assert ["sbx rule git-confined" in line for line in printed[len(own) :]] == [True] * len(others), printed
    writes = [write.replace("/api/v3", "") for write in github.routes.writes]
    assert writes == ["createPullRequest", "addComment", "POST /repos/acme/app/issues"]
    assert [path.name for path in (served / "refs/heads").iterdir()] == ["agent"]
    assert dev.logged("blocked", host="api:github:MergePullRequest")["rule"] == "git-confined"


def test_with_no_confinement_gh_meets_the_shipped_rules_and_a_read_only_rule(dev, github):
    dev.sbx("secret", "set", "github", "--sandbox", dev.name, input=TOKEN)
    deletions = [
        "repo delete acme/app --yes",
        "secret delete KEY -R acme/app",
        "api -X DELETE repos/acme/app/releases/1",
    ]
    deletions.append("api -X DELETE repos/acme/app/git/refs/heads/main")
    merge = "./client pr merge 7 -R acme/app --squash"
    *refused, merged = outcomes(dev, *(f"./client {words}" for words in deletions), merge)
    rules = [line.partition("sbx rule ")[2].split()[0] for line in refused]
    assert (rules, merged) == (["gh_delete"] * 3 + ["git_delete_main"], "ok")
    dev.sbx("policy", "deny", "writes", "github", "--sandbox", dev.name)
    assert [line[:7] for line in outcomes(dev, merge, "./client pr view 7 -R acme/app --json state")] == [
        "refused",
        "ok",
    ]
    assert github.routes.writes == ["mergePullRequest"]


def test_ssh_is_no_way_round_a_confinement(dev):
    with ExitStack() as stack:
        forge = SshForge(stack, dev)
        dev.write({".ssh/known_hosts": f"forge.test {forge.key}"})
        dev.policy(
            '[[git]]\nid = "own"\nrepository = "forge.test/acme/app"\nbranches = ["agent/*"]', allow=["forge.test"]
        )
        done = dev.inside(f"git push {forge.url} main", "--ssh-agent", check=False)
        assert (done.returncode != 0, forge.logins()) == (True, 0)
    dev.logged("blocked", host="forge.test:22")
