"""What a checkpoint of an unchanged workspace costs."""

import os
import subprocess
import time
from unittest.mock import patch

from rounds import medians, milliseconds
from rows import Row

from sbx.store.checkpoints import taking
from sbx.store.checkpoints.plain_git import PlainGit

FOLDERS, FILES_IN_EACH = 1000, 50


def second_checkpoint(rig):
    top = os.path.realpath(rig.folder / "unchanged")
    for number in range(FOLDERS):
        os.makedirs(folder := f"{top}/package-{number // 25}/part-{number}")
        for name in range(FILES_IN_EACH):
            with open(f"{folder}/module-{name}.js", "w") as file:
                file.write(f"export default {name};\n")

    def git(*arguments):
        settings = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")
        variables = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(["git", *settings, *arguments], cwd=top, env=variables, stdout=subprocess.DEVNULL, check=True)

    def checkpoint():
        taking.before_run(PlainGit.find(taking.PATIENT_SECONDS, []), top, taking.Occasion("bench", top))

    # Both git and the checkpoint read a file again while its time is that of the present second.
    time.sleep(1.1)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "first"], ["status"]):
        git(*arguments)
    with patch.dict(os.environ, SBX_HOME=str(rig.folder / "checkpoint-state")):
        checkpoint()
        works = {"sbx": milliseconds(checkpoint), "`git status`": milliseconds(lambda: git("status"))}
        yield Row(f"A second checkpoint of {FOLDERS * FILES_IN_EACH:,} unchanged files", "ms", medians(works, 9), 2)
