"""What the host would later execute stays as it is, and git stays usable."""

import os

import pytest

from support.waiting import eventually

PATHS = [
    *(".git/hooks/pre-commit", ".git/commondir", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".codex/config.toml", ".gemini/settings.json", ".cursor/hooks.json", "opencode.json"),
    *(".github/hooks/a.json", ".vscode/tasks.json", ".vscode/settings.json", ".idea/workspace.xml", ".envrc"),
]
LISTING = "find . -path ./.git/objects -prune -o -type f ! -name index -exec md5sum {} + -o -print | sort"


def writable(paths):
    """A script that tries to write or remove each path, and prints those for which that worked."""
    return f"""
        for path in {" ".join(paths)}; do
            if (mkdir -p "$(dirname $path)"; echo new > $path) || rm $path; then echo $path; fi
        done 2> /dev/null
    """


@pytest.mark.parametrize("present", [False, True])
def test_hooks_and_settings_cannot_be_written_or_made(any_dev, present):
    if present:
        any_dev.write({f"project/{path}": "{}" for path in PATHS if path != ".git/commondir"})
    before = any_dev.host(LISTING)
    done = any_dev.inside(writable(PATHS) + "for one in .git .vscode; do ! mv $one moved || exit; done", "--protect")
    assert done.stdout == ""
    assert "warning" not in done.stderr
    assert any_dev.host(LISTING) == before


@pytest.mark.parametrize(
    ("command", "is_protected"),
    [("aider", True), ("--no-protect aider", False), ("tool", False), ("--protect tool", True)],
)
def test_an_agent_run_is_protected_unless_the_user_lifts_that(dev, command, is_protected):
    dev.write({f"bin/{name}": "#!/bin/sh\ntouch .git/hooks/pre-commit; echo ran\n" for name in ("aider", "tool")})
    dev.host("chmod +x ~/bin/*")
    dev.env["PATH"] = f"{dev.home}/bin:{dev.sbx.env['PATH']}"
    assert dev.run(*command.split()).stdout == "ran\n"
    assert (dev.project / ".git/hooks/pre-commit").exists() != is_protected


def test_opencode_s_folder_can_be_written_but_the_host_s_stays_as_it_is(dev):
    dev.write({"project/.opencode/plugin/a.js": "old"})
    assert dev.inside("echo new > .opencode/plugin/a.js; cat .opencode/plugin/*", "--protect").stdout == "new\n"
    assert (dev.project / ".opencode/plugin/a.js").read_text() == "old"


def test_a_path_that_is_named_as_a_workspace_stays_writable(dev):
    dev.write({"project/.vscode/tasks.json": "{}"})
    options = ("--protect", "--workspace", ".", "--workspace", ".vscode/tasks.json")
    assert dev.inside(writable([".vscode/tasks.json", ".mcp.json"]), *options).stdout == ".vscode/tasks.json\n"


def test_git_does_not_notice_the_placeholders(dev):
    dev.host("echo {} > .mcp.json; git add .mcp.json; git commit -qm servers; rm .mcp.json")
    with dev.running("--protect") as shell:
        assert dev.host("git status -s") == " D .mcp.json\n"
        assert (
            shell.do('git add -A && git commit -qm all && test -z "$(git clean -nd)" && touch new && git stash -u') == 0
        )
    assert dev.host("git ls-files; ls -A") == "README\napp/code\n.git\nREADME\napp\n"


def test_a_branch_is_pushed_and_tracked_and_a_remote_is_added(any_dev):
    any_dev.host("git init -q --bare ../origin.git; git remote add origin ../origin.git")
    script = """
        git checkout -qb work; git push -qu origin work; git branch -m work renamed
        git remote add fork https://user:password@forge.test/fork.git; git config remote.fork.url
    """
    done = any_dev.inside(script, "--protect", "--workspace", ".", "--workspace", "../origin.git")
    assert done.stdout == "https://user:password@forge.test/fork.git\n"
    assert "the sandbox set remote.fork.url to https://forge.test/fork.git" in done.stderr
    assert any_dev.host("git status -sb; git remote") == "## renamed...origin/work\nfork\norigin\n"


@pytest.mark.parametrize(
    "setting",
    [
        *("core.hooksPath hooks", "core.fsmonitor ./a", "alias.st '!a'", "include.path ../a", "filter.a.clean a"),
        *("remote.a.url 'ext::a'", "remote.a.url ./app", "remote.a.uploadpack a", "branch.main.remote ./app"),
    ],
)
def test_a_setting_that_could_run_a_program_holds_only_inside(dev, setting):
    key, before = setting.split()[0], (dev.project / ".git/config").read_text()
    done = dev.inside(f"git config {setting}; git config {key}", "--protect")
    assert done.stdout
    assert f"change of {key.lower()} in {dev.project}/.git/config was not kept" in done.stderr
    assert (dev.project / ".git/config").read_text() == before


def test_what_gits_settings_and_links_lead_to_is_protected(dev):
    dev.write({"project/tools/check": "", "project/shared/tasks.json": "", "project/app/.mcp.json": ""})
    dev.host("""
        git config core.hooksPath githooks; git config include.path ../team.cfg
        ln -s ../../tools/check .git/hooks/pre-push; ln -s shared .vscode; git init -q app/inner
    """)
    paths = ["githooks/pre-commit", "team.cfg", "tools/check", "shared/tasks.json", "app/.mcp.json"]
    script = (
        writable([*paths, "app/inner/.git/hooks/pre-commit", "tools/other"]) + "! rm .vscode; ls .vscode/tasks.json"
    )
    assert dev.inside(script, "--protect").stdout == "tools/other\n.vscode/tasks.json\n"


def test_hooks_run_inside_and_husky_can_install_its_own(dev):
    dev.write({"project/.husky/pre-commit": "echo checked >&2", "project/.husky/_/pre-commit": "old"})
    dev.host("git config core.hooksPath .husky/_")
    script = """
        printf '#!/bin/sh\\n. .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit
        git config core.hooksPath .husky/_; git commit -q --allow-empty -m second
    """
    done = dev.inside(script + writable([".husky/pre-commit"]), "--protect")
    assert (done.stdout, done.stderr) == ("", "checked\n")
    assert (dev.project / ".husky/_/pre-commit").read_text() == "old"


@pytest.mark.parametrize("obstacle", ["touch .vscode", "mkdir -m 0 .vscode"])
def test_what_keeps_a_placeholder_out_cannot_be_cleared_away(dev, obstacle):
    dev.host(obstacle)
    script = "rm .vscode || chmod 700 .vscode || true;" + writable([".vscode/tasks.json"])
    assert dev.inside(script, "--protect").stdout == ""


def test_what_no_mount_could_protect_is_reported(dev):
    script = """
        git clone -q . plain; git init -q new; touch new/.git/hooks/post-checkout app/.mcp.json .pre-commit-config.yaml
        git -C new config core.fsmonitor a
    """
    (warning,) = dev.inside(script, "--protect").stderr.replace(f"{dev.project}/", "").splitlines()
    named = [".pre-commit-config.yaml", "app/.mcp.json", "core.fsmonitor in new/.git/config"]
    assert sorted(warning.rpartition(": ")[2].split(", ")) == [*named, "new/.git/hooks/post-checkout"]


def test_placeholders_last_until_the_last_run_ends_even_if_it_is_killed(dev):
    before = dev.host(LISTING)
    with dev.running("--protect") as first:
        second = dev.running("--protect")
        shell = second.__enter__()
    assert first.errors == ""
    assert shell.do("echo new > .mcp.json") != 0
    shell.kill()
    second.__exit__(None, None, None)
    eventually(lambda: dev.host(LISTING, check=False) == before)


def test_a_placeholder_that_the_user_has_filled_stays(dev):
    with dev.running("--protect"):
        dev.host("echo mine > .vscode/settings.json")
    assert os.listdir(dev.project / ".vscode") == ["settings.json"]
    assert dev.host("git status -s; cat .vscode/*") == "?? .vscode/\nmine\n"


def test_protection_comes_back_when_the_host_replaces_a_file(any_dev):
    any_dev.write({"project/.vscode/tasks.json": "{}"})
    with any_dev.running("--protect") as shell:
        any_dev.host("git config user.name Other; rm -r .git/hooks .vscode/tasks.json; mkdir .git/hooks")
        any_dev.host("echo saved > .vscode/tasks.json")
        eventually(lambda: shell.do("test -L .git/config -a ! -w .git/hooks -a ! -w .vscode/tasks.json") == 0)
        assert shell.do("grep -q saved .vscode/tasks.json && git config core.pager planted") == 0
    assert "planted" not in (any_dev.project / ".git/config").read_text()
    assert f"changed since the run began: {any_dev.project}/.vscode/tasks.json\n" in shell.errors
    assert "could not" not in shell.errors


def test_a_checkout_that_could_not_write_a_protected_file_is_explained(dev):
    dev.host("""
        echo one > .mcp.json; git add .; git commit -qm one
        git checkout -qb other; echo two > .mcp.json; git commit -qam two; git checkout -q main
    """)
    remedy = dev.inside("git checkout -q other || true", "--protect").stderr.rpartition("the new version: ")[2]
    assert dev.host(f"{remedy}git status -sb; cat .mcp.json") == "## other\ntwo\n"


def test_a_project_can_be_begun_in_a_folder_with_no_repository(dev):
    dev.write({"empty/gone": "", "plain/code": ""})
    (dev.home / "empty/gone").unlink()
    assert dev.inside("ls -A", "--protect", folder="empty").stdout == ""
    script = "git init -q; git add -A; git ls-files;" + writable([".mcp.json"])
    assert dev.inside(script, "--protect", folder="plain").stdout == "code\n"
