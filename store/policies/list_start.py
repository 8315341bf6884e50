"""The script that starts `list_process`, as `python -I -S list_start.py JOB LIBRARIES…`.

The guard may start it with an agent's variables. So, as for the guard itself, neither `PYTHONPATH` nor a `.pth` file or
a user's folder can put code in it.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

if __name__ == "__main__":
    sys.path += sys.argv[2:]
    # The package's folder has another name in a checkout, so it is registered by hand.
    package = sys.modules["sbx"] = module_from_spec(ModuleSpec("sbx", None, is_package=True))
    package.__path__.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

    from sbx.store.policies.list_process import main

    main(sys.argv[1])
