"""A sandbox's file tree as a value, and the bubblewrap arguments that build it."""

from __future__ import annotations

import os
from collections.abc import Container
from typing import Literal, NamedTuple

from ..policy.errors import SbxError
from ..system.file_paths import ancestors, is_within, links_on_the_way
from ..system.os_errors import NO_SUCH_PATH

# The sandbox's own files: sockets, shims and the CA bundle.
RUNTIME = "/run/sbx"
MAX_MOUNTS = 1000

Kind = Literal["read", "write", "hidden", "own"]


class _Mount(NamedTuple):
    """One mount in a sandbox.

    `read` and `write` show a host path at the same place, and `hidden` covers one with an empty file or folder. `own`
    is a mount that the sandbox has of its own, such as /tmp, and that bubblewrap builds from `arguments`. One that
    `is_sealed` is made read-only once the mount points in it exist.
    """

    kind: Kind
    arguments: tuple[str, ...] = ()
    is_shared: bool = False
    is_sealed: bool = False


class Layout:
    """The mounts and links that make up a sandbox's file tree.

    Paths are given with their links resolved. The deepest mount above a path decides what is seen there.
    """

    def __init__(self) -> None:
        self._mounts: dict[str, _Mount] = {}
        self._links: dict[str, str] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._mounts

    def kind(self, path: str) -> Kind | None:
        return self._mounts[holder].kind if (holder := self._holder(path)) else None

    def shows(self, path: str) -> bool:
        """Whether the host's file of that name can be seen."""
        return self.kind(path) in ("read", "write")

    def leads_to(self, path: str) -> bool:
        """Whether anything of that name will exist."""
        return self.shows(path) or any(is_within(other, path) for other in (*self._mounts, *self._links))

    def share(self, path: str, kind: Literal["read", "write"]) -> None:
        self._mounts[path] = _Mount(kind)

    def hide(self, path: str, but: Container[str] = ()) -> None:
        """Put an empty, read-only file or folder in the place of one that would be seen. The mounts in `but` stay."""
        if not self.shows(path) or path in but:
            return
        try:
            os.stat(path)
        except PermissionError:
            # A folder above it is closed. In a writable mount its owner could open it from inside, so hide that folder.
            if self.kind(path) == "write":
                self.hide(os.path.dirname(path), but)
            return
        except OSError as error:
            if error.errno in NO_SUCH_PATH:
                return
            raise
        for covered in [other for other in self._mounts if is_within(other, path) and other not in but]:
            del self._mounts[covered]
        self._mounts[path] = _Mount("hidden")

    def own(self, path: str, *arguments: str) -> None:
        self._mounts[path] = _Mount("own", arguments)

    def own_read_only(self, path: str, source: str) -> None:
        """Show a file or folder of sbx, in which other mounts may lie."""
        self._mounts[path] = _Mount("own", ("--bind", source), is_sealed=True)

    def own_already(self, path: str) -> None:
        """Record a mount that is made before bubblewrap starts, so that the folders above it are pinned too."""
        self._mounts[path] = _Mount("own")

    def places_within(self, folder: str) -> list[str]:
        """The mounts and links below a folder, at any depth."""
        return [path for path in (*self._mounts, *self._links) if path != folder and is_within(path, folder)]

    def link(self, path: str, text: str) -> None:
        self._links[path] = text

    def keep_links(self, path: str) -> None:
        """Recreate the links that a path passes through, so that the same spelling works inside."""
        self._links |= links_on_the_way(path)

    def mount_points_in(self, folder: str) -> list[str]:
        """The mounts that lie directly on the mount at `folder`."""
        return [path for path in self._mounts if self._holder(os.path.dirname(path)) == folder]

    def take_links_in(self, folder: str) -> dict[str, str]:
        """Give up the links that would be made in the mount at `folder`, for the caller to make."""
        inner = [path for path in self._links if self._holder(path) == folder]
        links = {path: self._links.pop(path) for path in inner}
        return {path: text for path, text in links.items() if not any(is_within(one, path) for one in self._mounts)}

    def own_folder(self, path: str, source: str) -> None:
        """Mount a folder of sbx that other runs may share, such as a kept home. It is pinned as a workspace is."""
        self._mounts[path] = _Mount("own", ("--bind", source), is_shared=True)

    def arguments(self, empty_file: str) -> list[str]:
        if len(self._mounts) > MAX_MOUNTS:
            raise SbxError(
                f"the sandbox would need more than {MAX_MOUNTS} mounts, most of them to hide paths",
                "deny whole folders instead of their files, or mount a smaller workspace",
            )
        arguments: list[str] = []
        # These are made read-only last, once any mount points in them exist.
        sealed = ["/"]
        for path, mount in sorted(self._mounts.items()):
            if mount.kind == "write":
                arguments += [*self._pins(path, path), "--bind", path, path]
            elif mount.kind == "read":
                arguments += ["--ro-bind", path, path]
            elif mount.kind == "own":
                pins = self._pins(path, mount.arguments[-1]) if mount.is_shared else []
                if mount.arguments:
                    arguments += [*pins, *mount.arguments, path]
                if mount.is_sealed:
                    sealed.append(path)
            elif os.path.isdir(path):
                arguments += ["--tmpfs", path]
                sealed.append(path)
            else:
                arguments += ["--ro-bind", empty_file, path]
        for path, text in sorted(self._links.items()):
            if self.kind(path) in (None, "own") and not any(is_within(other, path) for other in self._mounts):
                arguments += ["--symlink", text, path]
        return [*arguments, *(word for path in sealed for word in ("--remount-ro", path))]

    def _holder(self, path: str) -> str | None:
        return next((place for place in (path, *ancestors(path)) if place in self._mounts), None)

    def _pins(self, workspace: str, source: str) -> list[str]:
        """Keep the folders above a hidden or read-only path from being renamed, which would undo it for the next run.

        A mount point cannot be renamed, even where another mount hides it. So these are made in a first copy of the
        workspace that the real one covers, and moving a file between such folders is still a plain rename.
        """
        inner = self.mount_points_in(workspace)
        folders = {folder for path in inner for folder in ancestors(path) if not is_within(workspace, folder)}
        pins = [word for folder in sorted(folders, reverse=True) for word in ("--tmpfs", folder)]
        return ["--bind", source, workspace, *pins] if pins else []
