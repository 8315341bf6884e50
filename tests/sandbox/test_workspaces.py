"""The walk of a workspace judges few paths, and still leaves what judging every one of them would."""

import random

import pytest

from sbx.policy.engine import Engine
from sbx.policy.errors import SbxError
from sbx.policy.model import FilesystemRule, Policy, Subject
from sbx.sandbox.layout import MAX_MOUNTS, Layout
from sbx.sandbox.workspaces import MountJudge, Workspace

NAMES = ("q", "z", "qz", ".q", "z.key", "q[1]", "é z")
SEGMENTS = ("q", "z", ".q", "*", "**", "q*", "*.key", "?", "[qz]", "{q,z/qz}", "*z*", "q[[]1]")
BOTH = ("read", "write")


def judge_of(home, denies):
    rules = [
        FilesystemRule(f"r{n}", "deny", (pattern,), actions=actions) for n, (pattern, actions) in enumerate(denies)
    ]
    policy = Policy("test", "local", "all", filesystem=(FilesystemRule("all", "allow", ("**",), actions=BOTH), *rules))
    return MountJudge(Engine([policy], home=str(home)), Subject(), str(home))


def screened(judge, top, kind="write"):
    layout = Layout()
    layout.share(str(top), kind)
    judge.screen(Workspace(str(top), str(top), kind == "write"), layout)
    return layout


def grow(folder, chance, depth):
    folder.mkdir()
    for name in chance.sample(NAMES, chance.randint(2, 4)):
        if depth and chance.random() < 0.6:
            grow(folder / name, chance, depth - 1)
        else:
            (folder / name).touch()


def touch(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_walk_finds_what_judging_every_path_does(tmp_path, seed):
    chance, top = random.Random(seed), tmp_path / "top"
    grow(top, chance, 4)
    for _ in range(15):
        denies = [
            (
                "/".join(
                    [chance.choice(["~/top", f"{top}/**", "**/top", "**/q"]), *chance.choices(SEGMENTS, k=length)]
                ),
                chance.choice([BOTH, ("write",), ("read",)]),
            )
            for length in chance.choices([1, 2, 3], k=chance.randint(1, 6))
        ]
        judge, kind = judge_of(tmp_path, denies), chance.choice(["write", "write", "read"])
        # Such a workspace is refused before any walk.
        if judge.denies(str(top)) or (kind == "write" and judge.denies(str(top), "write")):
            continue
        layout = screened(judge, top, kind)
        system = Layout()
        system.share(str(top), "read")
        rooted = judge_of(tmp_path, [deny for deny in denies if not deny[0].startswith("**")])
        rooted.screen_system(system, [], [])
        for path in map(str, top.rglob("*")):
            expected = "hidden" if judge.denies(path) else "read" if judge.denies(path, "write") else kind
            assert layout.kind(path) == expected, (path, denies)
            assert judge.denies_within(str(top), path.removeprefix(f"{top}/")) == (expected == "hidden")
            assert system.shows(path) == (not rooted.denies(path)), (path, denies)


@pytest.mark.parametrize(
    ("pattern", "actions"),
    [("**/.git/hooks/*", BOTH), ("**/src/*", ("write",)), ("**/.git/*/[a-z]*", BOTH), ("~/*/*/**", ("write",))],
)
def test_only_the_paths_that_match_are_judged(tmp_path, monkeypatch, pattern, actions):
    touch(tmp_path, ".git/hooks/pre-commit", *(f"src/lib/{n % 5}/{n}.py" for n in range(100)))
    judge, judged = judge_of(tmp_path, [(pattern, actions)]), set()
    decide = Engine.filesystem
    monkeypatch.setattr(Engine, "filesystem", lambda *asked: judged.add(asked[2]) or decide(*asked))
    screened(judge, tmp_path)
    assert judged == {event.host for event in judge.events} != set()


def test_what_a_denied_link_leads_to_is_protected_even_from_a_read_only_folder(tmp_path):
    touch(tmp_path, "scripts/one", "scripts/two", "scripts/other", "hooks/more/plain")
    (tmp_path / "hooks/one").symlink_to("../scripts/one")
    (tmp_path / "hooks/more/two").symlink_to("../../scripts/two")
    layout = screened(judge_of(tmp_path, [("**/hooks/*", ("write",))]), tmp_path)
    assert [layout.kind(f"{tmp_path}/scripts/{name}") for name in ("one", "two", "other")] == ["read", "read", "write"]


def test_too_many_matches_end_the_walk(tmp_path):
    touch(tmp_path, *(f"{n}.key" for n in range(MAX_MOUNTS + 200)))
    judge = judge_of(tmp_path, [("**/*.key", BOTH)])
    with pytest.raises(SbxError, match=r"more than 1000 mounts.*\.key"):
        screened(judge, tmp_path)
    assert len(judge.events) == MAX_MOUNTS + 1
