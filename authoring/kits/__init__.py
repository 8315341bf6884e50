"""Docker's kit files: reading their network rules and credentials, and giving them to a sandbox."""
