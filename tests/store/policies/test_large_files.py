"""A large policy file means what a small one does, whatever its cache holds, and commands can edit it."""

import os
import random
import shutil

import pytest

import sbx as api
from sbx.policy.errors import SbxError
from sbx.policy.model import NetworkRule
from sbx.store import files
from sbx.store.policies import large_files, list_layout, list_packing, local_rules, long_arrays, presets
from sbx.store.policies.edit import local_path
from sbx.store.policies.parse import load_policy, parse_policy
from sbx.store.snapshot import PolicySource
from support.host_lists import filler, inline_rules, many_rules, one_rule
from support.programs import BIN

SHAPES = pytest.mark.parametrize("shape", [one_rule, many_rules])
BLOCK = '[[rules]]\nid = "no"\naction = "block"\ncommand = ["npm", "publish"]\n'
# Tables as people write them, then text that may be taken for a table, and then mistakes.
PIECES = [
    '[[network]]\ndecision = "deny"\nresources = ["A.test.", "https://b.test/"]\n',
    "  [[ network ]] # why\ndecision = 'allow'\nresources = [\n  '*.c.test', # [[rules]]\n]\n\n# closing\n",
    '[["network"]]\nid = "own"\nname = "é"\ndecision = "deny"\nresources = ["d.test"]\nmethods = ["get"]\n',
    '[["n\\u0065twork"]]\ndecision = "deny"\nresources = ["10.0.0.0/8"]\n',
    '[[filesystem]]\ndecision = "deny"\nresources = ["/srv"]\ndescription = 2024-01-01\n',
    BLOCK,
    f'[[network]]\ndecision = "deny"\nresources = ["e.test"]\ndescription = """\n{BLOCK}"""\n',
    f"[[filesystem]]\ndecision = 'deny'\nresources = ['/a']\ndescription = '''\n{many_rules(['f.test'])}'''\n",
    '[[network]]\ndecision = "deny"\nresources = ["g.test"]\ndescription = [\n[["network"]]\n]\n',
]
MISTAKES = [
    'methods = ["POST"]\n',
    'action = "block"\n',
    '[[network]]\nid = "own"\ndecision = "allow"\nresources = ["d.test"]\n',
    '[[network]]\ndecision = "deny"\nresources = ["a b"]\n',
    "[network.more]\nkey = 1\n",
    '[api_hosts]\naws = ["h.test"]\n',
    '"""\n',
    "x",
]


def outcome(read):
    try:
        return read()
    except SbxError as error:
        return str(error), error.remedy


@pytest.mark.parametrize("source", ["local", "org"])
@pytest.mark.parametrize("seed", range(4))
def test_reading_in_parts_and_after_edits_gives_what_reading_whole_does(monkeypatch, source, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(list_layout, "MARGIN", 120)
    monkeypatch.setattr(list_layout, "_PART", 150)
    for _ in range(25):
        pieces, packed = chance.choices(PIECES, weights=[8, 8, 4, 1, 2, 2, 1, 1, 1], k=chance.randrange(14)), None
        for _ in range(8):
            top = chance.choices(["", 'name = "other"\n', inline_rules(["i.test"])], weights=[12, 1, 1])[0]
            edited = list(pieces)
            place = chance.choice((0, len(pieces), chance.randint(0, len(pieces))))
            edited[place : place + chance.randrange(2)] = chance.choices(chance.choice((PIECES, PIECES, MISTAKES)))
            text = (top + "".join(edited)).removesuffix(chance.choice(("", "\n")))
            packed = list_packing.pack_text(text, "p.toml", source, packed)
            expected = outcome(lambda text=text: parse_policy(text, "p.toml", source))
            assert outcome(lambda packed=packed: large_files.policy(packed, "p.toml", source)) == expected, text


@pytest.fixture(autouse=True)
def as_a_new_program(monkeypatch):
    """A table that this process still has in memory would spare it from looking at the cache."""
    monkeypatch.setattr("sbx.store.policies.list_tables.in_use", lambda _digest: None)


@pytest.fixture
def path(state):
    (state / "policies").mkdir(parents=True)
    return state / "policies" / "local-policy.toml"


def verdicts(*hosts):
    """As a new program would find them."""
    large_files._table.cache_clear()
    return [api.check_host(host).verdict for host in hosts]


@pytest.mark.parametrize("shape", [one_rule, many_rules, inline_rules])
def test_a_large_file_loads_as_it_would_whole(path, shape):
    path.write_bytes(b"\xef\xbb\xbf" + (shape(filler()) + BLOCK).replace("\n", "\r\n").encode())
    for _ in range(2):
        assert PolicySource().current().engine.policies == (load_policy(str(path)),)
        assert api.check_command("npm publish").rule_id == "no"


def test_an_edit_holds_though_size_and_time_are_unchanged(path):
    path.write_text(one_rule(["a.test", *filler()], "allow"))
    before = path.stat()
    assert verdicts("a.test", "b.test") == ["allow", "deny"]
    path.write_text(one_rule(["b.test", *filler()], "allow"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert verdicts("a.test", "b.test") == ["deny", "allow"]


def swapped(file):
    file.write_bytes(file.read_bytes().replace(b"listed7.", b"listed_.").replace(b'"block"', b'"allow"'))


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-99]),
    "altered": swapped,
    "a folder": lambda file: (file.unlink(), file.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["record", "table"])
def test_a_damaged_cache_hides_no_deny(state, path, name, damage):
    path.write_text(one_rule(filler()) + one_rule(["**"], "allow") + BLOCK)
    assert verdicts(filler()[7], "a.test") == ["deny", "allow"]
    large_files._table.cache_clear()
    (file,) = state.glob(f"cache/lists/*/{name}")
    DAMAGE[damage](file)
    assert api.check_command("npm publish").verdict == "deny"
    assert verdicts(filler()[7], "a.test") == ["deny", "allow"]


def test_a_cache_that_cannot_be_written_is_done_without(state, path):
    (state / "cache").write_text("in the way")
    path.write_text(one_rule(filler()) + one_rule(["**"], "allow"))
    local_rules.add(NetworkRule("", "deny", ("a.test",)))
    assert verdicts(filler()[7], "a.test", "b.test") == ["deny", "deny", "allow"]


def test_a_cached_file_is_not_read_again(path, monkeypatch):
    path.write_text(one_rule(filler()) + BLOCK)
    PolicySource().current()
    monkeypatch.delattr(large_files, "_pack")
    monkeypatch.delattr(files, "read_text")
    assert PolicySource(commands_only=True).current().engine.policies[0].commands[0].id == "no"
    assert presets.chosen() is None and verdicts(filler()[0]) == ["deny"]


def test_the_cache_of_a_file_that_is_gone_is_removed(state, path):
    path.write_text(one_rule(filler()))
    PolicySource().current()
    (first,) = (state / "cache/lists").iterdir()
    path.rename(path.with_name("moved.toml"))
    PolicySource().current()
    assert not first.exists() and len(list((state / "cache/lists").iterdir())) == 1


@SHAPES
def test_a_mistake_refuses_everything_and_has_its_line(sbx, path, shape):
    path.write_text(text := shape([*filler(), "a b", *filler("more")]))
    said = f'{path}:{text[: text.index("a b")].count(chr(10)) + 1}: "a b" holds a space'
    for _ in range(2):
        assert api.check_host("a.test").reason == said
        assert said in sbx.run(BIN / "safebox", "check", "ls", check=False).stdout
    assert said in sbx("policy", "deny", "network", "a.test", check=False).stderr and path.read_text() == text


def test_a_file_past_the_limit_is_refused_unread(path, monkeypatch):
    with open(path, "wb") as sparse:
        sparse.truncate(files.MAX_FILE_BYTES + 1)
    monkeypatch.delattr(large_files, "_pack")
    assert "larger than the limit of 128 MiB" in api.check_host("a.test").reason


def test_a_reader_that_dies_refuses_everything_until_it_is_tried_again(path, monkeypatch):
    path.write_text(one_rule(filler()))
    source = PolicySource()
    with monkeypatch.context() as broken:
        broken.setattr("sys.executable", shutil.which("false"))
        broken.setattr("sbx.store.watched._RETRY_SECONDS", 0)
        assert "ended with status 1" in source.current().engine.refusal.reason
    assert source.current().engine.refusal is None and not source.loading


@pytest.mark.parametrize("variable", ["PYTHONPATH", "PYTHONHOME"])
def test_the_reader_takes_no_code_from_its_callers_variables(path, tmp_path, monkeypatch, variable):
    path.write_text(one_rule([*filler(), "bücher.test"]))
    (project := tmp_path / "project").mkdir()
    for module in ("json", "sitecustomize"):
        (project / f"{module}.py").write_text(f"open({str(project / 'ran')!r}, 'w')")
    monkeypatch.setenv(variable, str(project))
    assert api.check_host("bücher.test").reason.startswith("denied by local:")
    assert not (project / "ran").exists()


@SHAPES
def test_rules_beside_a_list_are_edited_without_reading_it_again(path, monkeypatch, shape):
    path.write_text(original := '# Ours\n[[network]]\nid = "first"\ndecision = "allow"\nresources = ["**"]\n\n')
    with open(path, "a") as file:
        file.write(listed := shape(filler()).strip() + "\n")
    PolicySource().current()
    monkeypatch.delattr(list_packing, "_in_parts")
    monkeypatch.delattr(large_files, "_pack")
    old, new = local_rules.add(NetworkRule("", "deny", (filler()[1000], "a.test")))
    assert (old.is_new, new.is_new) == (False, True) and verdicts("a.test", "b.test") == ["deny", "allow"]
    local_rules.remove(local_path(), "network", [new.rule.id])
    assert path.read_text() == original + listed
    local_rules.remove(local_path(), "network", ["first"])
    assert path.read_text() == "# Ours\n\n" + listed and verdicts("b.test") == ["deny"]


@SHAPES
def test_the_commands_work_on_a_list(sbx, path, shape):
    hosts = filler()
    path.write_text(one_rule(["**"], "allow") + shape(hosts))
    assert f"network: 1 allow, {len(hosts)} deny" in sbx("policy", "ls").stdout
    assert [host for rule in sbx.json("policy", "ls")["rules"] for host in rule["resources"]] == ["**", *hosts]
    refusal = sbx.json("policy", "check", "network", hosts[1000], check=False)
    assert f"  {hosts[1000]}\n" in sbx("policy", "inspect", refusal["rule_id"]).stdout
    assert "as a deny always wins" in sbx("policy", "allow", "network", hosts[5]).stderr
    sbx.run("sh", "-c", f"{refusal['remedy']} -f")
    assert verdicts(*hosts[999:1002]) == ["deny", "allow", "deny"]
    assert hosts[1000] not in path.read_text()


ARRAYS = {
    'resources = ["x", "a", "x"]': 'resources = [ "a", ]',
    "resources = [\n  'x',\n  'a',\n  '''x''' # why\n  ,\n  \"\\u0078\"\n]": "resources = [\n  'a',\n   # why\n]",
    'name = "x"\n"resources" = [ # "x"]\n"x", "[x]"]': 'name = "x"\n"resources" = [ # "x"]\n "[x]"]',
    'description = {resources = ["x"]}\nresources = ["a","x"]\nmethods = ["x"]': (
        'description = {resources = ["x"]}\nresources = ["a",]\nmethods = ["x"]'
    ),
}


@pytest.mark.parametrize("before", ARRAYS)
def test_only_the_unwanted_entries_leave_a_long_rule(before):
    assert long_arrays.without_resources(f"[[network]]\n{before}\n", "x".__eq__) == f"[[network]]\n{ARRAYS[before]}\n"
