"""Work that a command leaves beside its workspace is refused, or named when the run ends."""

import pytest

from support.toolchains import Developer

CLONE = "git init -q origin; git clone -q origin {} 2> /dev/null"


@pytest.fixture
def home(box, tmp_path):
    return Developer(box, tmp_path / "home").home


def run_in(box, home, folder, script, *options):
    (home / folder).mkdir(parents=True, exist_ok=True)
    return box(script, "--workspace", ".", *options, cwd=home / folder, env={"HOME": str(home)}).stderr


@pytest.mark.parametrize(
    ("workspace", "script", "left"),
    [
        ("shop", CLONE.format("../other"), "other"),
        ("src/shop", CLONE.format("../other"), "src/other"),
        ("src/shop", "echo plan > ../notes.md", "src/notes.md"),
        ("src/shop", CLONE.format("~/work/other"), "work"),
    ],
)
def test_work_beside_the_workspace_is_named(box, home, workspace, script, left):
    assert f"gone with the sandbox: {home / left}; to work there" in run_in(box, home, workspace, script)
    assert not (home / left).exists()


def test_work_in_a_kept_home_is_named_once_with_the_place_where_it_is(box, home):
    warning = run_in(box, home, "src/shop", CLONE.format("../other"), "--home", "kept")
    kept = box.sbx.home / "homes" / box.name / "home"
    assert f"only in this sandbox's home ({kept})" in warning
    assert (kept / "src/other/.git").is_dir()
    assert run_in(box, home, "src/shop", "true", "--home", "kept") == ""


def test_caches_and_scratch_files_are_not_work(box, home):
    assert run_in(box, home, "src/shop", "mkdir -p ~/go ~/.cache/a/.git /tmp/a/.git; touch ~/scratch") == ""
