"""Secrets: which exist, where their values are kept, and how each kind is put into a request."""
