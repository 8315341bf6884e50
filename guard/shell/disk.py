"""Files as a command would find them: what the text has written so far, over what is on the disk."""

from __future__ import annotations

import os
import stat

from .values import MAX_READINGS, MAX_TEXT, UNKNOWN, UNSEEN, is_known, over_limit

# Stands for the content of a file that is past the size limit or is not text.
TOO_LARGE = UNKNOWN + "\n# too large"
BINARY = UNKNOWN + "\n# binary"


class Disk:
    """`real` is False for another machine or a container, where only the text's own writes are known."""

    def __init__(self, *, real: bool) -> None:
        self.real = real
        self._written: dict[str, list[str]] = {}
        self._sizes: dict[str, int] = {}
        self._names: set[str] = set()
        # Copies and links of files on the disk, each with the path that it was made from.
        self.origins: dict[str, str] = {}
        # Terraform plans that the text makes, each with whether it is a plan to destroy.
        self.plans: dict[str, bool] = {}

    def wrote(self, path: str) -> bool:
        return path in self._written

    def wrote_name(self, name: str) -> bool:
        """Whether a file of this name was written, in any folder."""
        return name in self._names

    def write(self, path: str, content: str, *, keep: bool = False) -> None:
        """`keep` appends, which also serves for a write that may not happen: both contents then get judged."""
        if path == "/dev/null":
            return
        if not keep or path not in self._written:
            before = self._read_real(path) if keep else UNSEEN
            self._written[path] = [] if before in (UNSEEN, BINARY, TOO_LARGE) else [before]
            self._sizes[path] = 0
        self._written[path].append(content)
        self._names.add(os.path.basename(path))
        self._sizes[path] += len(content)
        self.plans.pop(path, None)
        if self._sizes[path] > 4 * MAX_TEXT:
            raise over_limit("the text writes too much to one file")

    def copy(self, source: str, path: str) -> None:
        if self.wrote(source):
            self.write(path, self.read([source]))
        else:
            self._written.pop(path, None)
            self.origins[path] = self.origins.get(source, source)
        if source in self.plans:
            self.plans[path] = self.plans[source]

    def read(self, paths: list[str]) -> str:
        """The content of a file that is at one of `paths`, each of which may be a glob. Several are joined."""
        matches = [match for path in paths for match in self._matches(path)]
        found = ["".join(self._written[path]) if self.wrote(path) else self._read_real(path) for path in matches]
        return "\n".join(dict.fromkeys(content for content in found if content != UNSEEN)) or (
            "" if "" in found else UNSEEN
        )

    def is_folder(self, path: str) -> bool:
        return self.real and is_known(path) and os.path.isdir(path)

    def _matches(self, path: str) -> list[str]:
        if "*" not in path and "?" not in path:
            return [path]
        import fnmatch
        import glob
        from itertools import islice

        on_disk = sorted(islice(glob.iglob(path), 4 * MAX_READINGS)) if self.real else []
        return [*fnmatch.filter(self._written, path), *on_disk]

    def _read_real(self, path: str) -> str:
        path = self.origins.get(path, path)
        if path == "/dev/null":
            return ""
        if not self.real or not is_known(path):
            return UNSEEN
        try:
            # Opening a pipe or a device could hang, or use up what the command itself is to read.
            if not stat.S_ISREG(os.stat(path).st_mode):
                return UNSEEN
            with open(path, "rb") as file:
                start = file.read(256)
                if b"\0" in start.partition(b"\n")[0]:
                    return BINARY
                data = start + file.read(MAX_TEXT)
        except (OSError, ValueError):
            return UNSEEN
        return TOO_LARGE if len(data) > MAX_TEXT else data.decode("utf-8-sig", "replace")
