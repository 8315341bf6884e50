"""A command's text as the log and messages may show it: with passwords and tokens taken out."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..policy.text import printable
from .shell.argv import quote
from .shell.values import shown

HIDDEN = "***"
_MAX_SHOWN = 480
_VALUE = r"""(?:"(?:[^"\\]|\\.)*+"?|'[^']*'?|\\.|[^\s;&|'"])++"""
_WORD = rf"(?s){_VALUE}|."
_BALANCED = r"""(?s)(?:"(?:[^"\\]|\\.)*+"|'[^']*'|\\.|[^'"\\])*+"""
# After one of these, quotes may not pair up as they seem to.
_NESTING = r"[#`]|\$[({']"
_NAME = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|auth|credentials?)"

# Each pattern is compiled only if one of its words is in the text. Its first group is kept, and the rest is hidden.
_SECRETS = (
    ("://", r"(://[^\s/:@]*:)[^\s/]+(?=@)|(https?://)[^\s/:@]{16,}(?=@)"),
    (
        "authorization cookie bearer -key: -token:",
        r"""(?i)((?:authorization|cookie|-key|-token):\s*|bearer\s+)[^'"\n]+""",
    ),
    (
        "pass pwd secret token key auth credential",
        rf"""(?i)({_NAME}(?:[_-]\w{{1,20}}){{0,3}}\\?["']?(?:=|: ?(?=\\?["'])|: )){_VALUE}""",
    ),
    (
        "pass secret token key auth",
        rf"(?i)((?:\s--?[\w-]{{0,40}}{_NAME}(?:-string)?|\w_{_NAME}|\spassword)\s+)(?!-){_VALUE}",
    ),
    (
        "--from-literal --value sig= signature=",
        rf"(?i)(--from-literal[= ]['\"]?[\w.-]+=|--value[= ]|sig(?:nature)?=){_VALUE}",
    ),
    ("secret", rf"(secrets? set[^\n;|]{{0,200}}?\s(?:--body[= ]|-[bt] ?)){_VALUE}"),
    ("identified", rf"(?i)(identified\s+by\s+){_VALUE}"),
    ("mysql mariadb", rf"((?:mysql|mariadb)[^\n;|]{{0,200}}?\s-p){_VALUE}"),
    ("sshpass login mongo sqlcmd", rf"((?:sshpass|login|mongo|sqlcmd)[^\n;|]{{0,200}}?\s-[pP]\s*){_VALUE}"),
    ("-cli", rf"(-cli[^\n;|]{{0,200}}?\s(?:-a|AUTH|auth)\s+){_VALUE}"),
    ("curl", r"""(\s(?:-[a-zA-Z]*u|--user|--proxy-user)[= ]?['"]?[^\s:]{1,80}:)[^\s'"]+"""),
    ("stdin --with-token secret", r"((?:echo|printf)\s+)[^|\n]+(?=\|[^|\n]{0,200}(?:-stdin|--with-token|secret set))"),
    ("stdin --with-token secret", rf"((?:-stdin|--with-token|secret set)[^\n;|]{{0,200}}?<<<\s*){_VALUE}"),
    ("private key", r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*"),
    (
        "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- sk- sk_ xox akia asia aiza eyj npm_ hf_ hvs. pypi-",
        r"\b()(?:gh[pous]_|github_pat_|glpat-|sk[-_]|xox\w-|A[KS]IA|AIza|eyJ|npm_|hf_|hvs\.|pypi-)[\w.-]{16,}",
    ),
)


def redact(text: str) -> str:
    """The text with `***` for each secret that is recognised."""
    # A long text is cut first, to bound the work. The cut lies far beyond the part that is shown.
    text = text[: 8 * _MAX_SHOWN]
    lower = text.lower()
    for words, pattern in _SECRETS:
        if any(word in lower for word in words.split()):
            text = _hide(pattern, text)
    return text


def _hide(pattern: str, text: str) -> str:
    kept, position = "", 0
    while found := re.compile(pattern).search(text, position):
        start = found.start() + len("".join(found.groups("")))
        kept += text[position:start] + HIDDEN
        position = found.end()
        # In `"password=a"; next "b"` the quote after the value closes a string, and what follows must stay in the log.
        if pattern.endswith(_VALUE) and re.fullmatch(_BALANCED, text) and not re.search(_NESTING, text):
            position = min(position, next(word.end() for word in re.finditer(_WORD, text) if word.end() > start))
    return kept + text[position:]


def join(argv: Sequence[str]) -> str:
    """Arguments as a line of shell."""
    plain = (
        word if word and all(c.isalnum() or c in "@%+=:,./-_…*>" for c in word) else None for word in map(shown, argv)
    )
    return " ".join(one or quote(shown(word)) for one, word in zip(plain, argv, strict=True))


def summary(text: str, *, exact: bool = False) -> str:
    """A command as one redacted line, without the body of a heredoc.

    An approval must name one command only, so with `exact` a line that leaves anything out ends in a hash of the whole.
    """
    text = text.strip()
    start, heredoc, rest = text.partition("<<")
    rest_of_line, has_body, _ = rest.partition("\n")
    line = printable(redact(start + heredoc + rest_of_line + (" …" if has_body else "")), _MAX_SHOWN)
    if not exact or line == text:
        return line
    import hashlib

    # The hash is slow on purpose, so that a password that was taken out is hard to guess from it.
    digest = hashlib.pbkdf2_hmac("sha256", text.encode(errors="surrogatepass"), b"safebox", 50_000)
    return f"{line} #{digest.hex()[:12]}"
