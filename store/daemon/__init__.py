"""Finding, starting and calling the daemon from another process."""
