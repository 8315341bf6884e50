"""Task runners: what make, just and the package managers of JavaScript would run. Their files are read, never run.

Each runner has a module with a function `follow(runner)`, named in `config/shell/programs.toml`. What cannot be worked
out in a task is passed over and left to the shims: it is no reason to block a build.
"""
