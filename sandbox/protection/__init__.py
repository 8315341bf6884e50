"""Keeping a sandbox from leaving the host something to run: git's hooks and config, and agents' and editors' settings.

A `survey` finds those paths. `mounts` makes them read-only, with *placeholders* for the ones that do not exist, since
only what exists can be mounted on. Git's config must stay usable, so the sandbox gets a `private_config`, whose
harmless changes are passed on. What mounts cannot prevent, a second survey finds when the run ends, and `report` tells
the user.
"""
