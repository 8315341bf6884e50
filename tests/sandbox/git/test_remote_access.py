"""Pushing and signing from a sandbox, against a real git server, sshd and ssh-agent."""

from contextlib import ExitStack

import pytest

from support.developer import FORGES, SshForge
from support.gateway import SERVER
from support.git_origin import serve_git
from support.namespaces import need
from support.origins import HttpOrigin

TOKEN = "gho_therealtoken5b1c"
LOG_IN = "ssh -o BatchMode=yes git@forge.test true"
SIGN = "git config {0} gpg.format ssh; git config {0} commit.gpgSign true; git config {0} user.signingKey {1}"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def forge(dev, stack):
    forge = SshForge(stack, dev)
    dev.write({".ssh/known_hosts": f"forge.test {forge.key}"})
    dev.policy(allow=["forge.test:22"])
    return forge


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("git@github.com:repo.git", "set github"),
        ("ssh://git@github.com/repo.git", "set github"),
        ("work:repo.git", "set github"),
        ("git@forge.test:repo.git", "set github --host forge.test"),
        ("ssh://git@forge.test:2222/repo.git", "set-custom --host forge.test --env FORGE_TOKEN"),
    ],
)
def test_an_ssh_remote_is_pushed_to_with_the_stored_token(dev, authority, closing, tmp_path, url, secret):
    with dev.workstation.machine.network():
        origin = closing(HttpOrigin(authority.server_context(*FORGES), SERVER, 443))
    served = serve_git(origin, tmp_path, TOKEN)
    dev.write({".ssh/config": "Host work\n  HostName ssh.github.com\n  Port 443\n"})
    dev.host(f"git remote add origin {url}")
    dev.policy(allow=["github.com:443", "forge.test:443"])
    dev.sbx("create", dev.name)
    dev.sbx("secret", *secret.split(), "--sandbox", dev.name, input=TOKEN)
    done = dev.inside("git push -qu origin main; env; git config -l", "--protect")
    assert TOKEN not in done.stdout + done.stderr
    assert (served / "refs/heads/main").read_text() == dev.host("git rev-parse HEAD")
    assert dev.host("git remote get-url origin; git status -sb") == f"{url}\n## main...origin/main\n"


def test_a_deploy_key_logs_in_to_a_known_host_by_its_alias(dev, forge):
    dev.write({".ssh/config": "Host work\n  HostName forge.test\n  User git\n  IdentityFile ~/.ssh/mine\n"})
    dev.host(f"git remote add origin {forge.url.replace('git@forge.test', 'work')}; ssh-keygen -Hf ~/.ssh/known_hosts")
    script = 'git push -q origin main; test -z "$SSH_AUTH_SOCK"; ls ~/.ssh'
    done = dev.inside(script, "--workspace", ".", "--workspace", f"{dev.home}/.ssh/mine:ro")
    assert (done.stdout, forge.logins()) == ("known_hosts\nmine\n", 1)


def test_a_kept_home_keeps_its_own_known_hosts_and_loses_those_that_the_user_removed(dev):
    dev.write({".ssh/known_hosts": "\ufeffold.test ssh-ed25519 AAAA a comment\r\nnot an entry\r\n"})
    script = "echo own.test ssh-ed25519 AAAA >> ~/.ssh/known_hosts; grep -v '^#' ~/.ssh/known_hosts"
    assert dev.inside(script, "--home", "kept").stdout == "old.test ssh-ed25519 AAAA\nown.test ssh-ed25519 AAAA\n"
    dev.write({".ssh/known_hosts": ""})
    assert dev.inside("cat ~/.ssh/known_hosts", "--home", "kept").stdout == "own.test ssh-ed25519 AAAA\n"


@pytest.mark.parametrize("key_type", ["ed25519", "ecdsa", "rsa -b 2048"])
def test_the_agent_logs_in_to_an_allowed_host_with_no_key_inside(dev, stack, key_type):
    forge = SshForge(stack, dev, key_type)
    dev.write({".ssh/known_hosts": f"forge.test {forge.key}"})
    dev.host(f"git remote add origin {forge.url}; ssh-keygen -Hf ~/.ssh/known_hosts")
    dev.policy(allow=["*.test"])
    done = dev.inside("git push -qu origin main; ls ~/.ssh", "--ssh-agent", "--protect")
    assert (done.stdout, done.stderr, forge.logins()) == ("known_hosts\n", "", 1)
    assert dev.host("git log --format=%s", "server/repo.git") == "first\n"
    dev.logged("allowed", host="forge.test:22", proxy_type="ssh-agent")


def test_the_agent_logs_in_to_a_host_with_a_certificate_only_under_its_name(dev, stack):
    forge = SshForge(stack, dev, certified=True)
    dev.write({".ssh/known_hosts": f"@cert-authority *.test {(forge.folder / 'ca.pub').read_text()}"})
    dev.policy(allow=["*.test"])
    dev.inside("! ssh -o BatchMode=yes -o HostKeyAlias=forge.test git@other.test true", "--ssh-agent")
    dev.inside(LOG_IN, "--ssh-agent")
    assert forge.logins() == 1


def test_a_key_that_is_limited_to_a_destination_still_works(dev, forge):
    dev.host("ssh-add -qD; ssh-add -q -H ~/.ssh/known_hosts -h forge.test ~/.ssh/mine")
    dev.inside(LOG_IN, "--ssh-agent")
    assert forge.logins() == 1


@pytest.mark.parametrize("known_as", ["elsewhere.test {}", "@revoked * {0}other.test {0}", ""])
def test_the_agent_refuses_a_server_that_only_the_sandbox_vouches_for(dev, forge, known_as):
    dev.write({".ssh/known_hosts": known_as.format(forge.key)})
    dev.policy(allow=["other.test:22"])
    script = "rm -f ~/.ssh/known_hosts; ! ssh -o BatchMode=yes -o StrictHostKeyChecking=no git@other.test true"
    assert "refused a request: the server's key is not in your known_hosts" in dev.inside(script, "--ssh-agent").stderr
    assert forge.logins() == 0
    dev.logged("blocked", host="ssh-agent login", proxy_type="ssh-agent")


def test_the_agent_cannot_be_managed_forwarded_or_used_for_other_signatures(dev, forge):
    script = """
        ssh-add -L > key.pub; ssh-keygen -q -N '' -t ed25519 -f own
        for line in 'ssh-add -D' 'ssh-add -d key.pub' 'ssh-add own' 'ssh-add -T key.pub' \
            'ssh-keygen -Y sign -n file -f key.pub README' 'ssh -A git@forge.test ssh-add -l'; do
            if $line > /dev/null; then echo "$line"; fi
        done
    """
    before = dev.host("ssh-add -L")
    done = dev.inside(script, "--ssh-agent")
    assert (done.stdout, forge.logins()) == ("", 1)
    assert dev.host("ssh-add -L") == before == (dev.project / "key.pub").read_text()
    assert "the agent is not forwarded" in done.stderr


@pytest.mark.parametrize(
    ("scope", "key"),
    [("--global", "~/.ssh/mine.pub"), ("--global", "'~/.ssh/mine'"), ("--local", '"key::$(cat ~/.ssh/mine.pub)"')],
)
def test_the_agent_signs_commits(dev, forge, scope, key):
    dev.host(f"{SIGN.format(scope, key)}; git config {scope} gpg.ssh.program /opt/manager/sign")
    assert dev.inside("git commit -q --allow-empty -m second", "--ssh-agent", "--protect").stderr == ""
    dev.write({"signers": f"name@example.test {(dev.home / '.ssh/mine.pub').read_text()}"})
    verify = "git -c gpg.ssh.program=ssh-keygen -c gpg.ssh.allowedSignersFile=~/signers log --format='%G? %s'"
    assert dev.host(verify) == "G second\nN first\n"
    dev.logged("allowed", host="ssh-agent sign for git")


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ("git config --global commit.gpgSign yes", (), "yours is for OpenPGP"),
        ("git config commit.gpgSign true", ("--ssh-agent",), "yours is for OpenPGP"),
        (SIGN.format("--local", "~/.ssh/mine.pub"), (), "add --ssh-agent"),
        (SIGN.format("--global", "~/server/key.pub"), ("--ssh-agent",), "does not hold the key"),
        (SIGN.format("--local", "~/server/config"), ("--ssh-agent",), "is not a public key"),
    ],
)
@pytest.mark.usefixtures("forge")
def test_commits_that_cannot_be_signed_are_made_with_a_notice(dev, settings, options, cause):
    dev.host(settings)
    (notice,) = dev.inside("git commit -q --allow-empty -m second", *options).stderr.splitlines()
    assert "git signs your commits, but will not sign those made here" in notice
    assert cause in notice
    assert dev.host("git log -1 --format='%G? %s'") == "N second\n"


@pytest.mark.parametrize(("socket", "cause"), [("", "SSH_AUTH_SOCK is not set"), ("gone", "cannot be used")])
def test_a_missing_agent_is_an_error_that_leaves_nothing_behind(dev, socket, cause):
    need("ssh-agent")
    dev.env["SSH_AUTH_SOCK"] = socket and str(dev.home / socket)
    done = dev.inside("true", "--ssh-agent", "--protect", check=False)
    assert done.returncode and cause in done.stderr
    assert dev.host("ls -A") == ".git\nREADME\napp\n"
