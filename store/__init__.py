"""What is kept on disk: policy files, sandbox records, approvals, the decision log and an organisation's bundle.

`paths` says where each thing lives, and `files` and `state_files` read and write it. `snapshot` gathers all that a
decision depends on into one value, and `watched` notices when that must be read again. Nothing here decides a request
or imports the proxy, since the guard loads this package for every command.
"""
