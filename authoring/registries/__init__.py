"""Learning which hosts this machine's package managers use, for the Balanced preset.

An index is the URL at which a manager looks packages up. `managers` asks each manager for its indexes, `indexes`
follows one to the host that serves its files, and `discover` does both for all managers under one deadline.
`catching_up` later asks those that did not answer or were not `installed` yet, as the `ledger` tells.
"""
