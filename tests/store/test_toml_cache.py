"""The guard's cache of parsed policies never changes a verdict."""

import marshal
import os
import stat

import pytest

from sbx.store import toml_cache
from sbx.store.org.bundle import Bundle, PolicyText
from sbx.store.policies.parse import load_command_rules, load_policy
from sbx.store.toml_reader import FileError
from support.programs import BIN

RULE = '[[rules]]\nid = "one"\naction = "{}"\ncommand = ["npm", "publish"]\n'


@pytest.fixture
def policy(state, tmp_path):
    path = tmp_path / "team.toml"
    path.write_text(RULE.format("allow"))
    return path


def action(path):
    return load_command_rules(str(path)).commands[0].action


def test_an_edit_holds_though_size_and_time_are_unchanged(policy):
    before = policy.stat()
    assert action(policy) == action(policy) == "allow"
    policy.write_text(RULE.format("block"))
    os.utime(policy, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert action(policy) == "block"


def test_the_cache_is_private_and_spares_the_parser(policy, state, monkeypatch):
    action(policy)
    (cached,) = (state / "cache").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cached, cached.parent)] == [0o600, 0o700]
    monkeypatch.delattr(toml_cache, "read_toml")
    assert action(policy) == "allow"


@pytest.mark.parametrize("damage", [b"", b"\0\0\0", b"i\1\0\0\0", b")\2"])
def test_a_damaged_cache_is_made_again(policy, state, damage):
    action(policy)
    (cached,) = (state / "cache").iterdir()
    cached.write_bytes(damage)
    assert action(policy) == "allow"
    assert cached.read_bytes() != damage


def test_a_cache_that_cannot_be_written_is_done_without(policy, state):
    state.mkdir(exist_ok=True)
    (state / "cache").write_text("in the way")
    assert action(policy) == "allow"


def test_a_mistake_has_its_line_on_every_reading(policy):
    policy.write_text(RULE.format("blok"))
    for _ in range(2):
        with pytest.raises(FileError, match=r"team\.toml:3"):
            action(policy)


def test_old_copies_are_removed(policy, state, monkeypatch):
    action(policy)
    (first,) = (state / "cache").iterdir()
    monkeypatch.setattr(toml_cache, "_KEEP_SECONDS", -1)
    action(policy.rename(policy.with_name("other.toml")))
    assert not first.exists()


NETWORK = '[[network]]\ndecision = "deny"\nresources = ["a.test"]\n'
FILESYSTEM = '[[filesystem]]\ndecision = "deny"\nresources = ["/srv"]\n'
HEADLESS = RULE.format("block").removeprefix("[[rules]]\n")
BROKEN = [NETWORK + HEADLESS, FILESYSTEM + HEADLESS, NETWORK.replace("a.test", "a b"), "network = 1\n"]


@pytest.mark.parametrize("source", ["local", "kit", "org"])
@pytest.mark.parametrize("text", BROKEN)
def test_the_guard_fails_on_every_file_that_does_not_load(policy, source, text):
    policy.write_text(text)
    bundle = Bundle("acme", "", 1, 0, 0, 0, "", (PolicyText(str(policy), text, has_commands=False),))
    with pytest.raises(FileError) as whole:
        load_policy(str(policy), source)
    for _ in range(2):
        with pytest.raises(FileError) as guards:
            bundle.parse_policies(commands_only=True) if source == "org" else load_command_rules(str(policy), source)
        assert str(guards.value) == str(whole.value)


def test_a_rule_without_its_header_refuses_commands(sbx):
    sbx.write_policy(text=NETWORK + HEADLESS)
    for command in ((BIN / "safebox", "check"), (BIN / "sbx", "policy", "check", "command")):
        done = sbx.run(*command, "npm publish", check=False)
        assert done.returncode != 0 and 'unknown key "action"' in done.stdout + done.stderr


def test_an_altered_cache_drops_no_rule_of_an_organisation(state):
    text = RULE.format("block")
    bundle = Bundle("acme", "", 1, 0, 0, 0, "", (PolicyText("base.toml", text, has_commands=True),))
    bundle.parse_policies(commands_only=True)
    (cached,) = (state / "cache").iterdir()
    cached.write_bytes(marshal.dumps((text, {})))
    assert bundle.parse_policies(commands_only=True)[0].commands[0].action == "block"
