"""Telling an agent where it is, in the file from which it takes the user's standing instructions."""

from __future__ import annotations

import re

from ...policy.git_confinement import Confinement
from ..home.draft import HomeDraft

_START, _END = "<!-- sbx: this part is written again at each start -->", "<!-- /sbx -->"
_NOTE = """## You are in a sandbox

You run in the sbx sandbox `{sandbox}`, under a policy that the user chose.

- {what_lasts} The rest of the machine is read-only or hidden, and /tmp is emptied at the end.
- A refused host answers `403` with a reason, or its name does not resolve. A refused command prints `safebox BLOCK` or
  `safebox ASK`. Git's hooks and the project's agent and editor settings may be read-only.
- A refusal is deliberate, so do not retry it or work around it. Tell the user what was refused and why you need it.
  They can allow it from outside, with `sbx policy approval ls` or `sbx policy allow`. You cannot run `sbx` here.
- The keys in your environment are placeholders. Use them as they are: the real ones are put in on the way out.
- The user reaches a server that you start after running `sbx ports {sandbox} --publish PORT`."""
_CONFINED = """
- Your own branches are {branches}. Push to no other branch, tag or repository. On GitHub you can also open and update
  pull requests, issues and comments there, but not merge or approve."""


def write_note(home: HomeDraft, path: str, sandbox: str, confinement: Confinement, *, home_lasts: bool) -> None:
    what_lasts = (
        "Changes to the project folders are real and last, and so does your home folder, which is this sandbox's own."
        if home_lasts
        else "Only changes to the project folders last, and they are real. Your home folder is emptied at the end."
    )
    # Bytes that are not UTF-8 are the user's, and stay as they are.
    text = (home.read(path) or b"").decode(errors="surrogateescape")
    others = re.sub(f"(?s){re.escape(_START)}.*?{re.escape(_END)}\n?", "", text).rstrip()
    confined = _CONFINED.format(branches=_own_branches(confinement)) if confinement else ""
    note = f"{_START}\n{_NOTE.format(sandbox=sandbox, what_lasts=what_lasts)}{confined}\n{_END}\n"
    home.write(path, (f"{others}\n\n{note}" if others else note).encode(errors="surrogateescape"))


def _own_branches(confinement: Confinement) -> str:
    """A branch's name cannot hold a space, so it cannot end the note's part of the file either."""
    each_policy = (
        " and ".join(f"{', '.join(f'`{name}`' for name in rule.branches)} in `{rule.repository}`" for rule in one.git)
        for one in confinement.policies
    )
    return ", but only those that are also one of ".join(each_policy)
