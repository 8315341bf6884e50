"""The Postgres family. Its protocol is not HTTP, and is spoken in `proxy/postgres/`."""
