"""Making text from a client or a file safe to show."""


def printable(text: str, limit: int = 2000) -> str:
    """Spell out control, bidirectional and other invisible characters, and cut the text to `limit`."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
