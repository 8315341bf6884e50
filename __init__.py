"""One policy and one log for all that a coding agent does to the outside world."""

__version__ = "0.1.0"
