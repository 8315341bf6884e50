"""The AWS family: its hosts, its catalog of services, its protocols and its error formats."""
