"""The program that runs outside is the one that runs inside, wherever it is unpacked and whatever chose it."""

import os

import pytest

from support.runs import write_program
from support.toolchains import PASSWORD, find, write


def unpack(folder, name, says):
    """A release whose program needs a file from a folder of no usual name."""
    write(folder / "LICENSE", "")
    write(folder / "runtime/data", f"{says}\n")
    return write_program(folder / "bin" / name, 'cat "$(dirname "$(readlink -f "$0")")/../runtime/data"')


def same_inside(developer, script):
    outside = developer.outside(script)
    assert developer.inside(script) == outside
    return outside


@pytest.mark.parametrize("folders", ["usual", "moved"])
def test_mise_chooses_by_its_global_settings_and_trusts_what_it_trusts_outside(developer, tmp_path, folders):
    home = developer.home
    data, config = (home / ".local/share", home / ".config") if folders == "usual" else (tmp_path / "d", tmp_path / "c")
    developer.variables |= {"XDG_DATA_HOME": str(data), "XDG_CONFIG_HOME": str(config), "MISE_OFFLINE": "1"}
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/mise").symlink_to(find("mise"))
    developer.path[:0] = [str(data / "mise/shims"), str(home / ".local/bin")]
    for version in ("18.1.0", "22.2.0"):
        unpack(data / "mise/installs/node" / version, "node", version)
    write(config / "mise/config.toml", f'[tools]\nnode = "18"\n[env]\nKEY = "{PASSWORD}"\n')
    write(developer.project / "app/mise.toml", '[tools]\nnode = "22"\n[env]\nSTAGE = "trusted"\n')
    write(developer.project / "cloned/mise.toml", '[env]\nSTAGE = "cloned"\n')
    developer.outside("mise trust app/mise.toml; mise reshim")
    script = "node; cd app; node; mise x -- printenv STAGE; cd ../cloned; mise x -- printenv STAGE || echo refused"
    assert same_inside(developer, script) == "18.1.0\n22.2.0\ntrusted\nrefused\n"


def test_rbenv_follows_its_global_version_and_one_above_the_workspace(developer, tmp_path):
    developer.uses("rbenv")
    root = developer.home / ".rbenv"
    developer.path.insert(0, str(root / "shims"))
    unpack(root / "versions/3.1.0", "ruby", "global")
    unpack(tmp_path / "built-by-hand", "ruby", "linked")
    (root / "versions/mine").symlink_to(tmp_path / "built-by-hand")
    developer.outside("rbenv global 3.1.0; rbenv rehash")
    assert same_inside(developer, "ruby") == "global\n"
    write(tmp_path / ".ruby-version", "mine\n")
    assert same_inside(developer, "ruby") == "linked\n"


@pytest.mark.parametrize(
    ("version", "current", "on_path"),
    [
        (".nvm/versions/node/v22.2.0", None, ".nvm/versions/node/v22.2.0/bin"),
        (".sdkman/candidates/java/21-tem", ".sdkman/candidates/java/current", ".sdkman/candidates/java/current/bin"),
        (".local/share/fnm/node-versions/v22/installation", "../run/fnm/1", "../run/fnm/1/bin"),
        ("Downloads/tool 1.2", None, "Downloads/tool 1.2/bin"),
        ("../elsewhere/tool", "tool", "tool/bin"),
    ],
    ids=["nvm", "sdkman", "fnm", "downloaded", "linked"],
)
def test_a_release_on_path_is_seen_whole_but_for_what_is_personal(developer, version, current, on_path):
    release = (developer.home / version).resolve()
    unpack(release, "tool", "works")
    write(release / "etc/npmrc", f"registry=https://me:{PASSWORD}@mirror.test/\n")
    if current:
        (developer.home / current).parent.mkdir(parents=True, exist_ok=True)
        (developer.home / current).symlink_to(release)
    developer.path.append(os.path.normpath(developer.home / on_path))
    script = f"tool; cat '{release}/etc/npmrc'; touch '{release}/new' || echo read-only"
    assert developer.inside(script) == "works\nregistry=https://mirror.test/\nread-only\n"


def test_a_link_or_a_launcher_in_the_users_bin_brings_its_release(developer, tmp_path):
    folder = developer.home / ".local/bin"
    write_program(folder / "launched", 'exec "$HOME/apps/one/bin/one" "$@"')
    unpack(developer.home / "apps/one", "one", "launched")
    (folder / "linked").symlink_to(unpack(tmp_path / "two", "two", "linked"))
    write(tmp_path / "two/.env", PASSWORD)
    developer.has("apps/diary", PASSWORD)
    developer.path.append(str(folder))
    assert developer.inside(f"launched; linked; cat {tmp_path}/two/.env") == "launched\nlinked\n"


@pytest.mark.parametrize("marker", [".git/HEAD", None])
def test_a_checkout_or_a_folder_of_ones_own_shows_only_its_programs(developer, marker):
    write_program(developer.home / "mine/bin/tool", "echo works")
    developer.has("mine/notes", PASSWORD)
    if marker:
        developer.has(f"mine/{marker}", "")
        developer.has("mine/LICENSE", "")
    developer.path.append(str(developer.home / "mine/bin"))
    assert developer.inside("tool; ls -A ~/mine") == "works\nbin\n"


def test_go_works_unpacked_in_the_home_folder(developer):
    root = find("go").resolve().parents[1]
    # Links cost less than a copy, and `go` finds its root from its own real place.
    developer.outside(f"mkdir ~/sdk; cp -al {root} ~/sdk/go || cp -a {root} ~/sdk/go; ~/sdk/go/bin/go telemetry off")
    developer.path.append(str(developer.home / "sdk/go/bin"))
    done = developer.box("go list -f '{{.Dir}}' errors; go tool compile -V", env=developer.env)
    assert done.stdout.startswith(f"{developer.home}/sdk/go/src/errors\ncompile version go1.")


def test_a_login_shell_keeps_the_path_and_the_guard_first(developer):
    developer.path.append(str(unpack(developer.home / "tool", "tool", "works").parent))
    assert developer.inside("bash -lc 'tool; echo ${PATH%%:*}'") == "works\n/run/sbx/bin\n"
