"""What a command under `sbx run` sees of the host's files and variables."""

import os
import socket
from pathlib import Path

import pytest

from support.runs import write_program


def rule(decision, *resources, actions=("read", "write")):
    return (
        f'[[filesystem]]\ndecision = "{decision}"\nresources = {list(map(str, resources))}\nactions = {list(actions)}\n'
    )


def put(path, text="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_current_folder_is_writable_and_little_else(box, tmp_path):
    data = put(tmp_path / "data" / "table", "rows").parent
    tool = write_program(tmp_path / "tools" / "bin" / "tool", "echo tool ran")
    script = f"""
        echo made > file; cat {data}/table; echo; tool
        for place in {data} {tool.parent} /usr /etc / /run/sbx; do test -w $place && echo $place is writable; done
        touch ~/passing /tmp/passing-{box.name}
    """
    path = {"PATH": f"{tool.parent}:{box.sbx.env['PATH']}"}
    assert box(script, "--workspace", ".", "--workspace", f"{data}:ro", env=path).stdout == "rows\ntool ran\n"
    made = box.workspace / "file"
    assert (made.read_text(), made.stat().st_uid) == ("made\n", os.getuid())
    assert not Path(box.sbx.env["HOME"], "passing").exists()
    assert not Path(f"/tmp/passing-{box.name}").exists()
    for folder in (box.workspace, data):
        box.logged("allowed", type="filesystem", host=str(folder), proxy_type="mount")


def test_the_home_folder_the_state_and_the_neighbours_are_absent(box, tmp_path):
    home = Path(box.sbx.env["HOME"])
    tool = write_program(tmp_path / "cargo" / "bin" / "tool", "true")
    private = [
        put(home / ".ssh" / "id"),
        put(home / "notes"),
        put(tmp_path / "other"),
        put(tmp_path / "cargo" / "token"),
    ]
    (box.workspace / "link").symlink_to(private[0])
    paths = " ".join(map(str, [*private, box.sbx.home, "link"]))
    script = f"tool; for path in {paths}; do test -e $path && echo $path; done; cat /etc/shadow; true"
    assert box(script, env={"PATH": f"{tool.parent}:{box.sbx.env['PATH']}"}).stdout == ""


def test_a_wide_workspace_still_hides_the_state_logins_and_sockets(box, closing):
    folder, home = box.sbx.folder, Path(box.sbx.env["HOME"])
    put(home / ".aws" / "credentials")
    put(home / "shown", "shown")
    agent = closing(socket.socket(socket.AF_UNIX))
    agent.bind(str(folder / "a.sock"))
    script = "cat home/shown; find state home/.aws -mindepth 1; test -S a.sock || test -w state || echo ' hidden'"
    try:
        done = box(script, "--workspace", folder, "--workspace", home, cwd=folder)
    finally:
        (folder / "a.sock").unlink()
    assert done.stdout == "shown hidden\n"
    assert done.stderr.startswith("warning: the workspace is your home folder")


def test_naming_one_login_file_shows_that_one_only(box, tmp_path):
    home = tmp_path / "home"
    key, _ = put(home / ".ssh" / "deploy", "wanted"), put(home / ".ssh" / "personal")
    for others in ([], ["--workspace", home]):
        assert box("cat ~/.ssh/*", "--workspace", f"{key}:ro", *others, env={"HOME": str(home)}).stdout == "wanted"


def test_a_policy_file_that_is_linked_into_the_workspace_is_read_only(lone_box):
    policy = put(lone_box.workspace / "config" / "policy.toml", "version = 1\n")
    (lone_box.sbx.home / "policies" / "linked.toml").symlink_to(policy)
    lone_box.sbx.start()
    lone_box("echo changed >> config/policy.toml; mv config moved; touch config/other")
    assert (policy.read_text(), (policy.parent / "other").exists()) == ("version = 1\n", True)


def test_denied_paths_in_a_workspace_are_hidden_or_read_only(box):
    for name in (".env", "app/deep/.env", "keys/one", "app/.git/hooks/pre-commit"):
        put(box.workspace / name)
    (box.workspace / "alias").symlink_to(".env")
    box.policy(text=rule("deny", "**/.env", "**/keys") + rule("deny", "**/.git/hooks/**", actions=["write"]))
    script = """
        cat .env alias app/deep/.env keys/*
        for step in 'tee .env' 'tee app/.git/hooks/new' 'mv .env env' 'mv app/.git app/git' 'ln .env hard'; do
            $step < /dev/null && echo "could $step"
        done
        cat app/.git/hooks/pre-commit; touch app/new; mv app/new app/deep/new
    """
    assert box(script).stdout == "private"
    assert (box.workspace / ".env").read_text() == "private"
    assert (box.workspace / "app/deep/new").exists()
    box.logged("blocked", type="filesystem", host=str(box.workspace / "app/deep/.env"), proxy_type="mount")


@pytest.mark.parametrize("spelling", ["{vault}", "link", "../project/../vault", "link/../vault:ro"])
def test_a_denied_workspace_is_refused_however_it_is_spelt(box, tmp_path, spelling):
    vault = put(tmp_path / "vault" / "key").parent
    (box.workspace / "link").symlink_to(vault)
    box.policy(text=rule("deny", vault))
    done = box("touch ran", "--workspace", ".", "--workspace", spelling.format(vault=vault), check=False)
    assert (done.returncode, (box.workspace / "ran").exists()) == (1, False)
    assert done.stderr.startswith(f"error: mount policy denied: {vault}: read: denied by local:")
    box.logged("blocked", type="filesystem", host=str(vault), proxy_type="mount")


def test_a_writable_workspace_needs_both_actions(box):
    box.policy(text=rule("deny", box.workspace, actions=["write"]))
    assert f"try: mount it read-only, with --workspace {box.workspace}:ro" in box("true", check=False).stderr
    assert box("pwd; test ! -w .", "--workspace", ".:ro").stdout == f"{box.workspace}\n"


def test_without_a_rule_nothing_is_mounted(lone_box):
    (lone_box.sbx.home / "policies" / "mounts.toml").unlink()
    assert "try: sbx policy init balanced" in lone_box("true", check=False).stderr
    lone_box.sbx.write_policy(allow=["origin.test"])
    assert f"try: sbx policy allow filesystem '{lone_box.workspace}/**'" in lone_box("true", check=False).stderr


@pytest.mark.parametrize(
    ("workspace", "message"),
    [
        ("missing", "does not exist"),
        ("", "is empty"),
        ("/", "makes for itself"),
        ("/proc", "makes for itself"),
        ("{state}/run", "never mounted"),
    ],
)
def test_some_folders_are_never_mounted(box, workspace, message):
    done = box("true", "--workspace", workspace.format(state=box.sbx.home), check=False)
    assert (done.returncode, done.stderr[:7]) == (1, "error: ")
    assert message in done.stderr
    assert box.name not in box.sbx("ls").stdout.split()


def test_a_link_that_a_sandbox_planted_on_path_mounts_nothing(box, tmp_path):
    private = write_program(tmp_path / "private" / "bin" / "program", "true")
    (box.workspace / "bin").symlink_to(private.parent)
    path = {"PATH": f"{box.workspace}/bin:{box.sbx.env['PATH']}"}
    assert box(f"test -e {private} || echo absent", env=path).stdout == "absent\n"


def test_the_environment_is_clean_but_for_what_is_passed(box):
    outside = {"TOKEN": "private", "SSH_AUTH_SOCK": "/private", "WANTED": "a b", "TERM": "vt100"}
    outside["PIP_INDEX_URL"] = "https://me:private@index.test/simple"
    options = ("--env", "WANTED", "-e", "GIVEN=x=y", "--env", "UNSET")
    shown = box("env; cat /proc/*/environ || true", *options, env=outside).stdout
    assert {"WANTED=a b", "GIVEN=x=y", "TERM=vt100", f"SANDBOX_NAME={box.name}"} <= set(shown.splitlines())
    assert "PIP_INDEX_URL=https://index.test/simple" in shown
    assert not any(word in shown for word in ("private", "UNSET", "SBX_HOME"))


def test_a_bad_variable_is_not_quoted(box):
    done = box("true", "--env", "sk-the-real-key", check=False)
    assert (done.returncode, "the-real-key" in done.stderr) == (2, False)


def test_a_deny_holds_in_the_system_and_among_the_toolchains(box, tmp_path):
    prefix = write_program(tmp_path / "kit" / "bin" / "tool", "echo works").parent.parent
    hidden = [put(prefix / name) for name in ("bin/.env", "share/customer/list", "lib/deep/down/signing.key")]
    put(prefix / "lib" / "deep" / "part", "public")
    patterns = ["**/.env", f"{prefix}/share/customer/**", f"{prefix}/lib/**/*.key", "/etc/group", "/usr/**", "/bin"]
    box.policy(text=rule("deny", *patterns))
    script = f"tool; cat {' '.join(map(str, hidden))} /etc/group {prefix}/lib/deep/part"
    done = box(script, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"}, check=False)
    assert done.stdout == "works\npublic"
    box.logged("blocked", type="filesystem", host=str(hidden[2]))
