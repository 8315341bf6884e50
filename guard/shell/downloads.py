"""What curl and wget fetch: from which address, and into which files."""

from __future__ import annotations

import os
import re

from ..redact import redact
from .argv import Argv, operands_of
from .call import Call
from .process import ShellProcess
from .values import FETCHED, RUN_DOWNLOAD, Unanalysable, is_known

# The options that leave it to the address what is fetched: letters and names without a value, and then those with one.
# Any other, such as --resolve, --proxy or --insecure, may bring content from elsewhere.
_PLAIN_OPTIONS = {
    "curl": (
        "fsSLqOJNvg#1246",
        """fail silent show-error location disable remote-name remote-header-name progress-bar no-progress-meter verbose
        compressed tlsv1 tlsv1.2 tlsv1.3 ssl-reqd retry-connrefused retry-all-errors create-dirs fail-with-body
        ipv4 ipv6 http1.1 http2 no-buffer globoff""",
        "omAH",
        """output proto proto-redir retry retry-delay retry-max-time connect-timeout max-time max-redirs user-agent
        header url""",
    ),
    "wget": (
        "qvc46",
        "quiet verbose no-verbose continue https-only show-progress no-cache retry-connrefused",
        "OoTtU",
        "output-document output-file timeout tries secure-protocol progress user-agent header waitretry",
    ),
}


def download(shell: ShellProcess, call: Call) -> str:
    """Note the files that the call writes, and give the marker that stands for what it fetches."""
    content = "".join(map(shell.analyser.download_marker, _addresses(call.program, call.argv[1:]))) or FETCHED
    for name in _outputs(call):
        if name not in ("", "-"):
            shell.write(name, content)
    return content


def refusal(source: Argv) -> Unanalysable:
    """The refusal to run a download, with the rule that would allow it. `source` is a URL, or "from" and a script."""
    import shlex

    *first, last = source
    word = last if redact(last) == last else "URL"
    # The rule is split into words once more, after the shell has removed its own quotes.
    rule = " ".join((RUN_DOWNLOAD, *first, shlex.quote(word) if re.search("[^-a-zA-Z0-9_./:@%+=~?]", word) else word))
    what = "whatever this script downloads" if first else "this URL alone"
    remedy = f"have a person allow {what}: sbx policy allow command {shlex.quote(rule)}"
    return Unanalysable("unsupported_shell", "it runs code from the network", remedy)


def _outputs(call: Call) -> list[str]:
    letter, option = ("o", "--output") if call.program == "curl" else ("O", "--output-document")
    names = []
    for word, following in zip(call.argv[1:], (*call.argv[2:], ""), strict=False):
        if word.startswith(f"{option}="):
            names.append(word.partition("=")[2])
        elif word == option or (short := re.fullmatch(f"-[a-zA-Z]*?{letter}(.*)", word)):
            names.append(following if word == option or not short or not short[1] else short[1])
    if not names and (call.program == "wget" or any(re.fullmatch(r"-\w*O\w*|--remote-name", w) for w in call.argv)):
        names = [os.path.basename(word.partition("?")[0]) for word in operands_of(call.argv)]
    return names


def _addresses(program: str, arguments: Argv) -> list[str]:
    """The URLs that are fetched. There are none if one is not known, or does not by itself decide what arrives."""
    letters, names, value_letters, value_names = _PLAIN_OPTIONS[program]
    addresses, words = [], iter(arguments)
    for word in words:
        if not word.startswith("-"):
            addresses.append(word)
            continue
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            is_plain, takes_value = name in ("", *names.split()), name in value_names.split()
        else:
            rest = "" if word == "-nv" else word[1:].lstrip(letters)
            name, value = rest[:1], rest[1:]
            is_plain, takes_value = not name, name in value_letters
        if is_plain:
            continue
        value = value or next(words, "")
        if not takes_value or (name in ("H", "header") and not re.match(r"(?i)(?!host:)[\w-]+:", value)):
            return []
        if name == "url":
            addresses.append(value)
    # A rule would read `*` and `|` as a pattern, and curl `{a,b}`. It also resolves `..`, which would leave a prefix.
    unclear = r"[*|{}\s]|/(?:\.|%2[eE]){2}(?:/|$)"
    return addresses if all(is_known(one) and one and not re.search(unclear, one) for one in addresses) else []
