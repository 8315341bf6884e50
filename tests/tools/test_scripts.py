"""The scripts in bench/ and tools/ keep up with the source, although most of them are run only by hand."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IMPORT_EACH = "import importlib, sys; print(*(importlib.import_module(name).__name__ for name in sys.argv[1:]))"


@pytest.mark.parametrize("folder", ["bench", "tools"])
def test_every_script_imports(sbx, folder):
    names = [script.stem for script in sorted((ROOT / folder).glob("*.py"))]
    assert names
    assert sbx.run(sys.executable, "-c", IMPORT_EACH, *names, cwd=ROOT / folder).stdout.split() == names


@pytest.mark.slow
def test_the_hook_is_timed_against_another_checkout(sbx):
    (sbx.folder / "other" / ".venv").mkdir(parents=True)
    (sbx.folder / "other" / ".venv" / "bin").symlink_to(Path(sys.executable).parent)
    shown = sbx.run(sys.executable, ROOT / "bench" / "run.py", "--against", "other", "--rounds", "1").stdout
    assert re.search(r"this checkout [\d.,]+ ms; the other [\d.,]+ ms \| [\d.]+ ×", shown)


def test_a_checkout_that_is_not_installed_is_a_clear_error(sbx):
    done = sbx.run(sys.executable, ROOT / "bench" / "run.py", "--against", "nowhere", check=False)
    assert done.returncode == 2
    assert "nowhere has no .venv/bin/safebox" in done.stderr
