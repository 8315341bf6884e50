"""Checkpoints: copies of a workspace's files, kept as git objects in the state folder.

`taking` makes one, from the names that `listing` finds and the tree that `capture` stores. `before_discard` decides
whether a command needs one. `catalogue` keeps the records, `changes` compares one with the present, and `restoring`
goes back to it.

A workspace is hostile. Git never sees its config, and only `workspace_files` reads or writes its files' content.
"""
