"""Covering a file with a link, which bubblewrap cannot do. This runs in the sandbox's first namespaces."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..layout import RUNTIME
from ..linux import kernel
from ..linux.stage import StagingArea

LINKS = f"{RUNTIME}/links"


def cover_with_links(stage: StagingArea, links: Mapping[str, str]) -> None:
    """`links` has the text of the link that takes each path's place. The links are numbered in that order."""
    if not links:
        return
    sources = [stage.outside(f"{LINKS}/{number}") for number in range(len(links))]
    for source, text in zip(sources, links.values(), strict=True):
        os.symlink(text, source)
    # Bubblewrap would follow a link to make its mount read-only, so each must be read-only already.
    kernel.freeze(os.path.dirname(sources[0]))
    for source, path in zip(sources, links, strict=True):
        descriptor = os.open(source, os.O_PATH | os.O_NOFOLLOW)
        try:
            kernel.cover(path, f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
