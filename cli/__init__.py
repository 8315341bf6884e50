"""The `sbx` command line: click commands, tables and the dashboard."""
