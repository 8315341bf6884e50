"""Learning which hosts this machine's package managers use."""
