"""Making policy for people, from what they already have.

`kits` reads Docker's kit files, `registries` learns the hosts of this machine's package managers, `typed_lists` reads
what is typed or pasted as a rule's resources, `suggest` turns the log into rules, and `export` writes a sandbox's rules
out. Nothing here decides a request or prints: the results are rules, and notes for the command line to show.
"""
