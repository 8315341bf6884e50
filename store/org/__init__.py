"""Governance: an organisation's signed bundle of policies, and this machine's enrolment in it."""
