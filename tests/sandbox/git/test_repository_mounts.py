"""Git works from any part of a repository, and leaves the other parts as they are."""

import pytest

from support.waiting import eventually

SUBMODULE = """
    git init -q ../library; git -C ../library commit -q --allow-empty -m library
    git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm submodule
"""
TIDY = "git worktree prune; git -c gc.worktreePruneExpire=now gc -q --prune=now"
# The guard asks before git prunes at once. These tests are about what the mounts spare once that is allowed.
ALLOW_TIDYING = '[[rules]]\nid = "tidy"\naction = "allow"\ncommand = ["git", "gc"]'


def deny(pattern, actions='"read", "write"'):
    return f'[[filesystem]]\nid = "no"\ndecision = "deny"\nresources = ["{pattern}"]\nactions = [{actions}]\n'


def test_a_commit_from_a_subfolder_holds_only_its_changes(any_dev):
    any_dev.write({"project/.env": "untracked secret", "project/README": "unsaved edit\n"})
    script = "echo two > code; git status --short; git commit -qam second; cat ../README; ls -A ..; ! touch ../README"
    done = any_dev.inside(script, folder="project/app")
    assert done.stdout == " M code\ntop\n.git\nREADME\napp\n"
    assert "warning" not in done.stderr
    assert any_dev.host("git show --name-only --format=%s; git status -s") == "second\n\napp/code\n M README\n?? .env\n"
    any_dev.logged("allowed", host=f"{any_dev.project}/.git", proxy_type="mount")


def test_a_git_folder_that_the_user_did_not_name_is_protected_for_any_command(dev):
    script = "! touch ../.git/hooks/pre-commit; git config core.fsmonitor planted; git config user.name Other"
    assert "core.fsmonitor" in dev.inside(script, folder="project/app").stderr
    assert dev.host("git config user.name; git config core.fsmonitor || ls .git/hooks/pre-commit || true") == "Other\n"


def test_the_files_outside_a_subfolder_follow_a_commit_on_the_host(dev):
    with dev.running(folder="project/app") as shell:
        dev.host("mkdir docs; git mv README docs/new; git commit -qm moved")
        eventually(lambda: shell.do('test -f ../docs/new -a ! -e ../README -a -z "$(git status -s)"') == 0)
    assert "warning" not in shell.errors


def test_a_checkout_that_could_not_reach_outside_the_subfolder_is_reported(dev):
    dev.host("git checkout -qb other; echo other > README; git commit -qam other; git checkout -q main")
    done = dev.inside("git checkout -q other", folder="project/app", check=False)
    assert "git changed README outside the workspace" in done.stderr
    assert (dev.project / "README").read_text() == "top\n"


def test_a_read_only_subfolder_has_a_read_only_repository(dev):
    script = "git log --format=%s; ! git commit -q --allow-empty -m second"
    assert dev.inside(script, "--workspace", ".:ro", folder="project/app").stdout == "first\n"
    assert dev.host("git log --format=%s") == "first\n"


def test_a_further_read_only_workspace_brings_no_repository(dev):
    dev.host("mkdir ~/elsewhere")
    options = ("--workspace", ".", "--workspace", f"{dev.project}/app:ro")
    assert dev.inside("ls -A ~/project", *options, folder="elsewhere").stdout == "app\n"


@pytest.mark.parametrize("pattern", ["**/README", "**/.git", "**/app/code"])
def test_the_history_is_not_a_way_round_a_deny(dev, pattern):
    dev.policy(deny(pattern))
    done = dev.inside("! git log", folder="project/app")
    assert "warning: git will not work in" in done.stderr
    assert not done.stdout


def test_a_deny_holds_inside_the_added_git_folder(dev):
    dev.policy(deny("**/.git/description"))
    assert dev.inside("cat ../.git/description; git log --format=%s", folder="project/app").stdout == "first\n"


def test_a_repository_that_tracks_a_login_is_left_out(dev):
    dev.write({"project/aws/credentials": "secret"})
    dev.host("git add aws; git commit -qm logins; ln -s project/aws ~/.aws")
    assert "aws/credentials, which is kept from this sandbox" in dev.inside("! git log", folder="project/app").stderr


def test_a_repository_of_the_whole_home_is_left_out(dev):
    dev.host("git init -q ~; mkdir ~/notes")
    assert dev.inside("test ! -e ~/.git", folder="notes").stderr == ""


def test_to_delete_its_own_repository_does_not_give_a_sandbox_the_one_around_it(dev):
    dev.host("git init -q app")
    dev.inside("mv .git gone", folder="project/app")
    assert "had a repository of its own" in dev.inside("test ! -e ../.git", folder="project/app").stderr


@pytest.mark.parametrize("folder", ["linked", "linked/app"])
def test_a_linked_worktree_commits_and_spares_the_others(any_dev, folder):
    any_dev.policy(ALLOW_TIDYING)
    any_dev.host("git worktree add -q ../linked; git worktree add -q ../third; echo staged > new; git add new")
    script = f"""
        echo two > ~/linked/app/code; git commit -qam second; {TIDY}; test ! -e ~/project/README
        for file in HEAD index worktrees/third/HEAD; do if : > ~/project/.git/$file; then exit 1; fi 2> /dev/null; done
    """
    assert any_dev.inside(script, folder=folder).stderr == ""
    after = "git log --format=%s linked; git -C ../third status -sb; git show :new; git fsck --no-dangling"
    assert any_dev.host(after) == "second\nfirst\n## third\nstaged\n"


@pytest.mark.parametrize("options", [(), ("--protect",)])
@pytest.mark.parametrize("folder", ["project", "project/app"])
def test_pruning_spares_a_worktree_that_the_sandbox_cannot_see(dev, folder, options):
    dev.policy(ALLOW_TIDYING)
    dev.host("git worktree add -q --detach ../other; cd ../other; git commit -q --allow-empty -m detached")
    assert dev.inside(TIDY, *options, folder=folder).stderr == ""
    assert dev.host("git log -1 --format=%s; git status -s", "other") == "detached\n"


def test_pruning_spares_the_worktrees_of_a_repository_deeper_in_the_workspace(dev):
    dev.policy(ALLOW_TIDYING)
    dev.host("mkdir ~/all; git clone -q . ~/all/one; git -C ~/all/one worktree add -q ~/other")
    dev.inside(f"cd one; {TIDY}", folder="all")
    assert dev.host("git status -sb", "other") == "## other\n"


def test_gc_spares_a_worktree_that_is_added_during_the_run(dev):
    with dev.running() as shell:
        dev.host("git worktree add -q ../late; touch -d 2001-01-01 .git/worktrees/late/*")
        assert shell.do("git gc -q") == 0
    assert dev.host("git status -sb", "late") == "## late\n"


@pytest.mark.parametrize("options", [(), ("--protect",)])
def test_a_sandbox_adds_and_removes_worktrees_of_its_own(dev, options):
    script = "git worktree add -q one; git worktree add -q two; git worktree remove one"
    assert dev.inside(script, *options).stderr == ""
    assert dev.host("git -C two status -sb; ls .git/worktrees") == "## two\ntwo\n"


def test_a_worktree_of_a_bare_repository_works(dev):
    dev.host("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../linked")
    assert dev.inside("git commit -q --allow-empty -m second; git status -sb", folder="linked").stdout == "## linked\n"
    assert dev.host("git log -1 --format=%s linked; git rev-parse --is-bare-repository", "bare.git") == "second\ntrue\n"


@pytest.mark.parametrize(("folder", "start"), [("project/lib", ""), ("project", "cd lib;")])
def test_a_submodule_commits(dev, folder, start):
    dev.host(SUBMODULE)
    script = f"{start} touch new; git add new; git commit -qm inside; git status -s; git rev-parse --show-toplevel"
    done = dev.inside(script, "--protect", folder=folder)
    assert (done.stdout, done.stderr) == (f"{dev.project}/lib\n", "")
    assert dev.host("git -C lib log -1 --format=%s; git status -s") == "inside\n M lib\n"


@pytest.mark.parametrize(
    "pointer",
    [
        "echo gitdir: ~/project/.git > .git",
        "echo gitdir: ~/project/.git/worktrees/linked > .git",
        "ln -s ~/project/.git .git",
        "mkdir .git; echo ~/project/.git > .git/commondir",
    ],
)
def test_a_pointer_that_the_repository_does_not_confirm_mounts_nothing(dev, pointer):
    dev.host(f"git worktree add -q ../linked; mkdir ~/stray; cd ~/stray; {pointer}")
    assert "does not name it as a worktree" in dev.inside("test ! -e ~/project", folder="stray").stderr


def test_nothing_can_be_put_into_a_worktree_that_the_sandbox_does_not_have(dev):
    dev.host("git worktree add -q ../other")
    assert "Read-only" in dev.inside("! touch ../other/new").stderr


def test_the_user_s_global_hooks_and_mirrors_hold_inside(dev):
    dev.write({"hooks/pre-commit": "#!/bin/sh\necho scanned >&2; exit 1\n"})
    dev.host("""
        chmod +x ~/hooks/*; git config --global core.hooksPath '~/hooks'
        git config --global url.https://me:hunter2@mirror.test/hub/.insteadOf https://forge.test/
    """)
    done = dev.inside("! git commit -q --allow-empty -m second; git ls-remote --get-url https://forge.test/a")
    assert (done.stderr, done.stdout) == ("scanned\n", "https://mirror.test/hub/a\n")
