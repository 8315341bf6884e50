"""A quicker way to import this package's own modules, for the guard, which imports sixty of them for every command.

Python lists each folder and builds each path in several steps. Here a module's bytecode is read straight from its usual
place, after the check that Python makes: that it was compiled from a source of this size and time. Any other case, such
as bytecode that is missing or out of date, is left to Python. The modules that are loaded here get
`light_typing` in place of `typing`.
"""

import builtins
import marshal
import os
import sys

# The types are in `importlib.machinery` and `types`, which take time to import.
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import MAGIC_NUMBER

from . import light_typing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import ModuleType

# The header of a bytecode file, as PEP 552 gives it: this, and then the source's time and size in four bytes each.
_START = MAGIC_NUMBER + bytes(4)
_HEADER_BYTES = 16


class BytecodeImporter:
    """A finder and loader, for `sys.meta_path`, of the modules under `sbx` whose bytecode is current."""

    def find_spec(self, name: str, path: "Sequence[str] | None", _target: object = None, /) -> ModuleSpec | None:
        if not path or not name.startswith("sbx."):
            return None
        folder, stem = path[0], name.rpartition(".")[2]
        is_package = not os.access(f"{folder}/{stem}.py", os.F_OK)
        if is_package:
            folder, stem = f"{folder}/{stem}", "__init__"
        source = f"{folder}/{stem}.py"
        try:
            status = os.stat(source)
            with open(f"{folder}/__pycache__/{stem}.{sys.implementation.cache_tag}.pyc", "rb", buffering=0) as file:
                data = file.read()
        except OSError:
            # Python's own finder comes next, and reports what is wrong.
            return None
        if data[:_HEADER_BYTES] != _START + _four_bytes(int(status.st_mtime)) + _four_bytes(status.st_size):
            return None
        code = marshal.loads(data[_HEADER_BYTES:])
        spec = ModuleSpec(name, self, origin=source, loader_state=code)  # type: ignore[arg-type]
        spec.submodule_search_locations = [folder] if is_package else None
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        """None asks for an ordinary module."""

    def exec_module(self, module: "ModuleType") -> None:
        assert module.__spec__
        module.__file__ = module.__spec__.origin
        # From Python 3.14 on, a class's body no longer holds the annotations that `light_typing` reads.
        if sys.version_info < (3, 14):
            module.__dict__["__builtins__"] = _BUILTINS
        exec(module.__spec__.loader_state, module.__dict__)


def _import(
    name: str,
    module_names: "Mapping[str, object] | None" = None,
    local_names: "Mapping[str, object] | None" = None,
    wanted: "Sequence[str] | None" = (),
    level: int = 0,
) -> "ModuleType":
    if name == "typing" and not level and wanted and {*wanted} <= {*light_typing.__all__}:
        return light_typing
    return __import__(name, module_names, local_names, wanted or (), level)


_BUILTINS = {**vars(builtins), "__import__": _import}


def _four_bytes(number: int) -> bytes:
    return (number & 0xFFFFFFFF).to_bytes(4, "little")
