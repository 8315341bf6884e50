"""The one exception that is shown to people as it is."""


class SbxError(Exception):
    """A problem that the user can mend, printed as `error: …` with the remedy as `try: …`."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.remedy = remedy
