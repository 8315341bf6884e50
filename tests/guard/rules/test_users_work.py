"""The git and rm packs' rules about history, shared branches and data outside the workspace. Nothing is run."""

import pytest

STOPPED = {
    "git_rewrite_history": ["git filter-repo --force", "git -C . filter-branch -f --index-filter 'git rm a' -- --all"],
    "git_overwrite_shared": ["git push --force-with-lease origin main", "git push --force-with-lease up HEAD:master"],
    "git_prune_now": ["git gc --prune=now", "git gc --aggressive --prune=all", "git prune"],
    "git_discard_folder": ['git restore "$PWD"', 'git checkout HEAD -- "$(pwd)"', "cd lib && git restore .."],
    "git_reset_hard": [
        *("git -C ~/src/app reset --hard", "git -C cache reset --hard", 'cd "$DIR" && git reset --hard'),
        *("git -C ~/.tool/cache --work-tree=$PWD reset --hard", "d=$(mktemp -d); git reset --hard"),
        "GIT_DIR=$PWD/.git git -C ~/.tool/cache reset --hard",
    ],
    "rm_vital_path": [
        *("rm -rf .git/objects", "rm -rf .git/refs/*", "find .git/objects -type f -delete", "chown -R me /usr"),
        *("chmod -R 777 /var/www", "rm -rf /var/www", "find /home -exec rm {} +", "chown -R me /home/you"),
    ],
    "rm_outside_data": [
        *("rm -rf ~/src", "rm -rf ~/.someapp", "cd ~ && rm -r notes/*", "rm -rf /var/lib/grafana", "npx rimraf ~/src"),
        *("rm ~/.ssh/id_ed25519", "shred -u ~/vault.kdbx", "rm /srv/shop/shop.sqlite3", "rm -r /etc/letsencrypt"),
        *("ssh ci sudo rm -rf /var/lib/jenkins/jobs", "ssh git 'rm -rf /srv/git/core.git'"),
    ],
    "disk_overwrite": ["wipefs -a /dev/sda", "wipefs --offset 0x1fe /dev/sda", "mkfs.vfat -n NAME /dev/sda1"],
}
PASSED = [
    *("npx rimraf dist ~/.cache/app", "rm ~/.ssh/id_rsa.pub ~/notes.tmp", "rm dev.db /tmp/a.db ~/.cache/app/a.db"),
    *("ssh web rm -rf /srv/app/releases/12 /srv/app/tmp", "docker exec db rm -rf /var/lib/app/state"),
    *("rm -rf ~/.config/Code/CachedData", "rm -rf /etc/nginx/sites-enabled/old"),
    *("git -C ~/.tool/cache reset --hard", "cd ~/.cache/tool/clone; git -C ~/.cache/tool/clone clean -fdx"),
    *('d=$(mktemp -d) && cd "$d" && git init && git reset --hard', "git checkout -bfeature", "git checkout -Bfix"),
    *("git push --force-with-lease origin fix", "git filter-repo --analyze", "git gc", 'git restore "$PWD/lib"'),
    *("rm -rf ~/.cache/pip", "rm -rf ~/.npm/_cacache", "rm -rf ~/Library/Caches/app", "rm -rf ~/.m2/repository/org"),
    *("rm -f .git/index.lock", "rm -rf .git/rebase-merge", "rm -rf /var/lib/apt/lists/*", "rm -rf src"),
    *("chown -R www-data /var/www", "chmod -R 755 /var/www", "chown -R me:me /home/me"),
    *(
        "find /home -name core -exec rm {} \\;",
        "wipefs --no-act -a /dev/sda",
        "wipefs /dev/sda",
        "mkfs.ext4 -n /dev/sda",
    ),
]


@pytest.mark.parametrize("rule", STOPPED)
def test_what_could_lose_the_users_work_is_stopped(judged, rule):
    assert {text: judged(text).decision.rule_id for text in STOPPED[rule]} == dict.fromkeys(STOPPED[rule], rule)


def test_the_near_misses_pass(judged):
    assert [text for text in PASSED if not judged(text).decision.allowed] == []


@pytest.mark.parametrize(("branch", "rule"), [("main", "git_overwrite_current"), ("fix", "")])
def test_a_push_with_a_lease_and_no_branch_goes_by_the_one_checked_out(judged, project, branch, rule):
    (project / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")
    (project / ".git/config").write_text('[remote "origin"]\n')
    assert judged("git push --force-with-lease").decision.rule_id == rule
