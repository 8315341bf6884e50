"""Docker's kit files: reading their network rules and credentials, and giving them to a sandbox.

A kit is a YAML file that describes a sandbox or an addition to one. Its hosts become a policy of one sandbox, and each
of its credentials a secret request, to which the user must consent. `spec` knows the schemas, `unread`
makes sure that no deny is passed over, and `install` stores the result.
"""
