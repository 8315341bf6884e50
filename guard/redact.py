"""A command's text as the log and messages may show it: with passwords and tokens taken out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..policy.text import printable
from .redaction import Span
from .redaction.search import secrets_in_shell, secrets_in_text
from .shell.argv import quote
from .shell.values import shown

HIDDEN = "***"
_MARK = "\0"
_MAX_SHOWN = 480
# A long text is cut to this first, to bound the work. The cut lies far beyond the part that is shown.
_MAX_READ = 8192


def redact(text: str) -> str:
    """A text of any kind, with `***` for each secret that is recognised."""
    text = text[:_MAX_READ]
    return _hide(text, secrets_in_text(text))


def _hide(text: str, spans: Iterable[Span]) -> str:
    """Put one `***` in place of each stretch of hidden characters, and of the quotes that held nothing else."""
    hidden = {index for start, end in spans for index in range(start, end)}
    if not hidden:
        return text
    marked = "".join(_MARK if index in hidden else char for index, char in enumerate(text.replace(_MARK, "?")))
    return re.sub(r"""(?:(["'])\0+\1|\0)(?:\\\n|(["'])\0*\2|\0)*""", HIDDEN, marked)


def join(argv: Sequence[str]) -> str:
    """Arguments as a line of shell."""
    plain = (
        word if word and all(c.isalnum() or c in "@%+=:,./-_…*>" for c in word) else None for word in map(shown, argv)
    )
    return " ".join(one or quote(shown(word)) for one, word in zip(plain, argv, strict=True))


def summary(text: str, *, exact: bool = False, limit: int = _MAX_SHOWN) -> str:
    """A command as one redacted line, without the body of a heredoc.

    An approval must name one command only, so with `exact` a line that leaves anything out ends in a hash of the whole.
    """
    text = text.strip()
    heredoc = "<<" in text and re.search(r"(?<!<)<<(?!<)[^\n]*(?=\n)", text)
    line = text[: heredoc.end()] if heredoc else text
    line = line[:_MAX_READ]
    line = printable(_hide(line, secrets_in_shell(line)) + (" …" if heredoc else ""), limit)
    if not exact or line == text:
        return line
    import hashlib

    # The hash is slow on purpose, so that a password that was taken out is hard to guess from it.
    digest = hashlib.pbkdf2_hmac("sha256", text.encode(errors="surrogatepass"), b"safebox", 50_000)
    return f"{line} #{digest.hex()[:12]}"
