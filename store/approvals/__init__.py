"""Approvals: the queue of refused requests that wait for a person, and the grants that the answers become."""
