"""The `sbx policy` commands."""
