"""The number of this release. It is apart from the Python API, so that what the API uses can import it."""

VERSION = "0.1.0"
