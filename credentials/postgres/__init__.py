"""Postgres logins: a URL whose password stays on the host."""
