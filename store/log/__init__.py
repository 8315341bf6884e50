"""The decision log: one SQLite file that the daemon, the guard and `sbx run` all write to.

An *event* is one decision. A *counter* sums the decisions that were alike, and outlives their events. A short-lived
process calls `writer.append`; the daemon queues its events in a `recorder.Recorder`, so that no request waits.
"""
