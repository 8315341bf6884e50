"""Making the user's toolchains work in a sandbox as they do outside.

`mounts` shows the programs, read-only, and `installations` knows which files belong to them. `settings` brings their
settings and mirrors, less any login. `adjustments` mends what a tool would do differently because it is in a sandbox.
"""

from .installations import ROOT_VARIABLES
from .mounts import SBX_FOLDERS, Toolchains

__all__ = ["ROOT_VARIABLES", "SBX_FOLDERS", "Toolchains"]
