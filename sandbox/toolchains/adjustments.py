"""What some tools must be told, to behave in a sandbox as they do outside."""

from __future__ import annotations

import json
import os
import re
import shutil
import tomllib
from collections.abc import Sequence
from typing import NamedTuple

from ...store import files
from ...store.toml_reader import FileError
from ...store.toolchain_settings.javascript import PNPM_RC, PNPM_YAML
from ...store.toolchain_settings.version_managers import MISE_CONFIG
from ...system.file_paths import ancestors, is_within
from ..layout import Layout
from ..mount_decision import is_reserved
from . import installations
from .mounts import mount_copy

_PATH_SAVED = "sbx_path=$PATH\n"
_PATH_RESTORED = """
case $PATH in "$sbx_path") ;; *) export PATH="${sbx_path:+$sbx_path:}$PATH" ;; esac
unset sbx_path
"""
_STORE_SETTING = re.compile(r"""(?m)^[ \t]*"?(?:storeDir|store-dir)"?[ \t]*[:=][ \t]*["']?([^"'\n]+?)["']?,?$\n?""")


class Sandbox(NamedTuple):
    """The parts of a sandbox's plan that an adjustment reads. It may add to `layout`, `variables` and `home_files`."""

    layout: Layout
    folders: Sequence[str]
    home: str
    path: str
    variables: dict[str, str]
    home_files: dict[str, str]

    def has(self, program: str) -> bool:
        return shutil.which(program, path=self.path) is not None


def apply(sandbox: Sandbox) -> None:
    for adjust in (_login_shell, _mise_trust, _pnpm_store, _gem_home, _uv_copies):
        adjust(sandbox)


def _login_shell(sandbox: Sandbox) -> None:
    """Agents run commands with `bash -l`, where /etc/profile resets PATH. Outside, the user's profile restores it."""
    profile = os.path.realpath("/etc/profile")
    if sandbox.layout.kind(profile) == "read" and os.path.isfile(profile):
        with open(profile, "rb") as file:
            mount_copy(sandbox.layout, profile, _PATH_SAVED + os.fsdecode(file.read()) + _PATH_RESTORED)


def _mise_trust(sandbox: Sandbox) -> None:
    """mise keeps a link to each folder that it trusts. Those of other projects would give their names away."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.join(sandbox.home, ".local/state")
    links = installations.matching(os.environ.get("MISE_STATE_DIR") or f"{state}/mise", "trusted-configs/*")
    trusted = [
        path
        for path in map(os.path.realpath, filter(os.path.islink, links))
        if any(is_within(path, folder) or is_within(folder, path) for folder in sandbox.folders)
    ]
    if trusted:
        # The variable takes the place of the setting, so it must repeat what that says.
        settings = tomllib.loads(sandbox.home_files.get(MISE_CONFIG, "")).get("settings")
        listed = settings.get("trusted_config_paths") if isinstance(settings, dict) else None
        given = sandbox.variables.get("MISE_TRUSTED_CONFIG_PATHS")
        earlier = [given] if given else list(map(str, listed)) if isinstance(listed, list) else []
        sandbox.variables["MISE_TRUSTED_CONFIG_PATHS"] = os.pathsep.join([*earlier, *trusted])


def _pnpm_store(sandbox: Sandbox) -> None:
    """Give pnpm a store of the sandbox's own, at the path of the host's.

    `node_modules` records the path of its store, and pnpm refuses to go on with another. Left alone it would choose one
    inside the workspace, as that is a mount of its own. The host's store cannot be shared: every project links to it.
    """
    store = _recorded_store(sandbox) or (sandbox.has("pnpm") and _configured_store(sandbox))
    if not store:
        return
    layout, real = sandbox.layout, os.path.realpath(store)
    if layout.kind(real) in (None, "read"):
        # The recorded path comes from the workspace, so it must not be able to cover anything but a store.
        is_a_store = "store" in os.path.basename(real) and not is_reserved(real)
        if not is_a_store or any(is_within(real, folder) or is_within(folder, real) for folder in sandbox.folders):
            return
        if layout.kind(real) is None or installations.matching(real, "v*/files"):
            layout.own(real, "--tmpfs")
    if real.endswith(os.path.basename(store)) and "store" in os.path.basename(store):
        layout.keep_links(store)
    for name, line in ((PNPM_RC, f"store-dir={store}"), (PNPM_YAML, f"storeDir: {json.dumps(store)}")):
        sandbox.home_files[name] = _STORE_SETTING.sub("", sandbox.home_files.get(name, "")) + f"{line}\n"


def _recorded_store(sandbox: Sandbox) -> str | None:
    start, *workspaces = sandbox.folders
    for folder in filter(sandbox.layout.shows, (start, *ancestors(start), *workspaces)):
        record = os.path.join(folder, "node_modules/.modules.yaml")
        if os.path.isfile(record) and os.path.realpath(record) == record:
            try:
                found = _STORE_SETTING.search(files.read_text(record))
            except FileError:
                # pnpm cannot read it either, and will say so.
                continue
            if found and os.path.isabs(found[1]) and found[1].isprintable():
                return re.sub(r"/v\d+$", "", os.path.normpath(found[1]))
    return None


def _configured_store(sandbox: Sandbox) -> str:
    """The store that pnpm would choose outside: the user's, or else one on the same disk as the project."""
    given = (value for name, value in sandbox.variables.items() if name.lower().endswith("config_store_dir"))
    texts = "".join(sandbox.home_files.get(name, "") for name in (PNPM_YAML, ".npmrc", PNPM_RC))
    for store in map(os.path.expanduser, (*given, *_STORE_SETTING.findall(texts))):
        if os.path.isabs(store):
            return os.path.normpath(store)
    start = sandbox.folders[0]
    on_disk = [folder for folder in (start, *ancestors(start)) if _disk(folder) == _disk(start)]
    writable = [folder for folder in on_disk if os.access(folder, os.W_OK)]
    if writable and _disk(start) != _disk(sandbox.home):
        return os.path.join(writable[-1], ".pnpm-store")
    return os.path.join(os.environ.get("PNPM_HOME") or f"{installations.data_folder(sandbox.home)}/pnpm", "store")


def _disk(folder: str) -> int | None:
    """A sandbox's spare home folder does not exist on the host."""
    return os.stat(folder).st_dev if os.path.exists(folder) else None


def _gem_home(sandbox: Sandbox) -> None:
    """Ruby's own folder of gems is read-only, so new gems go to the home folder. The installed ones are still found."""
    if not sandbox.has("gem"):
        return
    own = os.environ.get("GEM_HOME", "")
    is_writable = os.path.isabs(own) and sandbox.layout.kind(os.path.realpath(own)) == "write"
    sandbox.variables["GEM_HOME"] = own if is_writable else os.path.join(sandbox.home, ".local/share/sandbox-gems")
    if installed := [folder for folder in (own, os.environ.get("GEM_PATH")) if folder]:
        # A final separator keeps Ruby's default folders on the path.
        sandbox.variables["GEM_PATH"] = os.pathsep.join([*installed, ""])


def _uv_copies(sandbox: Sandbox) -> None:
    """uv cannot link from its cache into a workspace, which is another mount, and would warn at each install."""
    if sandbox.has("uv"):
        sandbox.variables["UV_LINK_MODE"] = "copy"
