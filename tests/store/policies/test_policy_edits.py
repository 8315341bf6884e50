import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from sbx.policy.errors import SbxError
from sbx.policy.model import FilesystemRule
from sbx.store.policies import local_rules, presets
from sbx.store.policies.edit import editing, local_path
from sbx.store.policies.parse import load_policy
from support.engines import allow

TOP = "# Our policy\nversion = 1\n"
FIRST = """
# The API
[[network]]
id = "first"
decision = "allow"   # agreed in March
resources = [
    "a.example",  # primary
    "B.example",
]
"""
MOUNT = """
# Keys
[[filesystem]]
decision = "deny"
resources = ["~/.ssh"]
description = '''
[[network]]
is only text here'''
"""
LAST = '\n# Ads\n[[network]]\nid = "last"\ndecision = "deny"\nresources = ["ads.example"]\n'


@pytest.fixture
def path(state):
    file = Path(local_path())
    file.parent.mkdir(parents=True)
    file.write_text(TOP + FIRST + MOUNT + LAST)
    return file


def test_a_new_rule_goes_at_the_end_and_all_else_stays_as_written(path):
    (added,) = local_rules.add(allow("New.example", name="ours"))
    new = f'\n[[network]]\nid = "{added.rule.id}"\nname = "ours"\ndecision = "allow"\nresources = ["new.example"]\n'
    assert path.read_text() == TOP + FIRST + MOUNT + LAST + new
    local_rules.remove(str(path), "network", [added.rule.id])
    assert path.read_text() == TOP + FIRST + MOUNT + LAST


def test_removing_a_rule_keeps_the_comments_around_it(path):
    local_rules.remove(str(path), "network", ["first"])
    assert path.read_text() == TOP + "\n# The API\n" + MOUNT + LAST


def test_removing_one_resource_keeps_the_rest_of_its_rule(path):
    local_rules.remove(str(path), "network", ["first"], ["b.example"])
    assert path.read_text() == TOP + FIRST.replace('    "B.example",\n', "") + MOUNT + LAST


def test_adding_what_is_there_changes_nothing(path):
    before = path.stat()
    (added,) = local_rules.add(allow("b.example."))
    assert (added.is_new, added.rule.id, path.stat().st_ino) == (False, "first", before.st_ino)


def test_rules_in_an_inline_list_are_edited_there(path):
    path.write_text('network = [{ id = "one", decision = "allow", resources = ["a.example", "b.example"] }]\n')
    local_rules.add(allow("c.example"))
    local_rules.remove(str(path), "network", ["one"], ["a.example"])
    assert [rule.resources for rule in load_policy(str(path)).network] == [("b.example",), ("c.example",)]
    local_rules.remove(str(path), "network", ["one"])
    assert [rule.resources for rule in load_policy(str(path)).network] == [("c.example",)]


def test_a_file_from_windows_can_be_edited(path):
    path.write_bytes(("\ufeff" + TOP + FIRST).replace("\n", "\r\n").rstrip().encode())
    local_rules.add(allow("c.example"))
    assert path.read_text().startswith(TOP + FIRST + "\n[[network]]\n")


def test_a_preset_joins_rules_that_are_there_with_one_blank_line_between_all(path):
    path.write_text(TOP + LAST)
    presets.apply("balanced", ["mirror.example:443"])
    local_rules.add(FilesystemRule("", "deny", ('/odd "name"\\',)))
    text = path.read_text()
    assert text.startswith(TOP + 'preset = "balanced"\n' + LAST)
    assert "\n\n\n" not in text
    assert text.count("\n\n[[") == text.count("[[") - 1
    assert load_policy(str(path)).filesystem[-1].resources == ('/odd "name"\\',)


def test_nothing_is_written_unless_the_result_loads(path):
    with pytest.raises(SbxError), editing(str(path)) as draft:
        draft.add("network", {"decision": "maybe", "resources": ["a.example"]})
    assert path.read_text() == TOP + FIRST + MOUNT + LAST
    assert os.listdir(path.parent) == [path.name]


def test_a_linked_file_stays_a_link(path, tmp_path):
    kept = path.rename(tmp_path / "dotfiles.toml")
    path.symlink_to(kept)
    local_rules.add(allow("c.example"))
    assert path.is_symlink()
    assert "c.example" in kept.read_text()


def test_new_folders_and_files_are_private(state):
    local_rules.add(allow("a.example"), "build")
    made = (state, state / "policies", Path(local_path("build")))
    assert [stat.S_IMODE(one.stat().st_mode) for one in made] == [0o700, 0o700, 0o600]
    assert load_policy(local_path("build")).scope == "sandbox:build"


# Forking after the imports starts all fifty at the same moment, and costs one start-up.
FIFTY_ALLOWS = """
import os, sys
import sbx.cli.policy.add
from sbx.cli.main import main
for number in range(50):
    if os.fork() == 0:
        sys.argv = ["sbx", "policy", "allow", "network", f"host{number}.example"]
        main()
sys.exit(any([os.wait()[1] for _ in range(50)]))
"""


@pytest.mark.slow
def test_fifty_concurrent_allows_lose_nothing(sbx, path):
    subprocess.run([sys.executable, "-c", FIFTY_ALLOWS], env=sbx.env, cwd=sbx.folder, check=True, capture_output=True)
    added = load_policy(str(path)).network[2:]
    assert sorted(rule.resources for rule in added) == sorted((f"host{number}.example",) for number in range(50))
    assert path.read_text().startswith(TOP + FIRST + MOUNT + LAST)
