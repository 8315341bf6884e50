"""Meeting file permissions in this process, which root would pass through."""

import codecs
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

NOBODY = 65534


@contextmanager
def reachable_folder():
    """A temporary folder. Those of pytest lie in one that only their owner may enter."""
    folder = Path(tempfile.mkdtemp()).resolve()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def with_mode(path, mode, top):
    """Give `path` this mode, and act as an ordinary user who owns all of `top`. Import what is needed beforehand."""
    # Python loads a codec on first use, from a folder that may be closed to the ordinary user.
    codecs.lookup("utf-8-sig")
    is_root, before = os.geteuid() == 0, path.stat().st_mode
    if is_root:
        for one in (top, *top.rglob("*")):
            os.lchown(one, NOBODY, NOBODY)
    path.chmod(mode)
    if is_root:
        os.seteuid(NOBODY)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)
        path.chmod(before)
