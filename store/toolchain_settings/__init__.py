"""Reading the settings of package managers and version managers, less their logins.

No file is copied as it is. Each is parsed, and written again from the settings that `cleaning` lets through. One module
for each ecosystem says where its files lie and which of their settings are safe, and `catalogue` lists them all.
`sbx run` gives the result to a sandbox, and the Balanced preset reads the mirrors from it.
"""
