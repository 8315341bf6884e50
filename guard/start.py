"""The script that shims and hooks run, as `python -I -S start.py LIBRARIES ARGUMENTS…`.

Without `site`, no `.pth` file or user folder can put code in the guard's process, and it starts sooner.
"""

import os
import sys

if __name__ == "__main__":
    sys.path.append(sys.argv.pop(1))
    # The package's folder has another name in a checkout, so it is registered by hand.
    package = type(sys)("sbx")
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]
    # This type is `ModuleSpec`, got without the time that importing `importlib` takes.
    package.__spec__ = type(sys.__spec__)("sbx", None, is_package=True)
    sys.modules["sbx"] = package

    from sbx.guard.quick_imports import BytecodeImporter

    sys.meta_path.insert(0, BytecodeImporter())

    from sbx.guard.main import main

    main()
