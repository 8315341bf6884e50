"""Git in a sandbox: the repository that a workspace belongs to, the user's settings, remotes and signing.

A *git folder* is what `.git` is or points to. A linked worktree's git folder lies in the *common* folder, which holds
the objects, branches and config of all worktrees. An earlier sandbox may have written any of these files, so nothing
here believes a pointer that the other end does not confirm, or runs the host's git with a repository's own config.
"""
