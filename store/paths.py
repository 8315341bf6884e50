"""Where state lives: all under `SBX_HOME` when that is set, else in the platform's usual folders."""

from __future__ import annotations

import os
import sys
from functools import lru_cache


@lru_cache(maxsize=8)
def _platform_folders(*_environment: str | None) -> tuple[str, str]:
    if sys.platform == "linux":
        # What platformdirs gives here. Importing it would add a fifth to every call of the guard.
        return _xdg_folder("XDG_CONFIG_HOME", "~/.config"), _xdg_folder("XDG_STATE_HOME", "~/.local/state")
    import platformdirs

    return platformdirs.user_config_dir("sbx-policy"), platformdirs.user_state_dir("sbx-policy")


def _xdg_folder(variable: str, default: str) -> str:
    given = os.environ.get(variable, "").strip()
    return os.path.join(given if os.path.isabs(given) else os.path.expanduser(default), "sbx-policy")


def _folders() -> tuple[str, str]:
    if home := os.environ.get("SBX_HOME"):
        home = os.path.abspath(os.path.expanduser(home))
        return home, home
    return _platform_folders(*map(os.environ.get, ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")))


def config_dir() -> str:
    """What people may edit."""
    return _folders()[0]


def state_dir() -> str:
    """What the programs keep."""
    return _folders()[1]


def policies_dir() -> str:
    return os.path.join(config_dir(), "policies")


def state_path(*parts: str) -> str:
    return os.path.join(state_dir(), *parts)


def log_path() -> str:
    return state_path("log.db")


def shipped(*parts: str) -> str:
    """A file of the `config` package."""
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "config", *parts)
