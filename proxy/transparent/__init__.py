"""Transparent mode: the firewall rules that redirect a guest's traffic, and the log of what they reject."""
