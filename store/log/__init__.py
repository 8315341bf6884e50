"""The decision log: one SQLite file that the daemon, the guard and `sbx run` all write to."""
