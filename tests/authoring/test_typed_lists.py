import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.authoring import typed_lists
from sbx.policy.errors import SbxError
from sbx.store.policies.parse import parse_policy

HOSTS_FILE = """\
# Title: trackers
127.0.0.1 localhost
255.255.255.255\tbroadcasthost
::1 localhost ip6-localhost
fe80::1%lo0 localhost
0.0.0.0 0.0.0.0

0.0.0.0 a.test b.test # two
127.0.0.1\tc.test
"""


@pytest.mark.parametrize(
    ("text", "patterns"),
    [
        (HOSTS_FILE, ["a.test", "b.test", "c.test"]),
        ("[Adblock Plus 2.0]\n! Title: x\n||a.test^\n||192.0.2.1^", ["**.a.test", "192.0.2.1"]),
        (".a.test\n.b.test:443", ["**.a.test", "**.b.test:443"]),
        ('- "a.test"\n- "*.b.test"', ["a.test", "*.b.test"]),
        ("10.0.0.1 10.1.0.0/16 10.0.0.2:22", ["10.0.0.1", "10.1.0.0/16", "10.0.0.2:22"]),
        ("127.0.0.1, localhost", ["127.0.0.1", "localhost"]),
        ("https://a.test/x#top https://b.test", ["a.test", "b.test"]),
        ("db,cache", ["db", "cache"]),
        ("\u201ca.test\u201d, `b.test` <https://c.test>", ["a.test", "b.test", "c.test"]),
        ("1. a.test\n2) b.test\n\u2022\tc.test", ["a.test", "b.test", "c.test"]),
        ('["a.test", "[::1]"]', ["a.test", "[::1]"]),
        ('[\n  "a.test",\n  "b.test"\n]', ["a.test", "b.test"]),
        ("[ab].test\n[::1]\nb\u00fccher.test", ["[ab].test", "[::1]", "xn--bcher-kva.test"]),
    ],
)
def test_a_blocklist_is_taken(text, patterns):
    assert typed_lists.hosts([text], blocklist=True).patterns == patterns


@given(
    st.lists(st.sampled_from(["a.test", "*.b.test:443", "api[!1].c.test", "10.0.0.0/8", "localhost"]), min_size=1),
    st.sampled_from([",", ", ", " ", "\t", "\xa0", "\n", "\r\n", ",\n", "\n\n# see d.test, e.test\n", " # f.test\r\n"]),
    st.sampled_from(["", "\ufeff", "  "]),
    st.booleans(),
)
def test_no_separator_changes_the_hosts(hosts, separator, start, blocklist):
    assert typed_lists.hosts([start + separator.join(hosts) + separator], blocklist=blocklist).patterns == hosts


@pytest.mark.parametrize(
    ("arguments", "blocklist", "cause"),
    [
        (["0.0.0.0 a.test"], False, "as in a hosts file"),
        (["192.0.2.1 a.test"], True, "as in a hosts file"),
        ([".a.test"], False, "starts with a dot"),
        (["||a.test^"], False, "adblock filter"),
        (["||a.test^$third-party"], True, "adblock filter"),
        (["||a.test^\n@@||b.a.test^"], True, "adblock exception"),
        (["a.test##.banner"], True, "not a valid host"),
        (["a.test is bad"], True, '"is" stands among hosts'),
        (["* a.test"], False, "bullet or a wildcard"),
        (["deny:\n  - a.test"], True, "heading"),
        (['resources = [\n"a.test"]'], True, "heading"),
        (["10.0.0.1 - 10.0.0.9"], True, "span of addresses"),
        (["192.168."], True, "is a number"),
        (["my\u2013host.test"], True, "U.2013"),
        (["a.test\u2026"], True, "U.2026"),
        (["#", "old.test", "a.test"], False, "split into words"),
    ],
)
def test_what_would_be_a_guess_is_an_error(arguments, blocklist, cause):
    with pytest.raises(SbxError, match=cause):
        typed_lists.hosts(arguments, blocklist=blocklist)


def test_a_heading_or_a_label_that_became_a_host_is_named():
    assert typed_lists.hosts(["host,reason\na.test,ads"], blocklist=True).notes[0].endswith(": host, reason, ads")
    assert typed_lists.hosts(["db"], blocklist=False).notes == []


def test_a_folder_is_not_a_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lists", "a.test"):
        (tmp_path / name).mkdir()
    typed_lists.refuse_host_files(["lists", "a.test/"], "deny")
    with pytest.raises(SbxError, match="names a folder"):
        typed_lists.refuse_host_files(["lists/"], "deny")


@pytest.mark.parametrize("text", ["- ~/.ssh", '"~/.ssh"', "\u201c/srv\u201d", "1. /srv", '["/srv"]', "* /srv"])
def test_a_bullet_or_a_quote_does_not_become_part_of_a_path(text):
    with pytest.raises(SbxError, match=r"quote or a bullet|several paths"):
        typed_lists.paths([text])


def test_paths_are_taken_a_line_each():
    text = "# keys\r\n~/.ssh\r\n\r\n/srv/My Files, **/{a,b}.env\r\n"
    assert typed_lists.paths([text]).patterns == ["~/.ssh", "/srv/My Files", "**/{a,b}.env"]
    assert "'**/*.pem'" in typed_lists.paths(["*.pem"]).notes[0]
    for text in ("~/.ssh ~/.aws", "/a /b", "**/.env # keys"):
        with pytest.raises(SbxError, match="several paths, or a comment"):
            typed_lists.paths([text])


@pytest.mark.parametrize("text", ["npm publish\nhelm upgrade", "npm publish, helm upgrade", "npm publish # x", "a.txt"])
def test_a_list_is_not_one_command(text):
    with pytest.raises(SbxError):
        typed_lists.refuse_command_list(text, "sbx policy deny command")


@pytest.mark.parametrize(
    ("section", "entry", "advice"),
    [
        ("network", "*.a.test b.test:443", "entry of its own"),
        ("network", "a.test:80,b.test", "entry of its own"),
        ("network", r"https://a.test/?key=hush\r\nb.test", "entry of its own"),
        ("network", "a.test # ads", "outside the quotes"),
        ("network", "\u201ca.test\u201d", "take it out"),
        ("network", "*.my\u2011host.test", "plain -"),
        ("network", "# ads", "take it out"),
        ("network", "0.0.0.0 a.test", "without the address"),
        ("network", "||a.test^", '"**.a.test"'),
        ("network", ".a.test", '"**.a.test"'),
        ("filesystem", r"~/.ssh\n~/.aws", "each path by itself"),
        ("filesystem", "~/.ssh,~/.aws", "each path by itself"),
    ],
)
def test_a_pasted_entry_in_a_file_gets_advice_that_fits(section, entry, advice):
    with pytest.raises(SbxError, match=r"p\.toml:3: ") as caught:
        parse_policy(f'[[{section}]]\ndecision = "deny"\nresources = ["{entry}"]', "p.toml")
    assert advice in caught.value.remedy and "hush" not in str(caught.value)


def test_only_an_approved_path_may_look_like_a_list():
    rule = '[[network]]\ndecision = "allow"\nresources = ["a.test"]\nmethods = ["GET"]\npaths = ["/a,/b"]\n'
    assert parse_policy(rule + 'name = "approved"', "p.toml").network[0].paths == ("/a,/b",)
    with pytest.raises(SbxError, match="several paths"):
        parse_policy(rule, "p.toml")


@pytest.mark.parametrize(
    "text", ["\ufeffnpm publish\r\n", "$ npm publish", "\ufeff% npm publish", "npm\xa0publish", "npm\u200b publish"]
)
def test_a_pasted_command_is_the_command(text):
    typed_lists.refuse_command_list(text, "deny")
    assert typed_lists.command_words(text) == ("npm", "publish")


@pytest.mark.parametrize(
    "text",
    [
        *(f"npm publish{mark}yarn publish" for mark in (",", " ,", ";", "&&")),
        *(f"{start} npm publish" for start in ("1.", "\u2022", "+", "me@box:~$", "run:")),
        *("npm publish,", "`npm publish`", "\u201cnpm publish\u201d", '"npm publish"', "npm publish \u2013force"),
    ],
)
def test_a_command_rule_that_could_never_match_is_refused(text):
    with pytest.raises(SbxError):
        typed_lists.refuse_command_list(text, "deny")


@pytest.mark.parametrize(
    "text", ["kubectl|oc delete 'pods,services'", "helm upgrade --set=a,b", "./bin/g++ *", "mkfs.*", "'/My Tools/x' y"]
)
def test_an_unusual_command_is_taken(text):
    typed_lists.refuse_command_list(text, "deny")
    assert list(typed_lists.command_words(text)) == shlex.split(text)


def test_the_disk_tells_two_paths_from_one_with_a_space(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (".env3", ".env4", "My", "Files", "My Files"):
        (tmp_path / name).touch()
    for text in (".env3 .env4", ".env3;.env4", "Files\tMy", ".env5 .env6", "*.pem *.key"):
        with pytest.raises(SbxError, match="several paths"):
            typed_lists.paths([text])
    assert typed_lists.paths(["My Files"]) == ([f"{tmp_path}/My Files"], [])
    assert "taken as one path" in typed_lists.paths(["Tax Returns"]).notes[0]


@pytest.mark.parametrize("first", ["127.0.0.1", "0.0.0.0", "10.0.0.1"])
def test_a_line_of_addresses_loses_none(first):
    addresses = [first, "10.1.1.1", "10.1.1.2"]
    assert typed_lists.hosts([" ".join(addresses)], blocklist=True).patterns == addresses
    with pytest.raises(SbxError, match="as in a hosts file"):
        typed_lists.hosts([f"{first} 10.1.1.1 a.test"], blocklist=True)
