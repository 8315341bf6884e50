"""`sbx policy import`: other tools' lists of hosts, each read with its own meaning of a wildcard.

A format is one module here, and one line in `formats.py`. `install.py` saves what was read as a policy of its own.
"""
