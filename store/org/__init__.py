"""Governance: one organisation's policies on many machines.

An administrator *publishes* policy files as a signed *bundle*. A machine's *enrolment* names the bundle's URL and the
keys to trust. `sync` *pulls* the bundle and stores it, and `state` turns the stored copy into the engine's policies,
or into a refusal of everything if it is missing, unreadable or stale.
"""
