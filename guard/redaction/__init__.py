"""Finding the passwords and tokens in a command, for `guard.redact` to hide.

`written_words` reads the command's words, and knows where each of their characters is written. `arguments` and
`patterns` find secrets in the words' values, where quotes and line breaks are gone. `search` finds them in the text.
"""

# The start and the end of a stretch of a text.
Span = tuple[int, int]
